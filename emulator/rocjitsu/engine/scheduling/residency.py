"""How many of a dispatch's workgroups are resident, and which of them may run.

Each resident workgroup costs memory and room in the host's caches. So a dispatch has few of them while
it makes progress, and as many as the real product would hold once they seem to wait for each other.
"""

from rocjitsu.engine.scheduling.geometry import Geometry
from rocjitsu.engine.scheduling.workgroups import ResidentWorkgroup

USUAL_SLICE = 300_000  # instructions
_LONGEST_SLICE = 4 * USUAL_SLICE  # while workgroups keep ending, so that threads seldom meet at the GIL
_WAITING_SLICE = 500  # for each wave; enough for them all to show that they are asleep
_PATIENT_ROUNDS = 32  # in which no workgroup ends, before the limit is raised though none seems to wait


class Residency:
    """The policy of one dispatch for admitting workgroups, and for the length of their time slices."""

    def __init__(self, geometry: Geometry, threads: int) -> None:
        self._geometry = geometry
        self._usual = self._limit = max(geometry.advertised_capacity, threads)
        self._slice = USUAL_SLICE
        self._without_progress = 0  # slices since one ended a workgroup; waiting counts as many
        self._hostcallers: set[ResidentWorkgroup] = set()  # they may hold packets of the hostcall buffer
        self.stalls = 0  # each lets one more workgroup become resident
        self.sleepers = 0  # slices in a row that ended with every wave asleep

    def has_room(self, residents: int) -> bool:
        return residents < self._limit and not self._must_wait_for_host(residents + 1)

    def may_run(self, workgroup: ResidentWorkgroup, residents: int) -> bool:
        return workgroup in self._hostcallers or not self._must_wait_for_host(residents)

    def slice_for(self, workgroup: ResidentWorkgroup, residents: int) -> int:
        """The length of a resident's next time slice, in instructions."""
        if residents <= self._usual or workgroup in self._hostcallers or not workgroup.seems_to_wait:
            return self._slice
        return _WAITING_SLICE * self._geometry.demand.waves

    def note_slice(
        self, workgroup: ResidentWorkgroup, *, stalled: bool, asleep: bool, progressed: bool
    ) -> None:
        """A resident has stalled if it started no workgroup, and has progressed if it ended one."""
        self._slice = USUAL_SLICE if stalled else min(2 * self._slice, _LONGEST_SLICE)
        self.sleepers = self.sleepers + 1 if asleep else 0
        if stalled:
            self.stalls += 1
        self._without_progress += _PATIENT_ROUNDS if workgroup.seems_to_wait else 1
        if progressed:
            self._limit, self._without_progress = self._usual, 0
        elif self._without_progress >= _PATIENT_ROUNDS * self._limit:
            self._limit = min(2 * self._limit, max(self._geometry.capacity, self._usual))
            self._without_progress = 0

    def note_hostcall(self, workgroup: ResidentWorkgroup, *, is_under_way: bool) -> None:
        if is_under_way:
            self._hostcallers.add(workgroup)
        else:
            self._hostcallers.discard(workgroup)

    @property
    def has_hostcallers(self) -> bool:
        return bool(self._hostcallers)

    @property
    def may_grow(self) -> bool:
        return self._limit < self._geometry.capacity

    def _must_wait_for_host(self, residents: int) -> bool:
        """Whether packets may run out in the hostcall buffer, which has one for each advertised wave."""
        return residents > self._usual and 2 * len(self._hostcallers) >= self._geometry.advertised_capacity
