"""Where the elements of a matrix instruction's operands lie."""

from typing import NamedTuple

from rocjitsu.isa.matrix.catalog import MatrixInstruction

LANES = 64


class Slot(NamedTuple):
    """A lane, and the place of an element among those that the lane holds of an operand."""

    lane: int
    element: int


def _input_slot(side: int, depth: int, blocks: int, block: int, index: int, k: int) -> Slot:
    run, element = divmod(k, depth * side * blocks // LANES)
    return Slot((run * blocks + block) * side + index, element)


def slot_of_a(row: MatrixInstruction, block: int, i: int, k: int) -> Slot:
    """For a sparse A, `k` counts only the elements that are stored."""
    return _input_slot(row.m, row.k // 2 if row.sparse else row.k, row.blocks, block, i, k)


def slot_of_b(row: MatrixInstruction, block: int, k: int, j: int) -> Slot:
    return _input_slot(row.n, row.k, row.blocks, block, j, k)


def slot_of_d(row: MatrixInstruction, block: int, i: int, j: int) -> Slot:
    """C lies as D does. A lane holds a band of rows in consecutive elements, and bands fill lanes first."""
    height = 1 if row.accumulator == "f64" else 4
    band, in_band = divmod(i, height)
    if row.m * row.n < LANES:  # small blocks lie side by side
        return Slot((band * row.blocks + block) * row.n + j, in_band)
    tier, lane = divmod((block * row.m // height + band) * row.n + j, LANES)
    return Slot(lane, tier * height + in_band)
