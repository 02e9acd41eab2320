"""MFMAs. The layouts of both targets say which lanes must move.

Four registers of an MFMA's D hold four bands of 4 by 16 elements, one in each row of 16 lanes, and so do
a WMMA's. So the rows of A are fetched in the order that puts each band where the MFMA has it, and C and D
never move. Where bands need different columns of B, each choice has a WMMA of its own.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product

from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.matrix.catalog import CATALOG, ELEMENT_BITS, MatrixInstruction
from rocjitsu.isa.matrix.layouts import Slot, slot_of_a, slot_of_b, slot_of_d
from rocjitsu.isa.targets import GFX942, GFX950, Target
from rocjitsu.rewrite.translate.catalog import LANES
from rocjitsu.rewrite.translate.emitter import Emitter, Untranslatable
from rocjitsu.rewrite.translate.operands import dwords_of, flag, overlap, part
from rocjitsu.rewrite.translate.rules.conversions import OTHER_DIALECT
from rocjitsu.rewrite.translate.rules.shuffles import Shuffler, lanes_where
from rocjitsu.rewrite.translate.rules.table import refuse, rule

_SIDE, _BAND = 16, 4  # a lane also holds four elements along K of a WMMA's A or B
_ROWS_OF_LANES = range(LANES // _SIDE)
_SMALL_FLOATS = ("fp8", "bf8")
# Where K is too short, A is filled with -0 and B with 0, whose product changes no sum.
_NEGATIVE_ZEROS = {"f16": 0x8000_8000, "bf16": 0x8000_8000}
# For each value of `blgp`, the lane whose B a lane uses.
_B_LANES: list[Callable[[int], int]] = [
    lambda lane: lane,
    lambda lane: lane % 32,
    lambda lane: lane % 32 + 32,
    lambda lane: (lane + 16) % 64,
    *(partial(lambda lane, row: lane % 16 + 16 * row, row=row) for row in range(4)),
]


@cache
def _elements_of_d(row: MatrixInstruction) -> dict[Slot, tuple[int, int, int]]:
    places = product(range(row.blocks), range(row.m), range(row.n))
    return {slot_of_d(row, block, i, j): (block, i, j) for block, i, j in places}


@cache
def _wmma(target: Target, a: str, b: str, accumulator: str) -> MatrixInstruction | None:
    wanted = (a, b, accumulator, _SIDE, LANES, False)
    rows = (row for row in CATALOG if target in row.targets)
    return next((r for r in rows if (r.a, r.b, r.accumulator, r.k, r.lanes, r.sparse) == wanted), None)


class _Product:
    """One MFMA, with operands that writing D cannot disturb."""

    def __init__(self, out: Emitter, instruction: Instruction, row: MatrixInstruction) -> None:
        self.out, self.row, self.d = out, row, instruction.operands["dst"]
        a, b, c = (instruction.operands[role] for role in ("src0", "src1", "src2"))
        self.a, self.b = (out.copy(x) if x.kind is not Kind.VGPR or overlap(x, self.d) else x for x in (a, b))
        self.c = out.copy(c) if overlap(c, self.d) and c != self.d else c
        self.shuffler, self.held = Shuffler(out), _elements_of_d(row)
        # The modifiers choose formats in some instructions, and negate in those of f64.
        moves = {} if row.selection or row.a == "f64" else instruction.modifiers
        self._group, self._chosen = 1 << moves.get("cbsz", 0), moves.get("abid", 0)
        self._b_lane = _B_LANES[moves.get("blgp", 0)]
        if self._group > 1 and not self._chosen < self._group <= row.blocks:
            raise Untranslatable("broadcasts a block that it does not have")

    def in_a(self, block: int, i: int, k: int) -> Slot:
        if self._group > 1:
            block += self._chosen - block % self._group
        return slot_of_a(self.row, block, i, k)

    def in_b(self, block: int, k: int, j: int) -> Slot:
        lane, element = slot_of_b(self.row, block, k, j)
        return Slot(self._b_lane(lane), element)

    def addend(self, first: int, dwords: int) -> Operand:
        return part(self.c, first, dwords) if self.c.kind is Kind.VGPR else self.c


def _gather(
    matrices: _Product,
    source: Operand,
    dwords: int,
    runs: Sequence[int],
    locate: Callable[[int, int], Slot],
    filling: int,
) -> Operand:
    """A WMMA's A or B, whose rows of lanes hold the runs of K that start at `runs`.

    `locate(index, k)` is the place in the source of an element of the WMMA's row or column `index`.
    """
    out = matrices.out
    slots = [locate(lane % _SIDE, runs[lane // _SIDE % len(runs)]) for lane in range(LANES)]
    starts = [slot.element // _BAND * dwords for slot in slots]
    if len(runs) == len(_ROWS_OF_LANES) and slots == [Slot(lane, slots[0].element) for lane in range(LANES)]:
        return part(source, starts[0], dwords)
    gathered = out.vector(dwords)
    for index, into in enumerate(dwords_of(gathered)):
        for start in sorted(set(starts)):
            with out.temporaries():
                fetched = into if start == min(starts) else out.vector()
                matrices.shuffler.pull(fetched, part(source, start + index), lambda lane: slots[lane].lane)
                if fetched != into:
                    readers = sum(1 << lane for lane in range(LANES) if starts[lane] == start)
                    out.emit("v_cndmask_b32", into, into, fetched, out.mask(readers))
        if len(runs) < len(_ROWS_OF_LANES):
            with out.temporaries():
                out.emit("v_cndmask_b32", into, filling, into, out.mask((1 << _SIDE * len(runs)) - 1))
    return gathered


def _by_wmma(matrices: _Product, wmma: MatrixInstruction) -> None:
    out, row = matrices.out, matrices.row
    dwords = _BAND * ELEMENT_BITS[row.a] // 32
    modifiers = {name: value for name, _, value in wmma.selection} | {"op_sel_hi": 7}
    # Runs that lie in the same registers go together, so that most need not move.
    runs = sorted(range(0, row.k, _BAND), key=lambda k: slot_of_a(row, 0, 0, k)[::-1])
    steps = [runs[start : start + len(_ROWS_OF_LANES)] for start in range(0, len(runs), len(_ROWS_OF_LANES))]

    for first in range(0, matrices.d.dwords, _BAND):
        bands = [matrices.held[Slot(_SIDE * lanes, first)] for lanes in _ROWS_OF_LANES]
        columns = list(dict.fromkeys((block, j) for block, _, j in bands))

        def in_a(index: int, k: int, bands: Sequence[tuple[int, int, int]] = bands) -> Slot:
            lane, element = slot_of_d(wmma, 0, index, 0)
            block, i, _ = bands[lane // _SIDE]
            return matrices.in_a(block, i + element, k)

        def in_b(index: int, k: int, block: int, j: int) -> Slot:
            return matrices.in_b(block, k, j + index)

        with out.temporaries():
            d = part(matrices.d, first, _BAND)
            sums = [d] if len(columns) == 1 else [out.vector(_BAND) for _ in columns[1:]] + [d]
            for number, step in enumerate(steps):
                with out.temporaries():
                    a = _gather(matrices, matrices.a, dwords, step, in_a, _NEGATIVE_ZEROS.get(row.a, 0))
                    for total, (block, j) in zip(sums, columns, strict=True):
                        with out.temporaries():
                            b = _gather(
                                matrices, matrices.b, dwords, step, partial(in_b, block=block, j=j), 0
                            )
                            addend = total if number else matrices.addend(first, _BAND)
                            out.emit(wmma.name, total, a, b, addend, **modifiers)
            for total, choice in zip(sums[:-1], columns, strict=False):
                _merge(out, d, total, [(block, j) == choice for block, _, j in bands])


def _merge(out: Emitter, into: Operand, source: Operand, rows: Sequence[bool]) -> None:
    with out.temporaries():
        mask = out.mask(lanes_where(lambda lane: rows[lane // _SIDE]))
        for kept, replacement in zip(dwords_of(into), dwords_of(source), strict=True):
            out.emit("v_cndmask_b32", kept, kept, replacement, mask)


# From the dword that holds an element, and its lowest bit, to the type that it is summed in.
_WIDEN: dict[str, Callable[[Emitter, Operand, int], None]] = {
    "xf32": lambda out, x, _: out.emit("v_and_b32", x, ~0x1FFF, x),
    "f16": lambda out, x, lowest: out.emit("v_cvt_f32_f16", x, x, op_sel=lowest // 16),
    "bf16": lambda out, x, lowest: out.emit("v_perm_b32", x, x, x, 0x0302_0C0C if lowest else 0x0100_0C0C),
    "i8": lambda out, x, lowest: out.emit("v_bfe_i32", x, x, lowest, 8),
}
_MULTIPLY_ADD = {"f32": "v_fma_f32", "f64": "v_fma_f64", "i32": "v_mad_i32_i24"}


def _by_elements(matrices: _Product, instruction: Instruction) -> None:
    """For types and shapes that no WMMA has: one fused multiply-add for each product, in the order of K."""
    out, row, held = matrices.out, matrices.row, matrices.held
    dwords = ELEMENT_BITS[row.accumulator] // 32
    negated = [row.a == "f64" and flag(instruction, "blgp", index) for index in range(3)]
    a, b, b_shuffler = out.vector(dwords), out.vector(dwords), Shuffler(out)

    def fetch(shuffler: Shuffler, into: Operand, source: Operand, slots: list[Slot]) -> None:
        first, lowest = divmod(slots[0].element * ELEMENT_BITS[row.a], 32)
        for index, dword in enumerate(dwords_of(into)):
            shuffler.pull(dword, part(source, first + index), lambda lane: slots[lane].lane)
        if row.a in _WIDEN:
            _WIDEN[row.a](out, into, lowest)

    in_b: list[Slot] = []
    for k, element in product(range(row.k), range(matrices.d.dwords // dwords)):
        places = [held[Slot(lane, element)] for lane in range(LANES)]
        if (wanted := [matrices.in_b(block, k, j) for block, _, j in places]) != in_b:
            fetch(b_shuffler, b, matrices.b, in_b := wanted)
        fetch(matrices.shuffler, a, matrices.a, [matrices.in_a(block, i, k) for block, i, _ in places])
        total = part(matrices.d, element * dwords, dwords)
        addend = total if k else matrices.addend(element * dwords, dwords)._replace(neg=negated[2])
        factors = (a._replace(neg=negated[0]), b._replace(neg=negated[1]))
        out.emit(_MULTIPLY_ADD[row.accumulator], total, *factors, addend)


def multiply_accumulate(out: Emitter, instruction: Instruction, variants: list[MatrixInstruction]) -> None:
    modifiers = instruction.modifiers
    row = next(
        row
        for row in variants
        if all(modifiers.get(name, 0) & bits == value for name, bits, value in row.selection)
    )
    wmma = _wmma(out.setting.target, row.a, row.b, row.accumulator) if row.n >= _SIDE else None
    if wmma is None and ELEMENT_BITS[row.a] + ELEMENT_BITS[row.b] <= 16 and row.a != "i8":
        raise Untranslatable(f"multiplies {row.a} by {row.b}, which {out.setting.target.name} cannot")
    with out.in_lanes(-1):  # an MFMA ignores EXEC
        if wmma:
            _by_wmma(_Product(out, instruction, row), wmma)
        else:
            _by_elements(_Product(out, instruction, row), instruction)


_VARIANTS: dict[str, list[MatrixInstruction]] = {}
for _row in CATALOG:
    if {GFX942, GFX950} & set(_row.targets) and not (_row.sparse or _row.scaled):
        _VARIANTS.setdefault(_row.name, []).append(_row)
for _name, _variants in _VARIANTS.items():
    rule(_name, variants=_variants)(multiply_accumulate)
    if _variants[0].a in _SMALL_FLOATS:
        refuse(OTHER_DIALECT, _name, source=GFX942)
