"""CDNA4's scaled conversions of 8-bit floats. Compilers use them for unscaled conversions too."""

from itertools import product

from rocjitsu.isa.instruction import Instruction, Operand
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import dwords_of, plain, sources_of
from rocjitsu.rewrite.translate.rule_set import RuleSet
from rocjitsu.rewrite.translate.rules.conversions import WIDEN, bfloat_in_high_half
from rocjitsu.rewrite.translate.rules.fields import extract, pack_halves, signed_pair, write_result_half

rules = RuleSet()

_USUAL_MODE = 0xF0  # these round to nearest and keep denormals, whatever MODE says
_BIAS, _NAN_EXPONENT, _NAN = 127, 255, 0x7FC0_0000


def _scale(out: Emitter, values: list[Operand], scale: Operand, direction: int) -> None:
    """Multiply or divide some registers by the power of two that a float's exponent stands for."""
    with out.temporaries():
        exponent = out.compute("v_bfe_u32", plain(scale), 23, 8)
        is_number = out.compare("v_cmp_ne_u32", _NAN_EXPONENT, exponent)
        out.emit("v_subrev_nc_u32" if direction > 0 else "v_sub_nc_u32", exponent, _BIAS, exponent)
        for value in values:
            out.emit("v_ldexp_f32", value, value, exponent)
            out.emit("v_cndmask_b32", value, _NAN, value, is_number)


def widen(out: Emitter, instruction: Instruction, small: str, wide: str, elements: int) -> None:
    """Convert one or two 8-bit floats to f32, scale them, and then convert them to the `wide` type."""
    (codes, scale), destination = sources_of(instruction), instruction.operands["dst"]
    op_sel = instruction.modifiers.get("op_sel", 0)
    first = op_sel % (4 // elements) * elements
    with out.in_float_mode(0, 8, _USUAL_MODE):
        values = [
            out.compute(f"v_cvt_f32_{small}", extract(out, codes, 8 * (first + n), 8))
            for n in range(elements)
        ]
        _scale(out, values, scale, direction=1)
        if wide == "f16":
            for value in values:
                out.emit("v_cvt_f16_f32", value, value)
    if wide == "f32":
        for into, value in zip(dwords_of(destination), values, strict=True):
            out.move(into, value)
    elif wide == "bf16":
        low, high = (bfloat_in_high_half(out, value) for value in values)
        pack_halves(out, destination, low, high, high_halves=True)
    elif elements == 2:
        pack_halves(out, destination, *values)
    else:
        write_result_half(out, instruction, values[0], keep=True)


def narrow(out: Emitter, instruction: Instruction, small: str, wide: str) -> None:
    """Convert two floats of the `wide` type to f32, scale them, and then round them to 8 bits."""
    *sources, scale = sources_of(instruction)
    with out.in_float_mode(0, 8, _USUAL_MODE):
        if wide == "f32":
            values = [out.compute("v_max_num_f32", source, source) for source in sources]
        else:
            pair = signed_pair(out, sources[0], wide)
            values = [out.copy(pair), out.copy(pair)]
            for value, lowest in zip(values, (0, 16), strict=True):
                WIDEN[wide](out, value, lowest)
        _scale(out, values, scale, direction=-1)
        half = instruction.modifiers.get("op_sel", 0) & 8
        out.emit(f"v_cvt_pk_{small}_f32", instruction.operands["dst"], *values, op_sel=half)


for _small, _wide in product(("fp8", "bf8"), ("f32", "f16", "bf16")):
    rules.add(f"v_cvt_scalef32_pk_{_wide}_{_small}", small=_small, wide=_wide, elements=2)(widen)
    rules.add(f"v_cvt_scalef32_pk_{_small}_{_wide}", small=_small, wide=_wide)(narrow)
    if _wide != "bf16":
        rules.add(f"v_cvt_scalef32_{_wide}_{_small}", small=_small, wide=_wide, elements=1)(widen)
