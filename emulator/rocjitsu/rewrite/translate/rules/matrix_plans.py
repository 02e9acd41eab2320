"""Which lanes hold what an MFMA's products need, worked out from the layouts of both targets.

Four registers of an MFMA's D hold four bands of 4 by 16 elements, one in each row of 16 lanes, and so do
a WMMA's. So the rows of A are fetched in the order that puts each band where the MFMA has it, and C and D
never move. Where bands need different columns of B, each choice has a WMMA of its own.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from rocjitsu.isa.matrix.catalog import MatrixInstruction
from rocjitsu.isa.matrix.layouts import ElementSlot, slot_of_a, slot_of_b, slot_of_d
from rocjitsu.rewrite.translate.equivalents import LANES
from rocjitsu.rewrite.translate.rules.shuffles import Pattern, lanes_where

SIDE, BAND = 16, 4  # a lane also holds a run of four elements along K of a WMMA's A or B
_ROWS_OF_LANES = LANES // SIDE
# For each value of `blgp`, the lane whose B a lane uses.
_B_LANES: list[Callable[[int], int]] = [
    lambda lane: lane,
    lambda lane: lane % 32,
    lambda lane: lane % 32 + 32,
    lambda lane: (lane + 16) % 64,
    *(partial(lambda lane, row: lane % 16 + 16 * row, row=row) for row in range(4)),
]


class Mfma(NamedTuple):
    """An instruction, with the modifiers that move its operands between lanes."""

    row: MatrixInstruction
    cbsz: int = 0
    abid: int = 0
    blgp: int = 0

    def in_a(self, block: int, i: int, k: int) -> ElementSlot:
        group = 1 << self.cbsz
        return slot_of_a(self.row, block + self.abid - block % group if self.cbsz else block, i, k)

    def in_b(self, block: int, k: int, j: int) -> ElementSlot:
        lane, element = slot_of_b(self.row, block, k, j)
        return ElementSlot(_B_LANES[self.blgp](lane), element)


class LaneFetch(NamedTuple):
    """Which lane of A or B each lane must read, and from which of its elements on."""

    pattern: Pattern
    readers: dict[int, int]  # for each element at which some lanes' needs start, those lanes
    filled: int = LANES  # further lanes lie beyond the end of K

    @classmethod
    def of(cls, slots: list[ElementSlot], filled: int = LANES) -> "LaneFetch":
        elements = sorted({slot.element for slot in slots})
        readers = {
            each: sum(1 << n for n, slot in enumerate(slots) if slot.element == each) for each in elements
        }
        return cls(tuple(slot.lane for slot in slots), readers, filled)


class AccumulatorTile(NamedTuple):
    """Four registers of an MFMA's D, and the WMMAs that compute them."""

    choices: list[int]  # for each choice of B's columns, the lanes that it is for
    along_k: list[tuple[LaneFetch, list[LaneFetch]]]  # along K: an A, and a B for each choice


def _elements_of_d(row: MatrixInstruction) -> dict[ElementSlot, tuple[int, int, int]]:
    """The block, row and column of the element of D in each slot."""
    places = product(range(row.blocks), range(row.m), range(row.n))
    return {slot_of_d(row, block, i, j): (block, i, j) for block, i, j in places}


@cache
def tiles(mfma: Mfma, wmma: MatrixInstruction) -> list[AccumulatorTile]:
    held = _elements_of_d(mfma.row)
    firsts = range(0, len(held) // LANES, BAND)
    return [_tile(mfma, wmma, [held[ElementSlot(lane, n)] for lane in range(0, LANES, SIDE)]) for n in firsts]


def _tile(mfma: Mfma, wmma: MatrixInstruction, bands: list[tuple[int, int, int]]) -> AccumulatorTile:
    """Plan one tile. `bands` has the block, first row and first column of the band in each row of lanes."""

    def in_a(index: int, k: int) -> ElementSlot:
        lane, element = slot_of_d(wmma, 0, index, 0)
        block, i, _ = bands[lane // SIDE]
        return mfma.in_a(block, i + element, k)

    def in_b(index: int, k: int, block: int, j: int) -> ElementSlot:
        return mfma.in_b(block, k, j + index)

    def fetch(locate: Callable[[int, int], ElementSlot], runs: list[int]) -> LaneFetch:
        slots = [locate(lane % SIDE, runs[lane // SIDE % len(runs)]) for lane in range(LANES)]
        return LaneFetch.of(slots, SIDE * len(runs))

    def is_for(lane: int, choice: tuple[int, int]) -> bool:
        return bands[lane // SIDE][::2] == choice

    columns = list(dict.fromkeys((block, j) for block, _, j in bands))
    # Runs that lie in the same registers go together, so that most need not move.
    runs = sorted(range(0, mfma.row.k, BAND), key=lambda k: slot_of_a(mfma.row, 0, 0, k)[::-1])
    along_k = [runs[start : start + _ROWS_OF_LANES] for start in range(0, len(runs), _ROWS_OF_LANES)]
    return AccumulatorTile(
        [lanes_where(partial(is_for, choice=choice)) for choice in columns],
        [
            (fetch(in_a, op), [fetch(partial(in_b, block=block, j=j), op) for block, j in columns])
            for op in along_k
        ],
    )


@cache
def products(mfma: Mfma) -> list[list[tuple[LaneFetch, LaneFetch]]]:
    """The two factors for each K, and for each element of D that a lane holds."""
    held = _elements_of_d(mfma.row)
    elements = [[held[ElementSlot(lane, n)] for lane in range(LANES)] for n in range(len(held) // LANES)]
    return [
        [
            (
                LaneFetch.of([mfma.in_a(block, i, k) for block, i, _ in places]),
                LaneFetch.of([mfma.in_b(block, k, j) for block, _, j in places]),
            )
            for places in elements
        ]
        for k in range(mfma.row.k)
    ]
