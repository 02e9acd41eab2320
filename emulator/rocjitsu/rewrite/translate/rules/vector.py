"""Vector arithmetic that the target lacks, or does differently."""

from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import (
    EXEC,
    NO_MASK,
    bits_of,
    constant,
    dwords_of,
    flag,
    sources_of,
    with_operands,
)
from rocjitsu.rewrite.translate.rule_set import RuleSet, spelled
from rocjitsu.rewrite.translate.rules.fields import half_of, write_result_half

rules = RuleSet()

_SHORT_DENORMALS = 6  # their lowest bit in MODE
_FLOATS, _INTEGERS = "f16 f32 f64", "i16 u16 i32 u32 i64 u64"


@rules.add("v_mov_b64")
def move_wide(out: Emitter, instruction: Instruction) -> None:
    out.move(instruction.operands["dst"], instruction.operands["src0"])


@rules.add("v_lshl_add_u64")
def shift_then_add_wide(out: Emitter, instruction: Instruction) -> None:
    """A 64-bit shift by at most 7, and two additions with a carry between them."""
    value, distance, addend = sources_of(instruction)
    if distance.kind is not Kind.INLINE:
        value = out.compute("v_lshlrev_b64", out.compute("v_and_b32", 7, distance), value)
    elif bits := bits_of(distance) & 7:
        value = out.compute("v_lshlrev_b64", bits, value)
    low, high = zip(*map(dwords_of, (instruction.operands["dst"], value, addend)), strict=True)
    carry = out.scalar(2)
    out.emit("v_add_co_u32", low[0], carry, *low[1:])
    out.emit("v_add_co_ci_u32", high[0], NO_MASK, *high[1:], carry)


@rules.add("v_fmac_f64")
def fma_in_place(out: Emitter, instruction: Instruction) -> None:
    out.reencode(with_operands(instruction, src2=instruction.operands["dst"])._replace(name="v_fma_f64"))


@rules.add("v_subrev_u16")
def subtract_reversed(out: Emitter, instruction: Instruction) -> None:
    a, b = sources_of(instruction)
    out.reencode(with_operands(instruction, src0=b, src1=a)._replace(name="v_sub_u16"))


@rules.add("v_mad_f16", "v_mac_f16", "v_madak_f16", "v_madmk_f16", keep=True)
@rules.add("v_mad_legacy_f16", keep=False)
def multiply_then_add(out: Emitter, instruction: Instruction, keep: bool) -> None:
    """An unfused multiply-add: it rounds twice, and flushes denormals."""
    destination = instruction.operands["dst"]
    sources = [*sources_of(instruction), destination][:3]
    a, b, c = (half_of(out, each, flag(instruction, "op_sel", n), "f16") for n, each in enumerate(sources))
    with out.in_float_mode(_SHORT_DENORMALS, 2, 0):
        result = out.compute("v_mul_f16", a, b)
        out.emit("v_add_f16", result, result, c, clamp=instruction.modifiers.get("clamp", 0))
    write_result_half(out, instruction, result, keep=keep)


@rules.add("v_bitop3_b32", short=False)
@rules.add("v_bitop3_b16", short=True)
def by_truth_table(out: Emitter, instruction: Instruction, short: bool) -> None:
    """Any function of three inputs' bits, as a tree of `v_bfi_b32`."""
    sources = [
        half_of(out, each, flag(instruction, "op_sel", n)) for n, each in enumerate(sources_of(instruction))
    ]

    def choose(table: int, inputs: list[Operand]) -> Operand:
        """The first input chooses, bit by bit, between the two halves of the table."""
        if not inputs:
            return constant(-table)
        rows = 1 << (len(inputs) - 1)
        if (upper := table >> rows) == (lower := table % (1 << rows)):
            return choose(lower, inputs[1:])
        if_set, if_clear = choose(upper, inputs[1:]), choose(lower, inputs[1:])
        if (if_set, if_clear) == (constant(-1), constant(0)):
            return inputs[0]
        return out.compute("v_bfi_b32", inputs[0], if_set, if_clear)

    destination, result = instruction.operands["dst"], choose(instruction.modifiers.get("bitop3", 0), sources)
    if short:
        write_result_half(out, instruction, result, keep=True)
    else:
        out.move(destination, result)


@rules.add("v_prng_b32")
def next_random(out: Emitter, instruction: Instruction) -> None:
    (state,) = sources_of(instruction)
    feedback = out.compute("v_and_b32", 197, out.compute("v_ashrrev_i32", 31, state))
    out.emit("v_xor_b32", instruction.operands["dst"], feedback, out.compute("v_lshlrev_b32", 1, state))


@rules.add(*spelled("v_cmp_f_{}", f"{_FLOATS} {_INTEGERS}"), mask=constant(0))
@rules.add(*spelled("v_cmp_tru_{}", _FLOATS), *spelled("v_cmp_t_{}", _INTEGERS), mask=EXEC)
def compare_trivially(out: Emitter, instruction: Instruction, mask: Operand) -> None:
    out.emit("s_mov_b64", instruction.operands["dst"], mask)


def compare_into_exec(out: Emitter, instruction: Instruction, compare: str) -> None:
    """Compare and then copy the mask, since RDNA's own `v_cmpx` writes only EXEC."""
    out.translate(instruction._replace(name=compare))
    out.emit("s_mov_b64", EXEC, instruction.operands["dst"])


for _test in (
    *spelled("{}_{}", "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru class", _FLOATS),
    *spelled("{}_{}", "f lt eq le gt ne ge t", _INTEGERS),
):
    rules.add(f"v_cmpx_{_test}", compare=f"v_cmp_{_test}")(compare_into_exec)
