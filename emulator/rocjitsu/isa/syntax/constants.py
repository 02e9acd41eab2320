"""Inline constants and literals, whose text depends on the type of the operand.

A literal that could have been inline is shown in `lit()`, so that it assembles to the same bytes.
"""

from typing import NamedTuple

from rocjitsu.isa.instruction import Kind, Operand
from rocjitsu.isa.selectors import INLINE_FLOATS, INLINE_INTEGERS

_FLOATS = ("0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0", "0.15915494")
_DOUBLES = (*_FLOATS[:-1], "0.15915494309189532")
_F16 = (0x3800, 0xB800, 0x3C00, 0xBC00, 0x4000, 0xC000, 0x4400, 0xC400, 0x3118)
_BF16 = (0x3F00, 0xBF00, 0x3F80, 0xBF80, 0x4000, 0xC000, 0x4080, 0xC080, 0x3E22)
_F32 = (*(bits << 16 for bits in _BF16[:-1]), 0x3E22F983)
_F64_HIGH = (0x3FE0, 0xBFE0, 0x3FF0, 0xBFF0, 0x4000, 0xC000, 0x4010, 0xC010)
_F64 = (*(bits << 48 for bits in _F64_HIGH), 0x3FC45F306DC9C882)
_DWORD = 0xFFFFFFFF


class ConstantStyle(NamedTuple):
    """How LLVM prints the constants of one type of operand."""

    float_texts: tuple[str, ...]
    float_bits: tuple[int, ...]
    compared_bits: int = 32  # how much of a literal is compared with the inline constants
    shown_bits: int = 32
    could_be_inline: str = "lit({value:#x})"  # the text of a literal that has an inline constant's value
    shift: int = 0  # a double's literal is its high half

    def inline_text(self, bits: int) -> str | None:
        """The inline constant that has these bits, if one does."""
        sign = 1 << (self.compared_bits - 1)
        bits &= (1 << self.compared_bits) - 1
        if -16 <= (integer := (bits ^ sign) - sign) <= 64:
            return str(integer)
        return self.float_texts[self.float_bits.index(bits)] if bits in self.float_bits else None


# An operand's row names the first style that fits it, and leaves out the one with no name.
CONSTANT_STYLES = {
    "": ConstantStyle(_FLOATS, _F32),
    "f16": ConstantStyle(_FLOATS, _F16, compared_bits=16, shown_bits=16),
    "bf16": ConstantStyle(_FLOATS, _BF16, compared_bits=16),
    "i16": ConstantStyle(tuple(map(hex, _F16)), _F32, shown_bits=16),
    "2f16": ConstantStyle(_FLOATS, _F16),
    "2bf16": ConstantStyle(_FLOATS, _BF16),
    "no_float": ConstantStyle(_FLOATS, ()),
    "64": ConstantStyle(_DOUBLES, _F64, compared_bits=64),
    "f64": ConstantStyle(_DOUBLES, _F64, compared_bits=64, could_be_inline="{inline}", shift=32),
    "bits": ConstantStyle(tuple(map(hex, _F32)), (), could_be_inline="{inline}"),
    "value": ConstantStyle(_FLOATS, _F32, could_be_inline="{inline}"),
    "hex": ConstantStyle(_FLOATS, (), could_be_inline="{value:#x}"),
    "hex64": ConstantStyle(_DOUBLES, (), compared_bits=64, shift=32),
}


def constant_text(operand: Operand, style_name: str) -> str:
    style = CONSTANT_STYLES[style_name]
    value = operand.value
    if operand.kind is Kind.INLINE:
        if value in INLINE_INTEGERS:
            return str(INLINE_INTEGERS[value])
        return style.float_texts[INLINE_FLOATS.index(value)]
    if operand.kind is Kind.LITERAL64:
        if value <= _DWORD:
            return f"lit64({value:#x})"
        return style.inline_text(value) or hex(value if value & _DWORD else value >> style.shift)
    if inline := style.inline_text(value << style.shift):
        return style.could_be_inline.format(value=value, inline=inline)
    return hex(value & ((1 << style.shown_bits) - 1))
