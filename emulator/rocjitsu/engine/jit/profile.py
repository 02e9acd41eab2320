"""What a kernel's waves have done so far, and so what a trace may count on."""

import ctypes
from collections import Counter
from typing import NamedTuple

from rocjitsu.engine.abi.slots import AccessSlot, StretchCounters
from rocjitsu.engine.accesses.patterns import SCATTERED, Pattern
from rocjitsu.engine.accesses.sampling import dominant_pattern
from rocjitsu.engine.jit.threaded_code import ThreadedBlock, ThreadedCode
from rocjitsu.engine.traces.tree import Masking, Step

RARE = 0.03  # a share of runs for which a miss costs less than code that allows for it

# How often a trace has been given up for missing at an access, and what the next one does there.
_MASKED, _SCATTERED, _UNTRACED = 1, 2, 3


class AccessPlan(NamedTuple):
    """How a trace makes an access."""

    pattern: Pattern
    masking: Masking


class Site(NamedTuple):
    """A step of a trace, and where the profile of its instruction is."""

    step: Step
    slot: int
    stretch: int  # the offset of its counters


class Profile:
    """The counts and samples of threaded code, with estimates for the runs that traces have taken over."""

    def __init__(self, code: ThreadedCode) -> None:
        self._counters = code.block_counters
        self._estimated: Counter[int] = Counter()  # by the offset of a counter
        self._doubts: Counter[int] = Counter()  # by slot
        self._doubted_stretches: set[int] = set()
        self._earlier_patterns: dict[int, Pattern] = {}

    def credit(self, counter: int, runs: float) -> None:
        self._estimated[counter] += round(runs)

    def runs(self, stretch: int) -> int:
        return self._count(stretch + StretchCounters.full.offset) + self._count(
            stretch + StretchCounters.partial.offset
        )

    def runs_of(self, block: ThreadedBlock) -> int:
        return self.runs(block.last_stretch)

    def share(self, stretch: int, counter: int, unknown: float) -> float:
        """One of a stretch's counters, given by its offset among them, as a share of all its runs."""
        runs = self.runs(stretch)
        return min(self._count(stretch + counter) / runs, 1) if runs else unknown

    def expects_full_exec(self, stretch: int) -> bool:
        return (
            self.share(stretch, StretchCounters.partial.offset, 1) < RARE
            and stretch not in self._doubted_stretches
        )

    def is_doubted(self, slot: int) -> bool:
        return slot in self._doubts

    def plan_access(self, slot: int, lanes: int, has_full_exec: bool) -> AccessPlan | None:
        """None means that the access is best left to its own handler."""
        access, doubts = AccessSlot.at(slot), self._doubts[slot]
        if doubts >= _UNTRACED or access.is_unusual:
            return None
        pattern = dominant_pattern(slot, lanes) if doubts < _SCATTERED else None
        if not access.samples:  # only a block that is compiled before it runs has none
            pattern = Pattern(tuple(range(lanes.bit_length() - 1)))
        if pattern and slot in self._earlier_patterns:
            pattern = pattern.shared_with(self._earlier_patterns[slot])
        if doubts >= _MASKED or access.stray_samples >= RARE * access.samples:
            masking = Masking.ANY
        elif access.masked_samples >= RARE * access.samples or not has_full_exec:
            masking = Masking.IN_PATTERN if pattern and pattern != SCATTERED else Masking.ANY
        else:
            masking = Masking.NONE
        return AccessPlan(pattern or SCATTERED, masking)

    def learn_from_misses(self, sites: list[Site], culprit: Site) -> None:
        """Make the next trace count on less. That can happen only a few times for each instruction."""
        self._earlier_patterns.update(
            {site.slot: site.step.form.pattern for site in sites if site.step.form.pattern}
        )
        step = culprit.step
        if step.form.pattern:
            plan = self.plan_access(culprit.slot, step.form.config.lanes, step.expects_full_exec)
            if plan is None or plan.pattern != step.form.pattern:
                return
        if step.expects_full_exec:
            self._doubted_stretches.add(culprit.stretch)
        # Accesses of one form tend to miss alike, and each would cost another compile.
        doubts = self._doubts[culprit.slot] + 1
        for site in sites:
            if site is culprit or (step.form.pattern and site.step.form == step.form and doubts == _MASKED):
                self._doubts[site.slot] = max(self._doubts[site.slot], doubts)

    def _count(self, counter: int) -> int:
        return ctypes.c_uint32.from_address(self._counters + counter).value + self._estimated[counter]


def tuned_pattern(slot: int, lanes: int) -> Pattern | None:
    """The pattern for an access's tuned handler, which serves only where every lane takes part."""
    access = AccessSlot.at(slot)
    is_mostly_whole = 2 * access.masked_samples < access.samples and not access.is_unusual
    return dominant_pattern(slot, lanes) if is_mostly_whole else None
