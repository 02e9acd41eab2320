"""Tests whether an access keeps to a pattern, and finds its runs of memory."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from rocjitsu.engine.accesses.patterns import Pattern
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, I64, U32, Int, Mask
from rocjitsu.ir.vectors import all_zero, any_lane, every_lane, shuffle
from rocjitsu.isa.semantics.wave import Address

FEW_RUNS = 4  # the host has scalar registers for their starts


class Bounds(NamedTuple):
    """The range of offsets that an access may use, and the host address that they count from."""

    origin: Pointer
    start: I64
    end: I64


class Runs:
    """The runs of an access. They are `found` if its lanes keep to a pattern, and all are in bounds.

    `loaded_from` may know the address that a vector came from. A lane is quicker to load again than to
    extract.
    """

    def __init__(
        self,
        pattern: Pattern,
        address: Address,
        size: int,
        lanes: int,
        bounds: Bounds,
        loaded_from: Callable[[str], Pointer | None] = lambda ir: None,
    ) -> None:
        self.pattern, self.leaders, self.bytes = pattern, pattern.leaders(lanes), pattern.length * size
        self.origin, lowest, highest = bounds.origin, bounds.start, bounds.end - self.bytes
        self.offsets: Int = address.low.spread(lanes)
        if address.terms:  # taken as signed, the two need no wrapping
            own, shared = address.terms[0].view(I32), address.terms[1].view(I32).to(I64)
            self.origin, self.offsets = self.origin + shared, own.spread(lanes)
            lowest, highest = lowest - shared, highest - shared
        self._offsets_at = None
        if len(self.leaders) <= FEW_RUNS:
            firsts = [self.offsets[leader].to(I64) for leader in self.leaders]
            inside = (reduce(I64.min, firsts) >= lowest) & (reduce(I64.max, firsts) <= highest)
        else:
            self._offsets_at, self.origin = loaded_from(self.offsets.ir), self.origin.pinned()
            inside = _all_between(shuffle(self.offsets, self.leaders), lowest, highest)

        offsets = self.offsets.view(U32)
        strays = offsets - shuffle(offsets, map(pattern.leader, range(lanes)))
        strays ^= U32.each(pattern.place(lane) * size for lane in range(lanes))
        if address.high is not None:
            strays |= address.high ^ address.high[0]
        self.found = all_zero(strays) & inside

    def lie_apart(self) -> Mask:
        """Whether each run ends before the next starts."""
        later = shuffle(self.offsets, self.leaders)
        earlier = shuffle(later, [0, *range(later.lanes - 1)])
        gaps = U32.each([0] + [self.bytes] * (len(self.leaders) - 1))
        return every_lane((later >= earlier) & ((later - earlier).view(U32) >= gaps))

    def keep_offsets_at(self, pointer: Pointer) -> None:
        """Store the offsets, so as not to rely on the register that they came from."""
        if len(self.leaders) > FEW_RUNS:
            pointer.store(self.offsets)
            self._offsets_at = pointer

    def start(self, leader: int) -> Pointer:
        if self._offsets_at is None:
            return self.origin + self.offsets[leader]
        return self.origin + (self._offsets_at + 4 * leader).load(type(self.offsets), volatile=True)

    def starts(self) -> list[Pointer]:
        return [self.start(leader) for leader in self.leaders]


def _all_between(numbers: Int, lowest: I64, highest: I64) -> Mask:
    """Whether every lane is within two limits. The lower must not be below what their type can hold."""
    highest = highest.min(numbers.limits()[1])
    above_lowest = (numbers - lowest.to(type(numbers))).view(U32)
    return ~any_lane(above_lowest > (highest - lowest).to(U32)) & (lowest <= highest)
