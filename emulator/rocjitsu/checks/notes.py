"""The memory in which probes keep their notes. Each group has a sheet of its own, so none needs a lock."""

import mmap

from rocjitsu.engine.instrumentation import RunningWorkgroup
from rocjitsu.memory.host import address_of, reserve


class NotePool:
    """Sheets start as zeros, and keep what their last user left."""

    def __init__(self, size: int) -> None:
        self.all: list[mmap.mmap] = []
        self._size = size
        self._spare: list[int] = []

    def take(self) -> int:
        try:
            return self._spare.pop()
        except IndexError:
            self.all.append(sheet := reserve(self._size))
            return address_of(sheet)

    def give_back(self, address: int) -> None:
        self._spare.append(address)


class Sheets:
    """Those of one dispatch."""

    def __init__(self, pool: NotePool) -> None:
        self._pool = pool
        self.taken: dict[RunningWorkgroup, int] = {}

    def of(self, workgroup: RunningWorkgroup) -> int:
        if workgroup not in self.taken:
            self.taken[workgroup] = self._pool.take()
        return self.taken[workgroup]

    def give_back(self) -> None:
        while self.taken:
            self._pool.give_back(self.taken.popitem()[1])
