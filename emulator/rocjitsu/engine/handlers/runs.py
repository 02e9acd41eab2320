"""Moves an access's bytes between registers and its runs of memory, in few and wide pieces."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import NamedTuple

from rocjitsu.engine.patterns import ROW, Pattern
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, I64, U32, UNSIGNED, Int, Mask
from rocjitsu.ir.vectors import (
    any_lane,
    concatenate,
    deinterleave,
    every_lane,
    has_mask_registers,
    interleave,
    shuffle,
    split,
)
from rocjitsu.isa.semantics.wave import Address

Starts = Callable[[int], Pointer]  # where the run that a lane leads starts

# For each lane of a host register: the leader of a run, and an element of that run.
_Places = tuple[tuple[int, int], ...]
FEW_RUNS = 4  # the host has scalar registers for their starts
_FEW_PIECES = 2  # loading one more costs as much as the shuffle that would save it


class Reach(NamedTuple):
    """The offsets at which memory is known to be."""

    origin: Pointer  # of offset 0
    start: I64
    end: I64


class Runs:
    """The runs of an access. They are `found` if its lanes keep to a pattern, and all are within reach.

    `home_of` may know where a vector was loaded from. A lane is quicker to load again than to extract.
    """

    def __init__(
        self,
        pattern: Pattern,
        address: Address,
        size: int,
        lanes: int,
        reach: Reach,
        home_of: Callable[[str], Pointer | None] = lambda ir: None,
    ) -> None:
        self.pattern, self.leaders, self.bytes = pattern, pattern.leaders(lanes), pattern.length * size
        self.origin, lowest, highest = reach.origin, reach.start, reach.end - self.bytes
        self.offsets: Int = address.low.spread(lanes)
        if address.terms:  # taken as signed, the two need no wrapping
            own, shared = address.terms[0].view(I32), address.terms[1].view(I32).to(I64)
            self.origin, self.offsets = self.origin + shared, own.spread(lanes)
            lowest, highest = lowest - shared, highest - shared
        self._home = None
        if len(self.leaders) <= FEW_RUNS:
            firsts = [self.offsets[leader].to(I64) for leader in self.leaders]
            inside = (reduce(I64.min, firsts) >= lowest) & (reduce(I64.max, firsts) <= highest)
        else:
            self._home, self.origin = home_of(self.offsets.ir), self.origin.pinned()
            inside = _all_between(shuffle(self.offsets, self.leaders), lowest, highest)

        offsets = self.offsets.view(U32)
        strays = offsets - shuffle(offsets, map(pattern.leader, range(lanes)))
        strays ^= U32.each(pattern.place(lane) * size for lane in range(lanes))
        if address.high is not None:
            strays |= address.high ^ address.high[0]
        self.found = every_lane(strays == 0) & inside

    def lie_apart(self) -> Mask:
        """Whether each ends before the next starts."""
        earlier, later = (
            shuffle(self.offsets, self.leaders[:1] + self.leaders[:-1]),
            shuffle(self.offsets, self.leaders),
        )
        gaps = U32.each([0] + [self.bytes] * (len(self.leaders) - 1))
        return every_lane((later >= earlier) & ((later - earlier).view(U32) >= gaps))

    def start(self, leader: int) -> Pointer:
        if self._home is None:
            return self.origin + self.offsets[leader]
        return self.origin + (self._home + 4 * leader).load(type(self.offsets), volatile=True)

    def starts(self) -> list[Pointer]:
        return [self.start(leader) for leader in self.leaders]


def _all_between(numbers: Int, lowest: I64, highest: I64) -> Mask:
    """The lower limit must not be below what the numbers' type can hold."""
    highest = highest.min(numbers.limits()[1])
    above_lowest = (numbers - lowest.to(type(numbers))).view(U32)
    return ~any_lane(above_lowest > (highest - lowest).to(U32)) & (lowest <= highest)


def load_rows(pointers: Sequence[Pointer], size: int) -> list[U32]:
    def load_row(pointer: Pointer) -> list[U32]:
        if size < 4:
            return [pointer.load(UNSIGNED[8 * size], ROW, volatile=True).to(U32)]
        return deinterleave(pointer.load(U32, ROW * size // 4, volatile=True), size // 4)

    return [concatenate(parts) for parts in zip(*map(load_row, pointers), strict=True)]


def store_runs(starts: Starts, length: int, size: int, dwords: Sequence[U32]) -> None:
    """Each run takes `length` neighbouring lanes."""
    rows = zip(*(split(dword, ROW) for dword in dwords), strict=True)
    for first, row in zip(range(0, dwords[0].lanes, ROW), rows, strict=True):
        packed = row[0].to(UNSIGNED[8 * size]) if size < 4 else interleave(row)
        together = min(length, ROW)
        for index, piece in enumerate(split(packed, together * len(row))):
            lane = first + index * together
            (starts(lane - lane % length) + lane % length * size).store(piece)


def load_runs(runs: Runs, size: int) -> list[U32]:
    pattern, lanes = runs.pattern, runs.offsets.lanes
    dwords, width = max(size // 4, 1), current().vector_bits // 32

    def places(dword: int, first: int) -> _Places:
        chosen = range(first, first + width)
        return tuple((pattern.leader(lane), pattern.place(lane) * dwords + dword) for lane in chosen)

    registers = [[places(dword, first) for first in range(0, lanes, width)] for dword in range(dwords)]
    fetch = _fetcher(runs.start, UNSIGNED[8 * min(size, 4)], {part for parts in registers for part in parts})
    by_row = [[fetch(part).to(U32) for part in row] for row in zip(*registers, strict=True)]
    return [concatenate(parts) for parts in zip(*by_row, strict=True)]


def _fetcher(starts: Starts, kind: type[Int], wanted: set[_Places]) -> Callable[[_Places], Int]:
    """Two registers whose pieces adjoin are loaded as two with pieces twice as long, and then shuffled."""
    sources: dict[_Places, tuple[_Places, _Places]] = {}
    for places in sorted(wanted):
        pieces = _pieces(places)
        adjoining = tuple((leader, element + len(pieces[0])) for leader, element in places)
        if len(pieces) > _FEW_PIECES and adjoining in wanted and places not in sources:
            sources[places] = sources[adjoining] = _merged(places, adjoining)
    fetch_source = (
        _fetcher(starts, kind, {half for pair in sources.values() for half in pair}) if sources else None
    )

    @cache
    def fetch(places: _Places) -> Int:
        if fetch_source and places in sources:
            low, high = sources[places]
            return shuffle(fetch_source(low), map((low + high).index, places), fetch_source(high))
        pieces = _pieces(places)
        loaded = [
            (starts(leader) + element * kind.bits // 8).load(kind, 1 + len(rest))
            for (leader, element), *rest in pieces
        ]
        return shuffle(concatenate(loaded), map(sorted(set(places)).index, places))

    return fetch


def _pieces(places: _Places) -> list[_Places]:
    """The stretches of memory that they cover."""
    ordered = sorted(set(places))
    gaps = [n for n, (before, at) in enumerate(pairwise(ordered), 1) if at != (before[0], before[1] + 1)]
    return [tuple(ordered[start:end]) for start, end in pairwise([0, *gaps, len(ordered)])]


def _merged(first: _Places, second: _Places) -> tuple[_Places, _Places]:
    reach = len(first) if has_mask_registers() else 4  # lanes within which a shuffle of two is quick
    low: _Places = ()
    high: _Places = ()
    for start in range(0, len(first), reach):
        both = tuple(sorted(first[start : start + reach] + second[start : start + reach]))
        low, high = low + both[:reach], high + both[reach:]
    return low, high
