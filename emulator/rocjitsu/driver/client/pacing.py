"""Gives the application a moment in which to submit more work, however busy the machine is."""

import contextlib
import time
from collections.abc import Collection

from rocjitsu.driver.client import procfs

_CPU_SECONDS = 0.003
_POLL_SECONDS = 0.001
_MAX_SECONDS = 0.25


def let_run(pids: Collection[int]) -> None:
    """Returns once each process has gone to sleep, or has had a few milliseconds on a core."""
    deadline = time.monotonic() + _MAX_SECONDS
    enough = {pid: _cpu_seconds(pid) + _CPU_SECONDS for pid in pids}
    while enough and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        enough = {
            pid: goal for pid, goal in enough.items() if procfs.is_runnable(pid) and _cpu_seconds(pid) < goal
        }


def _cpu_seconds(pid: int) -> float:
    with contextlib.suppress(OSError):  # it may have ended
        return time.clock_gettime((~pid << 3) | 2)  # the id that clock_getcpuclockid(3) gives
    return 0
