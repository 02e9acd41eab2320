"""Conversions between number formats."""

from collections.abc import Callable

from rocjitsu.isa.instruction import Instruction, Operand
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import CONSTANTS, bits_of, constant, plain, sources_of, without
from rocjitsu.rewrite.translate.rule_set import RuleSet, spelled
from rocjitsu.rewrite.translate.rules.fields import half_of, insert, pack_halves, write_result_half

rules = RuleSet()

_SIGN = 1 << 31
FNUZ_REFUSAL = "uses gfx942's FNUZ formats, and the target's 8-bit floats are OCP's"
# For each type, the code that widens an element in place, given the VGPR that holds it and its lowest bit.
WIDEN: dict[str, Callable[[Emitter, Operand, int], None]] = {
    "f32": lambda out, x, _: None,
    "f64": lambda out, x, _: None,
    "xf32": lambda out, x, _: out.emit("v_and_b32", x, ~0x1FFF, x),
    "f16": lambda out, x, lowest: out.emit("v_cvt_f32_f16", x, half_of(out, x, lowest > 0)),
    "bf16": lambda out, x, lowest: out.emit("v_perm_b32", x, x, x, 0x0302_0C0C if lowest else 0x0100_0C0C),
    "i8": lambda out, x, lowest: out.emit("v_bfe_i32", x, x, lowest, 8),
}

fnuz_refusals = RuleSet()  # for a source with `has_fnuz_fp8`
fnuz_refusals.refuse(
    FNUZ_REFUSAL,
    *spelled("v_cvt_{}_{}", "f32 pk_f32", "fp8 bf8"),
    *spelled("v_cvt_{}_{}_f32", "pk sr", "fp8 bf8"),
)


def _with_signs(out: Emitter, value: Operand, model: Operand) -> Operand:
    """Apply a source's modifiers to the bits of an f32."""
    if model.abs:
        value = out.compute("v_and_b32", _SIGN - 1, value)
    return out.compute("v_xor_b32", _SIGN, value) if model.neg else value


@rules.add("v_cvt_f32_bf16")
def bfloat_to_single(out: Emitter, instruction: Instruction) -> None:
    (source,) = sources_of(instruction)
    bits = constant(bits_of(source, "bf16")) if source.kind in CONSTANTS else plain(source)
    widened = _with_signs(out, out.compute("v_lshlrev_b32", 16, bits), source)
    if instruction.modifiers.get("clamp"):
        out.emit("v_max_num_f32", widened, widened, widened, clamp=1)
    out.move(instruction.operands["dst"], widened)


@rules.add("v_cvt_pk_f16_f32")
def pack_nearest_halves(out: Emitter, instruction: Instruction) -> None:
    halves = (out.compute("v_cvt_f16_f32", each, **instruction.modifiers) for each in sources_of(instruction))
    pack_halves(out, instruction.operands["dst"], *halves)


def bfloat_in_high_half(out: Emitter, value: Operand) -> Operand:
    """Round an f32 that is no signaling NaN in place, so that its high half is the nearest bf16."""
    with out.temporaries():
        rounded = out.compute("v_bfe_u32", value, 16, 1)
        out.emit("v_add3_u32", rounded, rounded, value, 0x7FFF)
        out.emit("v_cndmask_b32", value, rounded, value, out.compare("v_cmp_u_f32", value, value))
    return value


@rules.add("v_cvt_pk_bf16_f32")
def pack_nearest_bfloats(out: Emitter, instruction: Instruction) -> None:
    # The maximum applies the modifiers and the denormal mode, and makes a NaN quiet.
    values = (out.compute("v_max_num_f32", x, x, **instruction.modifiers) for x in sources_of(instruction))
    low, high = (bfloat_in_high_half(out, value) for value in values)
    pack_halves(out, instruction.operands["dst"], low, high, high_halves=True)


@rules.add("v_cvt_sr_fp8_f32", "v_cvt_sr_bf8_f32")
def to_small_stochastically(out: Emitter, instruction: Instruction) -> None:
    """The choice of the byte to write has moved from `op_sel` to a modifier of its own."""
    op_sel = instruction.modifiers.get("op_sel", 0)
    if op_sel & 3:
        raise Untranslatable("has op_sel on a source of 32 bits")
    out.reencode(without(instruction, "op_sel")._replace(modifiers={"byte_sel": op_sel >> 2}))


@rules.add("v_cvt_pkaccum_u8_f32")
def single_into_byte_in_place(out: Emitter, instruction: Instruction) -> None:
    destination = instruction.operands["dst"]
    out.emit("v_cvt_pk_u8_f32", destination, *sources_of(instruction), destination)


@rules.add("v_ashr_pk_i8_i32", lowest=-128, highest=127)
@rules.add("v_ashr_pk_u8_i32", lowest=0, highest=255)
def shift_then_pack_bytes(out: Emitter, instruction: Instruction, lowest: int, highest: int) -> None:
    *values, distance = sources_of(instruction)
    low, high = (out.compute("v_ashrrev_i32", distance, value) for value in values)
    for value in (low, high):
        out.emit("v_med3_i32", value, value, lowest, highest)
    insert(out, low, high, 8, 8, keep=True)
    write_result_half(out, instruction, low, keep=True)
