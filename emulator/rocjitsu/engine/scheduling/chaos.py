"""Python's part of `--chaos`: it draws each dispatch's order, and the lengths of its time slices."""

import math
from random import Random
from typing import Any

from rocjitsu.engine.scheduling.geometry import Geometry
from rocjitsu.engine.scheduling.residency import USUAL_SLICE, Residency
from rocjitsu.engine.scheduling.workgroups import ResidentWorkgroup

_MEAN_TURNS_IN_A_ROW = (2, 4, 32)
_EAGER_RESIDENTS = 16  # that are admitted although none has stalled
# A slice has at most 2 ** bits instructions. That grows, so that Python's share of a long dispatch is small.
_FIRST_SLICE_BITS, _MOST_SLICE_BITS, _SLICE_BITS_GROWTH = 6, 18, 1 / 8


def draw_order(chance: Random, state: Any, geometry: Geometry) -> None:
    """Fill in what `chaotic_loop` reads of a `DispatchState`.

    Workgroups are shuffled within windows that the GPU can hold at once. Cards start them in order, and
    libraries wait for earlier ones, which a wider shuffle could leave with no room to run.
    """
    window = max(min(geometry.workgroups, geometry.advertised_capacity), 1)
    last_window = geometry.workgroups % window or window
    while math.gcd(stride := chance.getrandbits(31), window * last_window) != 1:
        pass
    state.chaos_seed, state.shuffle_window, state.shuffle_stride = chance.getrandbits(64), window, stride
    state.mean_turns_in_a_row = chance.choice(_MEAN_TURNS_IN_A_ROW)
    state.longest_claim = 1


class ChaoticResidency(Residency):
    """Interleaves workgroups, by admitting several and cutting their slices short."""

    def __init__(self, geometry: Geometry, threads: int, seed: int) -> None:
        super().__init__(geometry, threads)
        self._chance = Random(seed)
        self._slice_bits: float = _FIRST_SLICE_BITS
        self._unnoted = 0  # instructions of the slices since one was last noted

    def slice_for(self, workgroup: ResidentWorkgroup, residents: int) -> int:
        if workgroup.seems_to_wait:  # only a whole slice can show whether it still does
            self._unnoted = USUAL_SLICE
            return super().slice_for(workgroup, residents)
        if residents < _EAGER_RESIDENTS:
            self.stalls += self._chance.getrandbits(1)
        self._slice_bits = min(self._slice_bits + _SLICE_BITS_GROWTH, _MOST_SLICE_BITS)
        instructions = int(2 ** self._chance.uniform(0, self._slice_bits))
        self._unnoted += instructions
        return instructions

    def note_slice(
        self, workgroup: ResidentWorkgroup, *, stalled: bool, asleep: bool, progressed: bool
    ) -> None:
        """That a short slice ends no workgroup says nothing, so it takes many to count as one."""
        if asleep or progressed or self._unnoted >= USUAL_SLICE:
            self._unnoted = 0
            super().note_slice(workgroup, stalled=stalled, asleep=asleep, progressed=progressed)
        else:
            self.sleepers = 0
