"""How long kernels have run, and stopping those that run for too long."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

_TICK_SECONDS = 0.05
_LONGEST_TICK_SECONDS = 0.15  # a longer one means that the emulator was stopped, or the machine asleep


class Timeout(NamedTuple):
    """How long a dispatch may run."""

    seconds: float
    is_suspended: Callable[[], bool] = lambda: False  # whether time does not count just now


class KernelClock:
    """Wall time, less that in which any thread waits for the compiler, which is no kernel's doing."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pauses = 0
        self._paused_at = 0.0
        self._paused_seconds = 0.0

    def seconds(self) -> float:
        with self._lock:
            return (self._paused_at if self._pauses else time.perf_counter()) - self._paused_seconds

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            if not self._pauses:
                self._paused_at = time.perf_counter()
            self._pauses += 1
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                if not self._pauses:
                    self._paused_seconds += time.perf_counter() - self._paused_at


@dataclass(eq=False)
class Alarm:
    """A timeout that is running. `ring` is called at every tick once it is overdue."""

    timeout: Timeout
    ring: Callable[[], None]
    last_seen: float
    seconds: float = 0.0


class Watchdog:
    """Rings alarms. It has a thread of its own while there are any, as others may be deep in native code."""

    def __init__(self, clock: KernelClock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._alarms: set[Alarm] = set()
        self._thread: threading.Thread | None = None

    def set(self, timeout: Timeout, ring: Callable[[], None]) -> Alarm:
        alarm = Alarm(timeout, ring, self._clock.seconds())
        with self._lock:
            self._alarms.add(alarm)
            if not (self._thread and self._thread.is_alive()):  # a forked child has lost it
                self._thread = threading.Thread(
                    target=self._tick_while_needed, name="rocjitsu watchdog", daemon=True
                )
                self._thread.start()
        return alarm

    def cancel(self, alarm: Alarm) -> None:
        with self._lock:
            self._alarms.discard(alarm)

    def _tick_while_needed(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not (alarms := list(self._alarms)):
                    self._thread = None
                    return
            now = self._clock.seconds()
            for alarm in alarms:
                if not alarm.timeout.is_suspended():
                    alarm.seconds += min(now - alarm.last_seen, _LONGEST_TICK_SECONDS)
                alarm.last_seen = now
                if alarm.seconds > alarm.timeout.seconds:
                    alarm.ring()
