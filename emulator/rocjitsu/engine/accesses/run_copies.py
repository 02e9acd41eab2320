"""Moves an access's bytes between registers and its runs of memory, in few and wide pieces."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise

from rocjitsu.engine.accesses.patterns import ROW, ROWS, Pattern
from rocjitsu.engine.accesses.runs import Runs
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, UNSIGNED, Int, Mask
from rocjitsu.ir.vectors import (
    concatenate,
    deinterleave,
    has_mask_registers,
    interleave,
    opaque,
    shuffle,
    split,
)

# For each lane of a host register: the leader of a run, and an element of that run.
_Places = tuple[tuple[int, int], ...]
_Load = Callable[[int, int, int], Int]  # from a run's leader, its first element and their number
_WIDEST_REORDERED = 8  # bytes; wider lanes are as quick to store one by one
_FEW_PIECES = 2  # loading one more costs as much as the shuffle that would save it


def load_rows(pointers: Sequence[Pointer], size: int) -> list[U32]:
    """Load `size` bytes for each lane. Every row of lanes is consecutive in memory, from its own pointer."""

    def load_row(pointer: Pointer) -> list[U32]:
        if size < 4:
            return [pointer.load(UNSIGNED[8 * size], ROW, volatile=True).to(U32)]
        return deinterleave(pointer.load(U32, ROW * size // 4, volatile=True), size // 4)

    return [concatenate(parts) for parts in zip(*map(load_row, pointers), strict=True)]


def store_runs(starts: Callable[[int], Pointer], length: int, size: int, dwords: Sequence[U32]) -> None:
    """Store runs of `length` neighbouring lanes. `starts` gives the address of a run from its first lane."""
    rows = zip(*(split(dword, ROW) for dword in dwords), strict=True)
    for first, row in zip(range(0, dwords[0].lanes, ROW), rows, strict=True):
        packed = row[0].to(UNSIGNED[8 * size]) if size < 4 else interleave(row)
        together = min(length, ROW)
        for index, piece in enumerate(split(packed, together * len(row))):
            lane = first + index * together
            (starts(lane - lane % length) + lane % length * size).store(piece, volatile=True)


def pattern_for_storing(pattern: Pattern, size: int) -> Pattern:
    """The pattern that a store should check for, which has shorter runs if reordering lanes would not pay."""
    if not pattern.step and (pattern.ignored or size > _WIDEST_REORDERED):
        return pattern.among_neighbours()
    return pattern


def reorders_lanes(pattern: Pattern) -> bool:
    """Whether `store_to_runs` needs the runs to lie apart. Where lanes collide, the last has to win."""
    return not pattern.step and pattern != pattern.among_neighbours()


def store_to_runs(runs: Runs, size: int, dwords: Sequence[U32]) -> None:
    """Store every lane's dwords."""
    pattern, lanes = runs.pattern, runs.offsets.lanes
    if pattern.step:
        start, spread = cache(runs.start), [dword.spread(lanes) for dword in dwords]
        store_runs(lambda lane: start(pattern.leader(lane)) + pattern.offset(lane, size), 1, size, spread)
        return
    order = sorted(range(lanes), key=lambda lane: (pattern.leader(lane), pattern.place(lane)))
    reordered = [shuffle(dword.spread(lanes), order) for dword in dwords]
    store_runs(lambda place: runs.start(order[place]), pattern.length, size, reordered)


def store_chosen_to_rows(runs: Runs, size: int, dwords: Sequence[U32], chosen: Mask) -> None:
    """Store some lanes' dwords to runs that are made of whole rows."""
    pattern, lanes = runs.pattern, runs.offsets.lanes
    rows = zip(*(split(dword.spread(lanes), ROW) for dword in dwords), strict=True)
    for first, row in zip(range(0, lanes, ROW), rows, strict=True):
        packed = row[0].to(UNSIGNED[8 * size]) if size < 4 else interleave(row)
        mask = shuffle(chosen, [first + element // len(row) for element in range(packed.lanes)])
        (runs.start(pattern.leader(first)) + pattern.offset(first, size)).store_where(mask, packed)


def load_runs(runs: Runs, size: int, is_shared: bool) -> Iterator[list[U32]]:
    """Give the dwords of as many lanes at a time as fit a host register.

    If other threads may be writing, all of a lane's bytes come from one of the host's loads.
    """
    pattern, lanes, kind = runs.pattern, runs.offsets.lanes, UNSIGNED[8 * min(size, 4)]
    unit, dwords, width = kind.bits // 8, max(size // 4, 1), current().vector_bits // 32
    start = cache(runs.start)

    @cache
    def load(leader: int, first: int, count: int) -> Int:
        # Only an access that is aligned to its size is indivisible on a card.
        if is_shared and count < dwords and dwords.bit_count() == 1 and pattern.step % size == 0:
            return shuffle(
                load(leader, first - first % dwords, dwords), range(first % dwords, first % dwords + count)
            )
        return (start(leader) + first * unit).load(kind, count, volatile=is_shared)

    def places(dword: int, first: int) -> _Places:
        chosen = range(first, first + width)
        return tuple((pattern.leader(lane), pattern.offset(lane, size) // unit + dword) for lane in chosen)

    rows = [[places(dword, first) for dword in range(dwords)] for first in range(0, lanes, width)]
    fetch = _fetcher(load, {register for row in rows for register in row})
    is_one_run_a_row = pattern.counting[: len(ROWS.counting)] == ROWS.counting
    sifts = is_one_run_a_row and (pattern.step > unit or (dwords == 3 and not pattern.step))
    for row in rows:
        registers = _sift(load, row, pattern.span(size) // unit) if sifts else map(fetch, row)
        yield [register.to(U32) for register in registers]
        start.cache_clear()  # the host has too few registers to keep them all


def _sift(load: _Load, row: list[_Places], elements: int) -> list[Int]:
    """Load a row from one run of so many elements, in whole registers with any gaps, and pick from those."""
    width, leader = len(row[0]), row[0][0][0]

    def pick(wanted: Sequence[int]) -> Int:
        firsts = [min(first, elements - width) for first in range(min(wanted), max(wanted) + 1, width)]
        loaded = [element for first in firsts for element in range(first, first + width)]
        return shuffle(
            concatenate([load(leader, first, width) for first in firsts]), map(loaded.index, wanted)
        )

    if len(row) != 4:
        return [pick([element for _, element in places]) for places in row]
    # Closing the gaps first takes the fewest shuffles.
    in_order = [element for lane in zip(*row, strict=True) for _, element in lane]
    closed = [opaque(pick(in_order[first : first + width])) for first in range(0, len(in_order), width)]
    return deinterleave(concatenate(closed), len(row))


def _fetcher(load: _Load, wanted: set[_Places]) -> Callable[[_Places], Int]:
    """Make the function that loads any of the `wanted` host registers.

    Two registers whose pieces adjoin are loaded as two with pieces twice as long, and then shuffled.
    """
    sources: dict[_Places, tuple[_Places, _Places]] = {}
    for places in sorted(wanted):
        pieces = _pieces(places)
        adjoining = tuple((leader, element + len(pieces[0])) for leader, element in places)
        if len(pieces) > _FEW_PIECES and adjoining in wanted and places not in sources:
            sources[places] = sources[adjoining] = _merged(places, adjoining)
    fetch_source = _fetcher(load, {half for pair in sources.values() for half in pair}) if sources else None

    @cache
    def fetch(places: _Places) -> Int:
        if fetch_source and places in sources:
            low, high = sources[places]
            return shuffle(fetch_source(low), map((low + high).index, places), fetch_source(high))
        loaded = concatenate([load(*piece[0], len(piece)) for piece in _pieces(places)])
        return shuffle(loaded, map(sorted(set(places)).index, places))

    return fetch


def _pieces(places: _Places) -> list[_Places]:
    """The stretches of consecutive memory that some places cover."""
    ordered = sorted(set(places))
    gaps = [n for n, (before, at) in enumerate(pairwise(ordered), 1) if at != (before[0], before[1] + 1)]
    return [tuple(ordered[start:end]) for start, end in pairwise([0, *gaps, len(ordered)])]


def _merged(first: _Places, second: _Places) -> tuple[_Places, _Places]:
    """Two registers with the same elements as these two, in the order of memory as far as is quick."""
    reach = len(first) if has_mask_registers() else 4  # lanes within which a shuffle of two is quick
    low: _Places = ()
    high: _Places = ()
    for start in range(0, len(first), reach):
        both = tuple(sorted(first[start : start + reach] + second[start : start + reach]))
        low, high = low + both[:reach], high + both[reach:]
    return low, high
