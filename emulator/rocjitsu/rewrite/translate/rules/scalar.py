"""Scalar arithmetic, barriers, messages and hardware registers."""

from rocjitsu.isa.branches import signed
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Special
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.emitter import MODE, Emitter
from rocjitsu.rewrite.translate.operands import dwords_of, part
from rocjitsu.rewrite.translate.rule_set import RuleSet, spelled

rules = RuleSet()

_WORKGROUP_BARRIER = -1
_MESSAGE_INTERRUPT, _MESSAGE_REAL_TIME = 1, 131
_MEMORY_BASES, _CHIPLET, _CYCLES_LOW, _CYCLES_HIGH = 15, 20, 29, 30
_WHOLE_REGISTER = 31 << 11
_SHARED_MODE_BITS = 0xFF | 1 << 23  # rounding, denormals and FP16_OVFL


# The target interlocks where GFX9 needs idle cycles, and has no cache of scalar stores or debugger flags.
@rules.add("s_nop", "v_nop", "v_clrexcp", "s_dcache_wb", "s_dcache_wb_vol")
@rules.add(*spelled("s_cbranch_cdbg{}", "sys user sys_or_user sys_and_user"))
def drop(out: Emitter, instruction: Instruction) -> None:
    pass


def compare_with_immediate(out: Emitter, instruction: Instruction, name: str, is_signed: bool) -> None:
    immediate = instruction.operands["imm"].value
    out.emit(name, instruction.operands["src0"], signed(immediate, 16) if is_signed else immediate)


for _relation in ("eq", "lg", "gt", "ge", "lt", "le"):
    for _kind, _is_signed in (("i32", True), ("u32", False)):
        _test = f"{_relation}_{_kind}"
        rules.add(f"s_cmpk_{_test}", name=f"s_cmp_{_test}", is_signed=_is_signed)(compare_with_immediate)


@rules.add("s_ff0_i32_b32", bits=32)
@rules.add("s_ff0_i32_b64", bits=64)
def find_lowest_zero(out: Emitter, instruction: Instruction, bits: int) -> None:
    inverted = out.scalar(bits // 32)
    with out.keeping_scc():
        out.emit(f"s_not_b{bits}", inverted, instruction.operands["src0"])
    out.emit(f"s_ctz_i32_b{bits}", instruction.operands["dst"], inverted)


@rules.add("s_waitcnt")
def wait(out: Emitter, instruction: Instruction) -> None:
    """Keep the order in memory that the wait gave. The waits that registers need are added later."""
    counts = instruction.operands["imm"].value
    vector_memory, others = counts & 15 | counts >> 14 << 4, counts >> 8 & 15
    if vector_memory == 0:
        out.emit("s_wait_loadcnt", 0)
        out.emit("s_wait_storecnt", 0)
    if others < 15:
        out.emit("s_wait_dscnt", others)
    if others == 0:
        out.emit("s_wait_kmcnt", 0)


@rules.add("s_barrier")
def barrier(out: Emitter, instruction: Instruction) -> None:
    """Wait for memory first, since CDNA shows a workgroup its own accesses in order with no wait."""
    out.emit("s_wait_loadcnt", 0)
    out.emit("s_wait_storecnt", 0)
    out.emit("s_barrier_signal", _WORKGROUP_BARRIER)
    out.emit("s_barrier_wait", _WORKGROUP_BARRIER)


@rules.add("s_sendmsg")
def send_message(out: Emitter, instruction: Instruction) -> None:
    if (message := instruction.operands["imm"].value) != _MESSAGE_INTERRUPT:
        raise Untranslatable(f"sends message {message}, which has no equivalent")
    out.reencode(instruction)


@rules.add("s_memrealtime")
def read_real_time(out: Emitter, instruction: Instruction) -> None:
    out.emit("s_sendmsg_rtn_b64", instruction.operands["dst"], _MESSAGE_REAL_TIME)


@rules.add("s_memtime")
def read_cycles(out: Emitter, instruction: Instruction) -> None:
    """Read the counter in halves. If the high one changes meanwhile, the low one has just wrapped to zero."""
    earlier, (low, high) = out.scalar(), dwords_of(instruction.operands["dst"])
    for into, register in ((earlier, _CYCLES_HIGH), (low, _CYCLES_LOW), (high, _CYCLES_HIGH)):
        out.emit("s_getreg_b32", into, register | _WHOLE_REGISTER)
    with out.keeping_scc():
        out.emit("s_cmp_eq_u32", earlier, high)
        out.emit("s_cselect_b32", low, low, 0)


def _hardware_field(instruction: Instruction) -> tuple[int, int, int]:
    field = instruction.operands["imm"].value
    return field & 63, field >> 6 & 31, (field >> 11 & 31) + 1


@rules.add("s_setreg_b32", "s_setreg_imm32_b32")
def access_mode(out: Emitter, instruction: Instruction) -> None:
    register, lowest, width = _hardware_field(instruction)
    if register != MODE:
        raise Untranslatable(f"uses hardware register {register}, which has no equivalent")
    if (1 << width) - 1 << lowest & ~_SHARED_MODE_BITS:
        raise Untranslatable(f"uses bits of MODE that {out.target.name} lacks")
    out.reencode(instruction)


@rules.add("s_getreg_b32")
def get_hardware_register(out: Emitter, instruction: Instruction) -> None:
    destination, (register, lowest, width) = instruction.operands["dst"], _hardware_field(instruction)
    if register == _CHIPLET:
        out.emit("s_mov_b32", destination, 0)
    elif register == _MEMORY_BASES:
        base = out.scalar(2)
        out.emit("s_mov_b64", base, Operand(Kind.SPECIAL, Special.PRIVATE_BASE, 2))
        out.emit("s_mov_b32", destination, part(base, 1))
        out.emit("s_mov_b64", base, Operand(Kind.SPECIAL, Special.SHARED_BASE, 2))
        out.emit("s_pack_hh_b32_b16", destination, destination, part(base, 1))
        with out.keeping_scc():
            out.emit("s_bfe_u32", destination, destination, width << 16 | lowest)
    else:
        access_mode(out, instruction)
