"""Moves values between lanes in a pattern that is known at translation."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

from rocjitsu.isa.instruction import Operand
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.equivalents import LANES
from rocjitsu.rewrite.translate.operands import dwords_of

Pattern = tuple[int, ...]  # the lane that each lane reads
IN_PLACE = tuple(range(LANES))
_LANE_BITS = 6


def pattern_of(source: Callable[[int], int]) -> Pattern:
    return tuple(source(lane) % LANES for lane in range(LANES))


def lanes_where(test: Callable[[int], object]) -> int:
    """The mask of the lanes that pass a test."""
    return sum(1 << lane for lane in range(LANES) if test(lane))


def lane_number(out: Emitter) -> Operand:
    """A new VGPR with each lane's number."""
    lane = out.compute("v_mbcnt_lo_u32_b32", -1, 0)
    out.emit("v_mbcnt_hi_u32_b32", lane, -1, lane)
    return lane


@cache
def _fields(pattern: Pattern) -> tuple[tuple[int, int, int], ...]:
    """The lowest bit, width and weight of each field of a lane's number, in the sum that gives its source."""
    weights = [(pattern[1 << bit] - pattern[0]) % LANES for bit in range(_LANE_BITS)]
    for lane, source in enumerate(pattern):
        distance = sum(weight for bit, weight in enumerate(weights) if (lane >> bit) & 1)
        if (pattern[0] + distance) % LANES != source:
            raise Untranslatable("moves data between lanes in a pattern that has no translation")
    starts = [bit for bit in range(_LANE_BITS) if bit == 0 or weights[bit] != 2 * weights[bit - 1] % LANES]
    return tuple(
        (low, end - low, weights[low]) for low, end in pairwise([*starts, _LANE_BITS]) if weights[low]
    )


class Shuffler:
    """Permutes lanes with `ds_bpermute_b32`, so an inactive lane gives zero.

    The lane to read must be a constant plus a weight for each bit of the reader's number, as it is in all
    matrix layouts. Patterns that differ only in the constant share an address.
    """

    def __init__(self, out: Emitter) -> None:
        self._out = out
        self._address = out.vector()
        self._address_fields: tuple[tuple[int, int, int], ...] | None = None

    def pull(self, into: Operand, source: Operand, pattern: Pattern) -> None:
        if pattern == IN_PLACE:
            self._out.move(into, source)
            return
        if _fields(pattern) != self._address_fields:
            self._set_address(_fields(pattern))
        for to, dword in zip(dwords_of(into), dwords_of(source), strict=True):
            self._out.emit("ds_bpermute_b32", to, self._address, dword, offset=4 * pattern[0])

    def _set_address(self, fields: tuple[tuple[int, int, int], ...]) -> None:
        out, self._address_fields = self._out, fields
        with out.temporaries():
            lane, field = lane_number(out), out.vector()
            out.emit("v_mov_b32", self._address, 0)
            for lowest, width, weight in fields:
                out.emit("v_bfe_u32", field, lane, lowest, width)
                out.emit("v_mad_u32_u24", self._address, field, 4 * weight, self._address)
