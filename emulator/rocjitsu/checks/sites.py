"""The instructions that a checker watches, and the count of what it finds at each."""

import ctypes
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rocjitsu.engine.instrumentation import (
    BlockKey,
    Callback,
    CallbackFrame,
    DecodedOp,
    Fault,
    FaultKind,
    InstrumentedKernel,
    Routine,
    RunningWorkgroup,
    dry_run_callback,
)
from rocjitsu.ir.control import when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U64, Int

SITE = 0  # the field of a callback that has the number of its site
MOST_SITES = 1 << 20
MOST_COMPLAINTS = 8  # kinds of them, at one site
TALLY_BYTES = 8 * MOST_COMPLAINTS * MOST_SITES


class Site(NamedTuple):
    pc: int
    step: DecodedOp
    block: BlockKey


class Sites:
    """Those of one kernel. Probes know them by number."""

    def __init__(self, kernel: InstrumentedKernel) -> None:
        self.kernel = kernel
        self._sites: list[Site] = []

    def __getitem__(self, number: int) -> Site:
        return self._sites[number]

    def probe(self, routine: Routine, site: Site) -> Callback:
        """A probe that can make a `DryRun` of the site."""
        if len(self._sites) == MOST_SITES:
            raise RuntimeError(f"a kernel has more than {MOST_SITES:,} instructions to check")
        self._sites.append(site)
        return dry_run_callback(routine, site.step, len(self._sites) - 1)

    def text(self, number: int) -> str:
        return self[number].step.disassemble(self.kernel.target)

    def fault(self, number: int, workgroup: RunningWorkgroup, kind: FaultKind, cause: str) -> Fault:
        """At a site, in the wave that is running."""
        return Fault(kind, cause, self[number].pc, self.text(number), workgroup.id, workgroup.current_wave)


def complain(frame: CallbackFrame, tallies: Pointer, complaint: int, *details: Int | int) -> None:
    """Count it. The first time, the monitor gets its number and the details, and may dismiss it."""
    number = frame.field(SITE) * MOST_COMPLAINTS + complaint
    tally = tallies + number * 8
    with when(tally.load(U64) != 0):
        tally.store(tally.load(U64) + 1)
    with when(tally.load(U64) == 0):
        tally.store(frame.ask(number, *details))


class Complaints:
    """Those of one dispatch."""

    def __init__(self, tallies_of: Callable[[RunningWorkgroup], int]) -> None:
        """`tallies_of` gives their address."""
        self._tallies_of = tallies_of
        self._first: dict[int, Fault] = {}
        self._open: list[tuple[RunningWorkgroup, int]] = []
        self._lock = threading.Lock()

    def uphold(self, workgroup: RunningWorkgroup, number: int, fault: Fault | None) -> int:
        """Give the answer to a complaint."""
        if fault is None:
            return 0
        with self._lock:
            self._first.setdefault(number, fault)
            self._open.append((workgroup, number))
        return 1

    def close(self) -> Iterator[Fault]:
        """Leaves the tallies at zero."""
        times: Counter[int] = Counter()
        for workgroup, number in self._open:
            tally = ctypes.c_uint64.from_address(self._tallies_of(workgroup) + 8 * number)
            times[number] += tally.value
            tally.value = 0
        return (fault._replace(times=times[number]) for number, fault in self._first.items())
