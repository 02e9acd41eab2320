"""The threads that help with dispatches, and a pool of resident workgroups for them to run."""

import queue
import threading
from collections.abc import Callable

from rocjitsu.engine.scheduling.timing import KernelClock, Watchdog
from rocjitsu.engine.scheduling.workgroups import ResidentWorkgroup
from rocjitsu.hardware.chip import Chip

_MAX_SPARE_RESIDENTS = 256  # so that one crowded dispatch does not hold its memory for the rest of the run

Job = Callable[[], bool]  # runs for one slice, and says whether it has more to do


class Workers:
    """The host's resources that all the dispatches of an engine share."""

    def __init__(self, threads: int, chip: Chip, clock: KernelClock) -> None:
        """The thread that advances dispatches counts as one of `threads`."""
        self.threads = threads
        self.chip = chip
        self.clock = clock
        self.watchdog = Watchdog(clock)
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._helpers: list[threading.Thread] = []
        self._spare: list[ResidentWorkgroup] = []

    def enlist(self, job: Job) -> None:
        """Have a helper thread run a job, in turn with the others."""
        if len(self._helpers) < self.threads - 1:
            helper = threading.Thread(target=self._help, name="rocjitsu-waves", daemon=True)
            helper.start()
            self._helpers.append(helper)
        self._jobs.put(job)

    def take_resident(self) -> ResidentWorkgroup:
        try:
            return self._spare.pop()
        except IndexError:
            return ResidentWorkgroup()

    def return_resident(self, resident: ResidentWorkgroup) -> None:
        if len(self._spare) < _MAX_SPARE_RESIDENTS:
            self._spare.append(resident)

    def close(self) -> None:
        for _ in self._helpers:
            self._jobs.put(None)
        for helper in self._helpers:
            helper.join()

    def _help(self) -> None:
        while job := self._jobs.get():
            if job():
                self._jobs.put(job)
