"""How many of a dispatch's workgroups are resident, and which of them may run.

Each resident workgroup costs memory and room in the host's caches. So a dispatch has few of them while
it gets on, and as many as the real product would hold once they seem to wait for each other.
"""

from rocjitsu.engine.geometry import Geometry
from rocjitsu.engine.groups import Group

_USUAL_SLICE = 300_000  # instructions
_LONGEST_SLICE = 4 * _USUAL_SLICE  # while workgroups keep ending, so that threads seldom meet at the GIL
_WAITING_SLICE = 500  # for each wave; enough for them all to show that they are asleep
_PATIENT_ROUNDS = 32  # in which no workgroup ends, before the limit is raised though none seems to wait


class Residency:
    def __init__(self, geometry: Geometry, threads: int) -> None:
        self._geometry = geometry
        self._usual = self._limit = max(geometry.advertised_capacity, threads)
        self._slice = _USUAL_SLICE
        self._fruitless = 0  # since a workgroup ended or the limit was raised; waiting counts for more
        self._callers: set[Group] = set()  # they may hold packets of the runtime's hostcall buffer
        self.stalls = 0  # each lets one more workgroup become resident
        self.sleepers = 0  # slices in a row that ended with every wave asleep

    def has_room(self, residents: int) -> bool:
        return residents < self._limit and not self._must_wait_for_host(residents + 1)

    def may_run(self, group: Group, residents: int) -> bool:
        return group in self._callers or not self._must_wait_for_host(residents)

    def slice_for(self, group: Group, residents: int) -> int:
        if residents <= self._usual or group in self._callers or not group.seems_to_wait:
            return self._slice
        return _WAITING_SLICE * self._geometry.demand.waves

    def note_slice(self, group: Group, *, stalled: bool, asleep: bool, got_on: bool) -> None:
        """A group is stalled if it has started no workgroup, and has got on if it has ended one."""
        self._slice = _USUAL_SLICE if stalled else min(2 * self._slice, _LONGEST_SLICE)
        self.sleepers = self.sleepers + 1 if asleep else 0
        self.stalls += stalled
        self._fruitless += _PATIENT_ROUNDS if group.seems_to_wait else 1
        if got_on:
            self._limit, self._fruitless = self._usual, 0
        elif self._fruitless >= _PATIENT_ROUNDS * self._limit:
            self._limit = min(2 * self._limit, max(self._geometry.capacity, self._usual))
            self._fruitless = 0

    def note_hostcall(self, group: Group, *, is_under_way: bool) -> None:
        if is_under_way:
            self._callers.add(group)
        else:
            self._callers.discard(group)

    @property
    def has_callers(self) -> bool:
        return bool(self._callers)

    @property
    def may_grow(self) -> bool:
        return self._limit < self._geometry.capacity

    def _must_wait_for_host(self, residents: int) -> bool:
        """The hostcall buffer has a packet for each advertised wave, and `printf` breaks if they run out."""
        return residents > self._usual and 2 * len(self._callers) >= self._geometry.advertised_capacity
