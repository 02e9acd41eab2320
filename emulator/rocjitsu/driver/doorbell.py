"""The word in shared memory through which any process wakes the command processor."""

import os

from rocjitsu.driver.abi import Struct, ffi
from rocjitsu.memory.shared_memory import SharedMemory

# About what a small kernel takes, and twice what a sleep and a wake-up do.
_SPIN_NANOSECONDS = 60_000


class SharedDoorbell:
    """The shim expects it at offset 0, so it must be the first thing allocated."""

    def __init__(self, memory: SharedMemory, shim: Struct) -> None:
        offset = memory.allocate(ffi.sizeof("struct doorbell"))
        assert offset == 0
        self._state = ffi.cast("struct doorbell *", memory.base)
        self._shim = shim
        has_spare_core = len(os.sched_getaffinity(0)) > 1
        self._state.spin_nanoseconds = self._spin = _SPIN_NANOSECONDS if has_spare_core else 0

    @property
    def rings(self) -> int:
        rings: int = self._state.rings
        return rings

    def ring(self) -> None:
        self._shim.rocjitsu_ring(self._state)

    def listen(self, heard: int, timeout: float, *, spin: bool) -> None:
        self._shim.rocjitsu_listen(self._state, heard, self._spin if spin else 0, int(timeout * 1e9))
