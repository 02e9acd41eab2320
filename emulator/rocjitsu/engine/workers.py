"""The threads that help with dispatches, and the groups that they run."""

import queue
import threading
from collections.abc import Callable

from rocjitsu.engine.groups import Group

Job = Callable[[], bool]  # runs for one slice, and says whether it has more to do


class Workers:
    def __init__(self, threads: int, resident_waves: int) -> None:
        """The thread that advances dispatches counts as one of `threads`."""
        self.threads = threads
        self.resident_waves = resident_waves
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._helpers: list[threading.Thread] = []
        self._spare: list[Group] = []

    def enlist(self, job: Job) -> None:
        if len(self._helpers) < self.threads - 1:
            self._helpers.append(threading.Thread(target=self._help, name="rocjitsu-waves", daemon=True))
            self._helpers[-1].start()
        self._jobs.put(job)

    def take_group(self) -> Group:
        try:
            return self._spare.pop()
        except IndexError:
            return Group()

    def return_group(self, group: Group) -> None:
        self._spare.append(group)

    def close(self) -> None:
        for _ in self._helpers:
            self._jobs.put(None)
        for helper in self._helpers:
            helper.join()

    def _help(self) -> None:
        while job := self._jobs.get():
            if job():
                self._jobs.put(job)
