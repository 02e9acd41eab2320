"""Gives a resident workgroup a compute unit, once one of its waves asks where it is."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Hashable
from fractions import Fraction
from typing import NamedTuple

from rocjitsu.hardware.chip import Chip, Demand, Position
from rocjitsu.isa.semantics.wave import Location


class PlacementRequest(NamedTuple):
    """A workgroup that needs a compute unit."""

    workgroup: int  # tells it from the others that its resident has run
    demand: Demand
    most_residents: int  # the most workgroups that its dispatch has had resident


class _Assignment(NamedTuple):
    """The part of a compute unit that a workgroup has."""

    workgroup: int
    position: Position
    share: Fraction  # of its unit
    slots: list[int]  # one for each wave


class Placement:
    """Assigns compute units. Workgroups that would not fit in one get different ones, across dispatches."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._assignments: dict[Hashable, _Assignment] = {}  # by resident
        self._loads: dict[Position, Fraction] = defaultdict(Fraction)
        self._slots_in_use: dict[Position, set[int]] = defaultdict(set)
        self._turns = itertools.count()
        self._lock = threading.Lock()

    def locate(self, resident: Hashable, request: PlacementRequest, wave: int) -> Location[int]:
        """Say where a wave runs. A resident keeps the place of its last workgroup until it is released."""
        assignment = self._assignments.get(resident)
        if assignment is None or assignment.workgroup != request.workgroup:
            self.release(resident)
            with self._lock:
                assignment = self._assignments[resident] = self._assign(request)
        slot, simd = divmod(assignment.slots[wave], self._chip.unit.simds)
        return Location(*assignment.position, simd, slot)

    def release(self, resident: Hashable) -> None:
        if assignment := self._assignments.pop(resident, None):
            with self._lock:
                self._loads[assignment.position] -= assignment.share
                self._slots_in_use[assignment.position].difference_update(assignment.slots)

    def _assign(self, request: PlacementRequest) -> _Assignment:
        share = Fraction(1, self._chip.occupancy(request.demand, units=1))
        position = self._choose(share, request.most_residents)
        in_use = self._slots_in_use[position]
        slots = list(
            itertools.islice((n for n in itertools.count() if n not in in_use), request.demand.waves)
        )
        in_use.update(slots)
        self._loads[position] += share
        return _Assignment(request.workgroup, position, share, slots)

    def _choose(self, share: Fraction, most_residents: int) -> Position:
        """Choose a unit. The advertised ones take turns, and the others get only what those cannot hold."""
        chip, per_wgp = self._chip, self._chip.unit.per_wgp
        fits_advertised = most_residents * share * per_wgp <= chip.advertised.units
        taking_turns = chip.advertised.units if fits_advertised else chip.layout.units
        unit, wgp = divmod(next(self._turns) % taking_turns, taking_turns // per_wgp)
        first, positions = wgp * per_wgp + unit, chip.positions
        for position in positions[first:taking_turns] + positions[:first] + positions[taking_turns:]:
            if self._load_of_wgp(position) + share <= 1:
                return position
        return min(positions, key=self._loads.__getitem__)

    def _load_of_wgp(self, position: Position) -> Fraction:
        """A WGP's units mostly show as one, so they are filled as one while there is room elsewhere."""
        size = self._chip.unit.per_wgp
        first = position.unit - position.unit % size
        return sum((self._loads[position._replace(unit=first + n)] for n in range(size)), Fraction())
