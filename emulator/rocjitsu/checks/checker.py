"""Puts together the watchers that a run has asked for. Each is imported only when a kernel needs it."""

from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from rocjitsu.checks.counts import Counts
    from rocjitsu.checks.memory.ledger import Ledger
    from rocjitsu.checks.races.history import History
    from rocjitsu.engine.instrumentation import InstrumentedKernel, Plugin

# The runtime's kernels copy and fill for the application, so moving a value is no use of it.
_RUNTIME_KERNELS = ("__amd_rocclr_", "(unnamed)")


class Blocks(Protocol):
    """Collects what probes in the GPU's own code count."""

    def plugins(self, kernel: "InstrumentedKernel", name: str, origin: int) -> "list[Plugin]": ...

    def of(self, kernel: str) -> dict[int, int]: ...


class Checks:
    """Those of a whole run."""

    def __init__(self, names: frozenset[str], counting: bool = False) -> None:
        self.names = names
        self.is_counting = counting
        self.counts: dict[str, list[Counts]] = defaultdict(list)  # by kernel name
        self.blocks: Blocks | None = None  # if the code is instrumented

    def for_process(self) -> "Checker":
        return Checker(self)

    @cached_property
    def history(self) -> "History":
        from rocjitsu.checks.races.history import History

        return History()


class Checker:
    def __init__(self, checks: Checks) -> None:
        self._checks = checks
        self.ledger: Ledger | None = None
        if "memory" in checks.names:
            from rocjitsu.checks.memory import ledger

            self.ledger = ledger.Ledger()

    def plugins(self, kernel: "InstrumentedKernel", name: str, origin: int) -> "list[Plugin]":
        checks = self._checks
        watchers = checks.blocks.plugins(kernel, name, origin) if checks.blocks else []
        if checks.is_counting:
            from rocjitsu.checks.counts import CountingWatcher, Counts

            checks.counts[name].append(counts := Counts(origin))
            watchers.append(CountingWatcher(kernel, counts))
        if "races" in checks.names:
            from rocjitsu.checks.races.watcher import RaceWatcher

            watchers.append(RaceWatcher(kernel, checks.history))
        if "hazards" in checks.names:
            from rocjitsu.checks.hazards.watcher import HazardWatcher

            watchers.append(HazardWatcher(kernel))
        if self.ledger:
            from rocjitsu.checks.memory.watcher import MemoryWatcher

            watchers.append(MemoryWatcher(kernel, self.ledger, only_copies=name.startswith(_RUNTIME_KERNELS)))
        return watchers
