"""Tests whether an access keeps to a pattern, and finds its runs of memory."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from rocjitsu.engine.accesses.patterns import Pattern
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, I64, U32, Int, Mask, where
from rocjitsu.ir.vectors import all_zero, any_lane, concatenate, every_lane, shuffle, unpack_mask
from rocjitsu.isa.semantics.wave import Address
from rocjitsu.isa.traits import Space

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
        self.pattern, self.leaders, self.bytes = pattern, pattern.leaders(lanes), pattern.span(size)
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
        strays ^= U32.each(pattern.offset(lane, size) for lane in range(lanes))
        highs = [] if address.high is None else [(address.high ^ address.high[0]).spread(lanes)]
        self.found = all_zero(strays, *highs) & inside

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
        return self.origin + self.offsets[leader] if self._offsets_at is None else self.start_of_lane(leader)

    def start_of_lane(self, lane: U32 | int) -> Pointer:
        """The address of any lane's access, once the offsets are in memory."""
        assert self._offsets_at is not None
        return self.origin + (self._offsets_at + lane * 4).load(type(self.offsets), volatile=True)

    def starts(self) -> list[Pointer]:
        return [self.start(leader) for leader in self.leaders]


class MaskedRuns(Runs):
    """The runs of an access in which only `chosen` lanes take part. The others' addresses may be anything.

    A whole run can be read all the same: one with no chosen lane starts at `spare`, and in the LDS a run may
    reach a little past the bounds, since the workgroup's own memory lies there.
    """

    def __init__(
        self, pattern: Pattern, address: Address, size: int, chosen: Int, bounds: Bounds, spare: Pointer
    ) -> None:
        lanes, active = chosen.bits, unpack_mask(chosen)
        self.pattern, self.leaders, self.bytes = pattern, pattern.leaders(lanes), pattern.span(size)
        self.origin, self._offsets_at = bounds.origin, None
        offsets = address.low.spread(lanes)
        self.offsets = offsets - U32.each(pattern.offset(lane, size) for lane in range(lanes))
        self._starts: dict[int, Pointer] = {}
        firsts, inside = [], Mask(True)
        for leader in self.leaders:
            members = chosen & sum(1 << lane for lane in range(lanes) if pattern.leader(lane) == leader)
            firsts.append(first := self.offsets[members.trailing_zeros() % lanes])
            start = (first.view(I32) if address.space is Space.LDS else first).to(I64)
            self._starts[leader] = where(members == 0, spare, self.origin + start)
            inside &= (members == 0) | ((start >= bounds.start) & (start <= bounds.end - self.bytes))
        if address.space is Space.LDS:
            inside = _all_between(where(active, offsets, 0), bounds.start, bounds.end - size)
        runs = [self.leaders.index(pattern.leader(lane)) for lane in range(lanes)]
        strays = self.offsets ^ shuffle(concatenate(firsts), runs)
        self.found = all_zero(where(active, strays, 0)) & inside

    def start(self, leader: int) -> Pointer:
        return self._starts[leader]


def _all_between(numbers: Int, lowest: I64, highest: I64) -> Mask:
    """Whether every lane is within two limits. The lower must not be below what their type can hold."""
    highest = highest.min(numbers.limits()[1])
    above_lowest = (numbers - lowest.to(type(numbers))).view(U32)
    return ~any_lane(above_lowest > (highest - lowest).to(U32)) & (lowest <= highest)
