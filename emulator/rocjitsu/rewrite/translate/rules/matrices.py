"""MFMAs: as WMMAs where the target has one for the types, and otherwise product by product."""

from functools import cache
from typing import NamedTuple

from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.matrix.catalog import CATALOG, ELEMENT_BITS, MatrixInstruction
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.equivalents import LANES
from rocjitsu.rewrite.translate.operands import dwords_of, flag, overlap, part, plain
from rocjitsu.rewrite.translate.rule_set import RuleSet
from rocjitsu.rewrite.translate.rules.conversions import FNUZ_REFUSAL, WIDEN
from rocjitsu.rewrite.translate.rules.matrix_plans import BAND, SIDE, LaneFetch, Mfma, products, tiles
from rocjitsu.rewrite.translate.rules.shuffles import IN_PLACE, Shuffler

# Where K is too short, A is filled with -0 and B with 0, whose product changes no sum.
_NEGATIVE_ZEROS = {"f16": 0x8000_8000, "bf16": 0x8000_8000}
_MULTIPLY_ADD = {"f32": "v_fma_f32", "f64": "v_fma_f64", "i32": "v_mad_i32_i24"}


class _MfmaOperands(NamedTuple):
    """The matrices of D = A * B + C."""

    a: Operand
    b: Operand
    c: Operand
    d: Operand

    @classmethod
    def of(cls, out: Emitter, instruction: Instruction) -> "_MfmaOperands":
        """The operands of an instruction, with copies of the sources that writing D would overwrite."""
        a, b, c, d = (instruction.operands[role] for role in ("src0", "src1", "src2", "dst"))
        a, b = (out.copy(each) if each.kind is not Kind.VGPR or overlap(each, d) else each for each in (a, b))
        return cls(a, b, out.copy(c) if overlap(c, d) and c != d else c, d)

    def addend(self, first: int, dwords: int) -> Operand:
        """Some of C's registers, or its constant."""
        return part(self.c, first, dwords) if self.c.kind is Kind.VGPR else self.c


@cache
def _wmma(target: Target, a: str, b: str, accumulator: str) -> MatrixInstruction | None:
    """The target's dense 16x16x16 instruction for some types, if it has one."""
    for row in CATALOG:
        is_plain = target in row.targets and (row.k, row.lanes, row.sparse) == (SIDE, LANES, False)
        if is_plain and (row.a, row.b, row.accumulator) == (a, b, accumulator):
            return row
    return None


def _merge(out: Emitter, into: Operand, source: Operand, lanes: int) -> None:
    """Copy a source in some lanes only."""
    with out.temporaries():
        mask = out.mask(lanes)
        for kept, replacement in zip(dwords_of(into), dwords_of(source), strict=True):
            out.emit("v_cndmask_b32", kept, kept, replacement, mask)


def _gather(
    out: Emitter, shuffler: Shuffler, source: Operand, fetch: LaneFetch, kind: str, filling: int
) -> Operand:
    """The registers of a WMMA's A or B, fetched from an MFMA's. Lanes beyond K get the `filling`."""
    dwords = BAND * ELEMENT_BITS[kind] // 32
    runs = [(part(source, first // BAND * dwords, dwords), lanes) for first, lanes in fetch.readers.items()]
    if fetch.pattern == IN_PLACE and len(runs) == 1:
        return runs[0][0]
    gathered = out.vector(dwords)
    shuffler.pull(gathered, runs[0][0], fetch.pattern)
    for run, lanes in runs[1:]:
        with out.temporaries():
            shuffler.pull(other := out.vector(dwords), run, fetch.pattern)
            _merge(out, gathered, other, lanes)
    if fetch.filled < LANES:
        with out.temporaries():
            mask = out.mask((1 << fetch.filled) - 1)
            for dword in dwords_of(gathered):
                out.emit("v_cndmask_b32", dword, filling, dword, mask)
    return gathered


def _by_wmma(out: Emitter, mfma: Mfma, wmma: MatrixInstruction, operands: _MfmaOperands) -> None:
    """Compute D tile by tile, with a chain of WMMAs along K for each choice of B's columns."""
    modifiers = {name: value for name, _, value in wmma.selection} | {"op_sel_hi": 7}
    a_shuffler, b_shuffler = Shuffler(out), Shuffler(out)
    for index, tile in enumerate(tiles(mfma, wmma)):
        with out.temporaries():
            # D comes last, since it may be the C of the others.
            sums = [*(out.vector(BAND) for _ in tile.choices[1:]), part(operands.d, index * BAND, BAND)]
            for number, (in_a, in_bs) in enumerate(tile.along_k):
                with out.temporaries():
                    a = _gather(out, a_shuffler, operands.a, in_a, wmma.a, _NEGATIVE_ZEROS.get(wmma.a, 0))
                    for total, in_b in zip(sums, in_bs, strict=True):
                        with out.temporaries():
                            b = _gather(out, b_shuffler, operands.b, in_b, wmma.b, 0)
                            addend = total if number else operands.addend(index * BAND, BAND)
                            out.emit(wmma.name, total, a, b, addend, **modifiers)
            for total, lanes in zip(sums[:-1], tile.choices, strict=False):
                _merge(out, sums[-1], total, lanes)


def _by_elements(out: Emitter, mfma: Mfma, operands: _MfmaOperands, negated: list[bool]) -> None:
    """Compute D with one multiply-add for each product."""
    row, dwords = mfma.row, ELEMENT_BITS[mfma.row.accumulator] // 32
    factors = [out.vector(dwords)._replace(neg=negated[index]) for index in range(2)]
    shufflers, held = (Shuffler(out), Shuffler(out)), [LaneFetch((), {})] * 2
    for k, elements in enumerate(products(mfma)):
        for element, fetches in enumerate(elements):
            for index, fetch in enumerate(fetches):
                if fetch != held[index]:
                    first, lowest = divmod(min(fetch.readers) * ELEMENT_BITS[row.a], 32)
                    shufflers[index].pull(factors[index], part(operands[index], first, dwords), fetch.pattern)
                    with out.temporaries():
                        WIDEN[row.a](out, plain(factors[index]), lowest)
                    held[index] = fetch
            total = part(operands.d, element * dwords, dwords)
            addend = total if k else operands.addend(element * dwords, dwords)._replace(neg=negated[2])
            out.emit(_MULTIPLY_ADD[row.accumulator], total, *factors, addend)


def _variant(instruction: Instruction, variants: list[MatrixInstruction]) -> Mfma:
    """The variant that the modifiers choose. In some MFMAs, the lane modifiers choose formats or signs."""
    modifiers = instruction.modifiers
    row = next(
        row
        for row in variants
        if all((modifiers.get(name, 0) & bits) == value for name, bits, value in row.selection)
    )
    if row.selection or row.a == "f64":
        return Mfma(row)
    mfma = Mfma(row, *(modifiers.get(name, 0) for name in ("cbsz", "abid", "blgp")))
    if mfma.cbsz and not mfma.abid < (1 << mfma.cbsz) <= row.blocks:
        raise Untranslatable("broadcasts a block that it does not have")
    return mfma


def multiply_accumulate(out: Emitter, instruction: Instruction, variants: list[MatrixInstruction]) -> None:
    """The rule for every dense MFMA. `variants` are the rows of the catalog that have its mnemonic."""
    mfma = _variant(instruction, variants)
    row = mfma.row
    wmma = _wmma(out.target, row.a, row.b, row.accumulator) if row.n >= SIDE else None
    if wmma is None and row.a not in WIDEN:
        raise Untranslatable(f"multiplies {row.a} by {row.b}, which {out.target.name} cannot")
    with out.in_lanes(-1):  # an MFMA ignores EXEC
        operands = _MfmaOperands.of(out, instruction)
        if wmma:
            _by_wmma(out, mfma, wmma, operands)
        else:
            _by_elements(
                out, mfma, operands, [row.a == "f64" and flag(instruction, "blgp", n) for n in range(3)]
            )


def rules_for(source: Target) -> RuleSet:
    """The rules for a source's dense MFMAs that have no scales."""
    by_name: dict[str, list[MatrixInstruction]] = {}
    for row in CATALOG:
        if source in row.targets and not (row.sparse or row.scaled):
            by_name.setdefault(row.name, []).append(row)
    rules = RuleSet()
    for name, variants in by_name.items():
        rules.add(name, variants=variants)(multiply_accumulate)
        if source.has_fnuz_fp8 and variants[0].a in ("fp8", "bf8"):
            rules.refuse(FNUZ_REFUSAL, name)
    return rules
