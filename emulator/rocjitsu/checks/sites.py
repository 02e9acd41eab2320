"""The instructions that a checker watches, and the count of what it finds at each."""

import ctypes
import struct
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rocjitsu.checks.onlooker import SITE, fields_of
from rocjitsu.engine.faults import text_of
from rocjitsu.engine.groups import Group
from rocjitsu.engine.kernel import Kernel
from rocjitsu.engine.launch import Fault, FaultKind
from rocjitsu.engine.native.library import Routine
from rocjitsu.engine.steps import Step
from rocjitsu.engine.translation import Place
from rocjitsu.engine.watching import Probe, Probing
from rocjitsu.ir.control import when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U64, Int

MOST_SITES = 1 << 20
MOST_COMPLAINTS = 8  # kinds of them, at one site
TALLY_BYTES = 8 * MOST_COMPLAINTS * MOST_SITES


class Site(NamedTuple):
    pc: int
    step: Step
    block: Place


class Sites:
    """Those of one kernel. Probes know them by number."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._sites: list[Site] = []

    def __getitem__(self, number: int) -> Site:
        return self._sites[number]

    def probe(self, routine: Routine, site: Site) -> Probe:
        """A probe for an `Onlooker`."""
        assert site.step.form
        if len(self._sites) == MOST_SITES:
            raise RuntimeError(f"a kernel has more than {MOST_SITES:,} instructions to check")
        self._sites.append(site)
        fields = struct.unpack_from(f"<{fields_of(site.step.form) - 1}I", site.step.fields)
        return Probe(routine, [len(self._sites) - 1, *fields])

    def text(self, number: int) -> str:
        return text_of(self.kernel, self[number].step)

    def fault(self, number: int, group: Group, kind: FaultKind, cause: str) -> Fault:
        """At a site, in the wave that is running."""
        state = group.state
        return Fault(kind, cause, self[number].pc, self.text(number), (state.x, state.y, state.z), state.turn)


def complain(probe: Probing, tallies: Pointer, complaint: int, *details: Int | int) -> None:
    """Count it. The first time, `Watch.answer` gets its number and the details, and may dismiss it."""
    number = probe.field(SITE) * MOST_COMPLAINTS + complaint
    tally = tallies + number * 8
    with when(tally.load(U64) != 0):
        tally.store(tally.load(U64) + 1)
    with when(tally.load(U64) == 0):
        tally.store(probe.ask(number, *details))


class Complaints:
    """Those of one dispatch."""

    def __init__(self, tallies_of: Callable[[Group], int]) -> None:
        """`tallies_of` gives their address."""
        self._tallies_of = tallies_of
        self._first: dict[int, Fault] = {}
        self._open: list[tuple[Group, int]] = []
        self._lock = threading.Lock()

    def uphold(self, group: Group, number: int, fault: Fault | None) -> int:
        """Give the answer to a complaint."""
        if fault is None:
            return 0
        with self._lock:
            self._first.setdefault(number, fault)
            self._open.append((group, number))
        return 1

    def close(self) -> Iterator[Fault]:
        """Leaves the tallies at zero."""
        times: Counter[int] = Counter()
        for group, number in self._open:
            tally = ctypes.c_uint64.from_address(self._tallies_of(group) + 8 * number)
            times[number] += tally.value
            tally.value = 0
        return (fault._replace(times=times[number]) for number, fault in self._first.items())
