"""Moving values between lanes in a pattern that is known beforehand."""

from collections.abc import Callable, Iterator, Sequence

from rocjitsu.isa.instruction import Operand
from rocjitsu.rewrite.translate.catalog import LANES
from rocjitsu.rewrite.translate.emitter import Emitter, Untranslatable

_LANE_BITS = 6


def lanes_where(test: Callable[[int], object]) -> int:
    return sum(1 << lane for lane in range(LANES) if test(lane))


def lane_number(out: Emitter) -> Operand:
    lane = out.compute("v_mbcnt_lo_u32_b32", -1, 0)
    out.emit("v_mbcnt_hi_u32_b32", lane, -1, lane)
    return lane


def _fields(weights: Sequence[int]) -> Iterator[tuple[int, int, int]]:
    """The lowest bit, width and weight of each run of bits whose weights double."""
    lowest = 0
    for bit in range(1, _LANE_BITS + 1):
        if bit == _LANE_BITS or weights[bit] != weights[lowest] * (1 << bit - lowest) % LANES:
            if weights[lowest]:
                yield lowest, bit - lowest, weights[lowest]
            lowest = bit


class Shuffler:
    """Fetches by `ds_bpermute_b32`, so a lane that is inactive gives zero.

    The lane to read must be a constant plus a weight for each bit of the reader's number, as it is in all
    matrix layouts. Patterns that differ only in the constant share an address.
    """

    def __init__(self, out: Emitter) -> None:
        self._out = out
        self._address = out.vector()
        self._weights: list[int] | None = None

    def pull(self, into: Operand, source: Operand, pattern: Callable[[int], int]) -> None:
        lanes = [pattern(lane) % LANES for lane in range(LANES)]
        weights = [(lanes[1 << bit] - lanes[0]) % LANES for bit in range(_LANE_BITS)]
        for lane, wanted in enumerate(lanes):
            if sum(weight for bit, weight in enumerate(weights) if lane >> bit & 1) + lanes[0] - wanted & 63:
                raise Untranslatable("moves data between lanes in a pattern that has no translation")
        if lanes == list(range(LANES)):
            self._out.move(into, source)
            return
        if weights != self._weights:
            self._aim(weights)
        self._out.emit("ds_bpermute_b32", into, self._address, source, offset=4 * lanes[0])

    def _aim(self, weights: list[int]) -> None:
        out, self._weights = self._out, weights
        with out.temporaries():
            lane, field = lane_number(out), out.vector()
            out.emit("v_mov_b32", self._address, 0)
            for lowest, width, weight in _fields(weights):
                out.emit("v_bfe_u32", field, lane, lowest, width)
                out.emit("v_mad_u32_u24", self._address, field, 4 * weight, self._address)
