"""The command processor: one thread that gives every queue of every GPU its turn."""

import threading
import time
from typing import Protocol

from rocjitsu.gpu.queue import Pace, Queue

# Not every doorbell wakes the thread, and neither does a store that a queue waits for. So it naps,
# for longer as nothing happens.
_SHORTEST_NAP = 50e-6
_LONGEST_NAP = {Pace.WAITING: 2e-3, Pace.EMPTY: 25e-3}
_NAP_PER_IDLE_SECOND = 1 / 8
_NAP_WITH_NO_QUEUES = 3600.0


class Doorbell(Protocol):
    @property
    def rings(self) -> int: ...

    def ring(self) -> None: ...

    def listen(self, heard: int, timeout: float, *, spin: bool) -> None:
        """Return when `rings` is no longer `heard`, or after the timeout."""


class CommandProcessor:
    def __init__(self, doorbell: Doorbell) -> None:
        self._doorbell = doorbell
        self._queues: tuple[Queue, ...] = ()
        self._leaving: list[Queue] = []
        self._changes = threading.Condition()
        self._is_stopping = False
        self._is_running = False

    def add(self, queue: Queue) -> None:
        with self._changes:
            self._queues += (queue,)
        self._doorbell.ring()

    def remove(self, queue: Queue) -> None:
        """Returns once the queue can touch memory no more."""
        queue.interrupt()
        with self._changes:
            self._leaving.append(queue)
            self._doorbell.ring()
            self._changes.wait_for(lambda: not self._is_running or queue not in self._queues)

    def stop(self) -> None:
        self._is_stopping = True
        for queue in self._queues:
            queue.interrupt()
        self._doorbell.ring()

    def run(self) -> None:
        """Work on the calling thread until `stop`."""
        with self._changes:
            self._is_running = True
        try:
            self._take_turns()
            self._retire(list(self._queues))
        finally:
            with self._changes:
                self._is_running = False
                self._changes.notify_all()

    def _take_turns(self) -> None:
        doorbell = self._doorbell
        idle_since = None
        heard = doorbell.rings
        while True:
            if (rings := doorbell.rings) != heard:
                heard, idle_since = rings, None
            if self._is_stopping:
                return
            if self._leaving:
                self._retire(self._leaving)
            pace = max([queue.take_turn() for queue in self._queues], default=None)
            if pace is Pace.BUSY:
                idle_since = None
            elif pace is None:
                doorbell.listen(heard, _NAP_WITH_NO_QUEUES, spin=False)
            elif idle_since is None:
                idle_since = time.monotonic()
                doorbell.listen(heard, 2 * _SHORTEST_NAP, spin=True)
            else:
                nap = _SHORTEST_NAP + (time.monotonic() - idle_since) * _NAP_PER_IDLE_SECOND
                doorbell.listen(heard, min(nap, _LONGEST_NAP[pace]), spin=False)

    def _retire(self, leaving: list[Queue]) -> None:
        with self._changes:
            for queue in leaving:
                queue.retire()
            self._queues = tuple(queue for queue in self._queues if queue not in leaving)
            self._leaving = []
            self._changes.notify_all()
