"""Says which of a process's earlier dispatches a new one is sure to come after.

A queue runs its packets in order. The host and other queues learn how far it is only from completion signals,
and HIP asks for one only to wait, or to record an event. So a dispatch comes after what had been signaled
when it was submitted, or when its queue last waited. A signal counts whether or not anybody looked at it,
which can hide a race, and cannot make one up.
"""

import itertools
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rocjitsu.checks.races.dispatches import CheckedDispatch

_REMEMBERED = 4096  # Dispatches, for each queue.
_queue_numbers = itertools.count(1)


class Signaled(NamedTuple):
    """How far the queues are known to have come."""

    dispatches: Mapping[int, int]  # The number of the last one, by the number of its queue.
    clock: int  # The latest at which one of them read an atomic.


@dataclass
class OrderedQueue:
    """One compute queue, and what its next dispatch comes after."""

    submitted: Callable[[], int]  # How many packets the host has put in it.
    after: Signaled
    number: int = field(default_factory=lambda: next(_queue_numbers) % (1 << 16))
    dispatches: deque[CheckedDispatch] = field(default_factory=lambda: deque(maxlen=_REMEMBERED))
    clock: int = 0  # The latest at which one of its own dispatches read an atomic.
    # What had been signaled when the packets from each position on were still to be submitted.
    marks: deque[tuple[int, Signaled]] = field(default_factory=deque)

    def reach(self, position: int) -> None:
        while self.marks and self.marks[0][0] <= position:
            _, self.after = self.marks.popleft()


class QueueOrder:
    """The order of the compute queues of one process, on all its GPUs: a `gpu.checking.QueueObserver`."""

    def __init__(self) -> None:
        self._queues: dict[int, OrderedQueue] = {}  # By address.
        self._signaled = Signaled({}, 0)

    def created(self, queue: int, submitted: Callable[[], int]) -> None:
        self._queues = self._queues | {queue: OrderedQueue(submitted, self._signaled)}

    def destroyed(self, queue: int) -> None:
        self._queues = {address: each for address, each in self._queues.items() if address != queue}

    def signals(self, queue: int) -> None:
        own, (dispatches, clock) = self._queues[queue], self._signaled
        if not own.dispatches or dispatches.get(own.number) == own.dispatches[-1].number:
            return
        self._signaled = Signaled(
            {**dispatches, own.number: own.dispatches[-1].number}, max(clock, own.clock)
        )
        for other in self._queues.values():
            position = other.submitted()
            if other.marks and other.marks[-1][0] == position:
                other.marks.pop()
            other.marks.append((position, self._signaled))

    def has_waited(self, queue: int) -> None:
        own = self._queues[queue]
        own.after = self._signaled
        own.marks.clear()

    def queue_at(self, queue: int, position: int) -> OrderedQueue | None:
        """The queue at an address, which has come to the packet at a position."""
        if own := self._queues.get(queue):
            own.reach(position)
        return own

    def unordered_with(self, own: OrderedQueue) -> Iterator[tuple[int, int, CheckedDispatch | None]]:
        """Each other queue's number, its last dispatch that is ordered, and its first that is not."""
        for other in self._queues.values():
            if other is not own:
                last = own.after.dispatches.get(other.number, 0)
                index = bisect_right(other.dispatches, last, key=lambda dispatch: dispatch.number)
                yield other.number, last, other.dispatches[index] if index < len(other.dispatches) else None

    def find(self, number: int) -> CheckedDispatch | None:
        remembered = (dispatch for queue in self._queues.values() for dispatch in queue.dispatches)
        return next((dispatch for dispatch in remembered if dispatch.number == number), None)
