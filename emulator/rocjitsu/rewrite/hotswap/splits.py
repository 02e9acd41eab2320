"""Splits a WMMA into two, each with half its K or half its M."""

from rocjitsu.isa.effects import VGPRS, named_by
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.steppings import HALF_OF_K, HALF_OF_M, NEEDS_SCALE_PREFIX
from rocjitsu.isa.vgpr_msb import with_msbs, without_msbs
from rocjitsu.rewrite.fragments import Fragment, control

# v_wmma_ld_scale_paired_b32 0, 0: there the constant 0 is a scale of 1.0.
UNIT_SCALES = bytes.fromhex("000035cc80000104")
_FP4 = 4
_ADDEND_SIGNS = ("neg_lo", "neg_hi")
_SCALE_CHOICES = ("matrix_b_scale", "matrix_a_scale_fmt", "matrix_b_scale_fmt")


class CannotSplit(Exception):
    """A WMMA cannot be split. The message says why."""


def split(instruction: Instruction, msbs: int | None) -> list[Fragment]:
    """The code for the two halves. They drop the reuse hints, which hold only between WMMAs of one kind."""
    if msbs is None:
        raise CannotSplit("it is not known which banks of registers it uses")
    whole = with_msbs(instruction, msbs)
    if any(whole.operands[role].kind is not Kind.VGPR for role in ("src0", "src1")):
        raise CannotSplit("its A or B is not in vector registers")
    if whole.operands["src2"].kind not in (Kind.VGPR, Kind.INLINE):
        raise CannotSplit("its C is neither vector registers nor an inline constant")
    if any(named_by(operand) > VGPRS for operand in whole.operands.values()):
        raise CannotSplit("its registers run past the last")
    return _encode(_halves_of_k(whole) if whole.name in HALF_OF_K else _halves_of_m(whole), msbs)


def _half(operand: Operand, which: int) -> Operand:
    """The first or second half of an operand's registers. A constant serves as both."""
    dwords = operand.dwords // 2
    first = operand.value + which * dwords if operand.kind is Kind.VGPR else operand.value
    return operand._replace(value=first, dwords=dwords)


def _kept(whole: Instruction, names: tuple[str, ...]) -> dict[str, int]:
    return {name: value for name, value in whole.modifiers.items() if name in names}


def _clobbers(first: Instruction, second: Instruction, roles: list[str]) -> bool:
    """Whether the first instruction overwrites some sources of the second."""
    return any(named_by(first.operands["dst"]) & named_by(second.operands[role]) for role in roles)


def _halves_of_k(whole: Instruction) -> list[Instruction]:
    """Two WMMAs of half the K. The first adds C, and the second adds to the first's D."""

    def half(which: int, addend: Operand, modifiers: dict[str, int]) -> Instruction:
        factors = {role: _half(whole.operands[role], which) for role in ("src0", "src1")}
        operands = {**whole.operands, **factors, "src2": addend}
        return whole._replace(name=HALF_OF_K[whole.name], operands=operands, modifiers=modifiers)

    first, second = (
        half(0, whole.operands["src2"], _kept(whole, _ADDEND_SIGNS)),
        half(1, whole.operands["dst"], {}),
    )
    if _clobbers(first, second, ["src0", "src1"]):
        raise CannotSplit("its D overlaps the second half of its A or B")
    return [first, second]


def _halves_of_m(whole: Instruction) -> list[Instruction]:
    """Two WMMAs, each for half the rows of A and D, in an order in which neither clobbers a source."""

    def half(which: int) -> Instruction:
        halved = {role: _half(whole.operands[role], which) for role in ("dst", "src0", "src2")}
        modifiers = _kept(whole, _ADDEND_SIGNS + _SCALE_CHOICES) | {
            "matrix_a_fmt": _FP4,
            "matrix_b_fmt": _FP4,
        }
        if which and "src3" in whole.operands:  # the upper lanes have the scales of the later rows
            modifiers["matrix_a_scale"] = 1
        return whole._replace(
            name=HALF_OF_M[whole.name], operands={**whole.operands, **halved}, modifiers=modifiers
        )

    sources = [role for role in whole.operands if role != "dst"]
    for first, second in ((half(0), half(1)), (half(1), half(0))):
        if not _clobbers(first, second, sources):
            return [first, second]
    raise CannotSplit("each half of its D overlaps what the other half reads")


def _encode(halves: list[Instruction], msbs: int) -> list[Fragment]:
    """The halves, with changes of bank round them: a half may lie in another bank than the whole began in."""
    fragments: list[Fragment] = []
    current = msbs
    for half in halves:
        instruction, needed = without_msbs(half, current)
        fragments += _change_banks(current, needed)
        fragments += [UNIT_SCALES, instruction] if half.name == NEEDS_SCALE_PREFIX else [instruction]
        current = needed
    return fragments + _change_banks(current, msbs)


def _change_banks(old: int, new: int) -> list[Fragment]:
    """An `s_set_vgpr_msb`, if one is needed. Like a compiler's, it notes the old banks in its high byte."""
    return [control("s_set_vgpr_msb", (old << 8) | new)] if new != old else []
