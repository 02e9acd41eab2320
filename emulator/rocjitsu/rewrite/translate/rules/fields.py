"""Bytes and halves of vector registers."""

from rocjitsu.isa.instruction import Operand
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import CONSTANTS, bits_of, constant, plain, signed_like

_ZERO_BYTE = 0x0C  # as v_perm_b32 selects it


def extract(out: Emitter, source: Operand, lowest: int, width: int, kind: str = "f32") -> Operand:
    """A field in the low bits of a dword, extended as `sext` says. `kind` is that of an inline float."""
    if width == 32:
        return source._replace(sext=False)
    if source.kind in CONSTANTS:
        field, sign = bits_of(source, kind) >> lowest & (1 << width) - 1, source.sext << width - 1
        return signed_like(out.copy(constant((field ^ sign) - sign)), source)
    name = "v_bfe_i32" if source.sext else "v_bfe_u32"
    return signed_like(out.compute(name, plain(source), lowest, width), source)


def half_of(out: Emitter, source: Operand, high: bool, kind: str = "f32") -> Operand:
    """An operand whose low half is the chosen half of a source."""
    return extract(out, source, 16, 16, kind) if high else source


def insert(out: Emitter, into: Operand, value: Operand, lowest: int, width: int, *, keep: bool) -> None:
    """Put the low bytes of a value in a field, and keep or clear the rest of the register."""
    field = range(lowest // 8, (lowest + width) // 8)
    rest = range(4) if keep else [_ZERO_BYTE] * 4
    selects = bytes(4 + byte - field.start if byte in field else rest[byte] for byte in range(4))
    out.emit("v_perm_b32", into, value, into if keep else 0, int.from_bytes(selects, "little"))


def as_bits(out: Emitter, source: Operand, kind: str) -> Operand:
    """On RDNA an inline float may fill both halves of a pair, so it goes to a register."""
    return out.copy(constant(bits_of(source, kind))) if source.kind in CONSTANTS else plain(source)


def signed_pair(out: Emitter, source: Operand, kind: str) -> Operand:
    pair = as_bits(out, source, kind)
    if source.abs:
        pair = out.compute("v_and_b32", 0x7FFF_7FFF, pair)
    return out.compute("v_xor_b32", 0x8000_8000, pair) if source.neg else pair


def pack_halves(
    out: Emitter, into: Operand, low: Operand, high: Operand, *, high_halves: bool = False
) -> None:
    out.emit("v_perm_b32", into, high, low, 0x0706_0302 if high_halves else 0x0504_0100)
