"""One WMMA as two of half its K, or of half its M."""

from rocjitsu.isa.effects import VGPRS, named_by
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.steppings import HALF_OF_K, HALF_OF_M, NEEDS_SCALE_PREFIX
from rocjitsu.isa.targets import GFX1250
from rocjitsu.isa.vgpr_msb import with_msbs, without_msbs
from rocjitsu.rewrite.pieces import Piece, control, encoded

# v_wmma_ld_scale_paired_b32 0, 0: there the constant 0 is a scale of 1.0.
UNIT_SCALES = bytes.fromhex("000035cc80000104")
_FP4 = 4
_ADDEND_SIGNS = ("neg_lo", "neg_hi")
_SCALE_CHOICES = ("matrix_b_scale", "matrix_a_scale_fmt", "matrix_b_scale_fmt")


class CannotSplit(Exception):
    pass


def split(instruction: Instruction, msbs: int | None) -> list[Piece]:
    """The halves have no hints of reuse, which hold only between instructions of one kind."""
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
    """A constant serves both halves."""
    dwords = operand.dwords // 2
    return operand._replace(value=operand.value + which * dwords * (operand.kind is Kind.VGPR), dwords=dwords)


def _kept(whole: Instruction, names: tuple[str, ...]) -> dict[str, int]:
    return {name: value for name, value in whole.modifiers.items() if name in names}


def _spoils(first: Instruction, second: Instruction, roles: list[str]) -> bool:
    return any(named_by(first.operands["dst"]) & named_by(second.operands[role]) for role in roles)


def _halves_of_k(whole: Instruction) -> list[Instruction]:
    def half(which: int, addend: Operand, modifiers: dict[str, int]) -> Instruction:
        factors = {role: _half(whole.operands[role], which) for role in ("src0", "src1")}
        operands = {**whole.operands, **factors, "src2": addend}
        return whole._replace(name=HALF_OF_K[whole.name], operands=operands, modifiers=modifiers)

    first, second = (
        half(0, whole.operands["src2"], _kept(whole, _ADDEND_SIGNS)),
        half(1, whole.operands["dst"], {}),
    )
    if _spoils(first, second, ["src0", "src1"]):
        raise CannotSplit("its D overlaps the second half of its A or B")
    return [first, second]


def _halves_of_m(whole: Instruction) -> list[Instruction]:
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
        if not _spoils(first, second, sources):
            return [first, second]
    raise CannotSplit("each half of its D overlaps what the other half reads")


def _encode(halves: list[Instruction], msbs: int) -> list[Piece]:
    """A half may lie in another bank than the whole started in, and D in another than C."""
    pieces: list[Piece] = []
    current = msbs
    for half in halves:
        instruction, needed = without_msbs(half, current)
        pieces += _change_banks(current, needed)
        pieces.append(UNIT_SCALES * (half.name == NEEDS_SCALE_PREFIX) + encoded(GFX1250, instruction))
        current = needed
    return pieces + _change_banks(current, msbs)


def _change_banks(old: int, new: int) -> list[Piece]:
    """Compilers note the old banks in the high byte."""
    return [control("s_set_vgpr_msb", old << 8 | new)] if new != old else []
