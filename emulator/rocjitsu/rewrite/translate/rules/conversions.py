"""Conversions between number formats."""

from collections.abc import Callable

from rocjitsu.isa.instruction import Instruction, Operand
from rocjitsu.isa.targets import GFX942
from rocjitsu.rewrite.translate.emitter import Emitter, Untranslatable
from rocjitsu.rewrite.translate.operands import CONSTANTS, bits_of, constant, flag, plain, sources_of, without
from rocjitsu.rewrite.translate.rules.fields import half_of, insert, pack_halves
from rocjitsu.rewrite.translate.rules.table import as_it_is, refuse, rule, spelled

_SIGN = 1 << 31
OTHER_DIALECT = "uses gfx942's FNUZ formats, and the target's 8-bit floats are OCP's"
# From the dword that holds an element, and its lowest bit, to the type that arithmetic is done in.
WIDEN: dict[str, Callable[[Emitter, Operand, int], None]] = {
    "f32": lambda out, x, _: None,
    "f64": lambda out, x, _: None,
    "xf32": lambda out, x, _: out.emit("v_and_b32", x, ~0x1FFF, x),
    "f16": lambda out, x, lowest: out.emit("v_cvt_f32_f16", x, half_of(out, x, lowest > 0)),
    "bf16": lambda out, x, lowest: out.emit("v_perm_b32", x, x, x, 0x0302_0C0C if lowest else 0x0100_0C0C),
    "i8": lambda out, x, lowest: out.emit("v_bfe_i32", x, x, lowest, 8),
}

refuse(
    OTHER_DIALECT,
    *spelled("v_cvt_{}_{}", "f32 pk_f32", "fp8 bf8"),
    *spelled("v_cvt_{}_{}_f32", "pk sr", "fp8 bf8"),
    source=GFX942,
)


def _with_signs(out: Emitter, value: Operand, model: Operand) -> Operand:
    """Apply a source's modifiers to the bits of an f32."""
    if model.abs:
        value = out.compute("v_and_b32", _SIGN - 1, value)
    return out.compute("v_xor_b32", _SIGN, value) if model.neg else value


@rule("v_cvt_f32_bf16")
def bfloat_to_single(out: Emitter, instruction: Instruction) -> None:
    (source,) = sources_of(instruction)
    bits = constant(bits_of(source, "bf16")) if source.kind in CONSTANTS else plain(source)
    widened = _with_signs(out, out.compute("v_lshlrev_b32", 16, bits), source)
    if instruction.modifiers.get("clamp"):
        out.emit("v_max_num_f32", widened, widened, widened, clamp=1)
    out.move(instruction.operands["dst"], widened)


@rule("v_cvt_pk_f16_f32")
def pack_nearest_halves(out: Emitter, instruction: Instruction) -> None:
    halves = (out.compute("v_cvt_f16_f32", each, **instruction.modifiers) for each in sources_of(instruction))
    pack_halves(out, instruction.operands["dst"], *halves)


def bfloat_in_high_half(out: Emitter, value: Operand) -> Operand:
    """Round an f32 that is no signaling NaN, in place."""
    with out.temporaries():
        rounded = out.compute("v_bfe_u32", value, 16, 1)
        out.emit("v_add3_u32", rounded, rounded, value, 0x7FFF)
        out.emit("v_cndmask_b32", value, rounded, value, out.compare("v_cmp_u_f32", value, value))
    return value


@rule("v_cvt_pk_bf16_f32")
def pack_nearest_bfloats(out: Emitter, instruction: Instruction) -> None:
    # The maximum applies the modifiers and the denormal mode, and makes a NaN quiet.
    values = (out.compute("v_max_num_f32", x, x, **instruction.modifiers) for x in sources_of(instruction))
    low, high = (bfloat_in_high_half(out, value) for value in values)
    pack_halves(out, instruction.operands["dst"], low, high, high_halves=True)


@rule("v_cvt_sr_fp8_f32", "v_cvt_sr_bf8_f32")
def to_small_stochastically(out: Emitter, instruction: Instruction) -> None:
    """The byte to write has moved from `op_sel` to a modifier of its own."""
    op_sel = instruction.modifiers.get("op_sel", 0)
    if op_sel & 3:
        raise Untranslatable("has op_sel on a source of 32 bits")
    as_it_is(out, without(instruction, "op_sel")._replace(modifiers={"byte_sel": op_sel >> 2}))


@rule("v_cvt_pkaccum_u8_f32")
def single_into_byte_in_place(out: Emitter, instruction: Instruction) -> None:
    destination = instruction.operands["dst"]
    out.emit("v_cvt_pk_u8_f32", destination, *sources_of(instruction), destination)


@rule("v_ashr_pk_i8_i32", lowest=-128, highest=127)
@rule("v_ashr_pk_u8_i32", lowest=0, highest=255)
def shift_then_pack_bytes(out: Emitter, instruction: Instruction, lowest: int, highest: int) -> None:
    *values, distance = sources_of(instruction)
    low, high = (out.compute("v_ashrrev_i32", distance, value) for value in values)
    for value in (low, high):
        out.emit("v_med3_i32", value, value, lowest, highest)
    insert(out, low, high, 8, 8, keep=True)
    insert(out, instruction.operands["dst"], low, 16 * flag(instruction, "op_sel", 3), 16, keep=True)
