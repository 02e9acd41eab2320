"""Gives a resident workgroup a compute unit, once one of its waves asks where it is."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Hashable
from fractions import Fraction
from typing import NamedTuple

from rocjitsu.hardware.chip import Chip, Demand, Position
from rocjitsu.isa.semantics.wave import Location


class Tenant(NamedTuple):
    workgroup: int  # tells it from the others that its holder has run
    demand: Demand
    crowd: int  # the most workgroups that its dispatch has had resident


class _Lease(NamedTuple):
    workgroup: int
    position: Position
    share: Fraction  # of its unit
    slots: list[int]  # one for each wave


class Placement:
    """Workgroups that would not fit in one unit get different ones, whichever dispatches they are of."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._leases: dict[Hashable, _Lease] = {}  # by holder
        self._loads: dict[Position, Fraction] = defaultdict(Fraction)
        self._slots_in_use: dict[Position, set[int]] = defaultdict(set)
        self._turns = itertools.count()
        self._lock = threading.Lock()

    def locate(self, holder: Hashable, tenant: Tenant, wave: int) -> Location[int]:
        """A holder runs one workgroup after another, and keeps the place of the last until it is released."""
        lease = self._leases.get(holder)
        if lease is None or lease.workgroup != tenant.workgroup:
            self.release(holder)
            with self._lock:
                lease = self._leases[holder] = self._lease(tenant)
        slot, simd = divmod(lease.slots[wave], self._chip.unit.simds)
        return Location(*lease.position, simd, slot)

    def release(self, holder: Hashable) -> None:
        if lease := self._leases.pop(holder, None):
            with self._lock:
                self._loads[lease.position] -= lease.share
                self._slots_in_use[lease.position].difference_update(lease.slots)

    def _lease(self, tenant: Tenant) -> _Lease:
        share = Fraction(1, self._chip.occupancy(tenant.demand, units=1))
        position = self._choose(share, tenant.crowd)
        in_use = self._slots_in_use[position]
        slots = list(itertools.islice((n for n in itertools.count() if n not in in_use), tenant.demand.waves))
        in_use.update(slots)
        self._loads[position] += share
        return _Lease(tenant.workgroup, position, share, slots)

    def _choose(self, share: Fraction, crowd: int) -> Position:
        """The advertised units take turns. The others get only what those could not hold."""
        chip, per_wgp = self._chip, self._chip.unit.per_wgp
        fits_advertised = crowd * share * per_wgp <= chip.advertised.units
        taking_turns = chip.advertised.units if fits_advertised else chip.layout.units
        unit, wgp = divmod(next(self._turns) % taking_turns, taking_turns // per_wgp)
        first, positions = wgp * per_wgp + unit, chip.positions
        for position in positions[first:taking_turns] + positions[:first] + positions[taking_turns:]:
            if self._load_of_wgp(position) + share <= 1:
                return position
        return min(positions, key=self._loads.__getitem__)

    def _load_of_wgp(self, position: Position) -> Fraction:
        """Its units mostly show as one, so they are filled as one while there is room elsewhere."""
        size = self._chip.unit.per_wgp
        first = position.unit - position.unit % size
        return sum((self._loads[position._replace(unit=first + n)] for n in range(size)), Fraction())
