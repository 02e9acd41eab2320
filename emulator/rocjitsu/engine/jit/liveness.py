"""Liveness by lanes: which registers, and which of their lanes, the code after an instruction may read.

A vector write spares the lanes outside EXEC, so alone it never ends a value's life. But compilers keep those
lanes in a mask from where they leave EXEC to where they join it again. Following that mask shows that they
were active before, and so that a write there did end it.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from rocjitsu.code.liveness import EVERYTHING
from rocjitsu.isa.effects import EXEC, VECTORS, Effects, registers
from rocjitsu.isa.instruction import Kind, Register

ANY_LANE = -1  # in place of the register of a mask

# For the first register of a mask that an instruction writes, what `masks.covering_masks` gives.
CoveringMasks = Callable[[int], tuple[int, ...] | None]


class Live(NamedTuple):
    """The live registers at one point of the code, as the bit sets of `isa.effects`."""

    active: int  # the scalar ones, and the vector ones whose active lanes matter
    # For the register of a mask, the vector ones whose inactive lanes in it matter.
    inactive: Mapping[int, int]

    def merged_with(self, other: "Live") -> "Live":
        inactive = dict(self.inactive)
        for mask, vectors in other.inactive.items():
            _add(inactive, (mask,), vectors)
        return Live(self.active | other.active, inactive)

    @property
    def in_any_inactive_lane(self) -> int:
        vectors = 0
        for each in self.inactive.values():
            vectors |= each
        return vectors


ALL_LIVE, NONE_LIVE = Live(EVERYTHING, {ANY_LANE: VECTORS}), Live(0, {})


def live_before(effects: Effects, covering: CoveringMasks, lanes: int, after: Live) -> Live:
    """The transfer function."""
    active = after.active
    inactive: dict[int, int] = {}
    for mask, vectors in after.inactive.items():
        is_written = mask != ANY_LANE and effects.writes & registers(Kind.SGPR, mask, lanes // 32)
        _add(inactive, covering(mask) if is_written else (mask,), vectors)
    if effects.writes & EXEC:
        _add(inactive, covering(Register.EXEC), active & VECTORS)
        active |= after.in_any_inactive_lane
    if effects.across_lanes:
        _add(inactive, None, effects.reads & VECTORS)
    return Live((active & ~(effects.writes & ~effects.kept)) | effects.reads, inactive)


def _add(inactive: dict[int, int], masks: tuple[int, ...] | None, vectors: int) -> None:
    for mask in (ANY_LANE,) if masks is None else masks:
        if vectors and mask != Register.EXEC:  # which has no inactive lane
            inactive[mask] = inactive.get(mask, 0) | vectors
