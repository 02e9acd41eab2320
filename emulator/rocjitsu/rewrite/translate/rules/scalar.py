"""Scalar arithmetic, barriers, messages and hardware registers."""

from rocjitsu.isa.field_values import WORKGROUP_BARRIER, Message, signed
from rocjitsu.isa.hwreg import Hwreg, HwregField
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Special
from rocjitsu.isa.waits import WaitEvent, counter_of, wait_counts
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import dwords_of, part
from rocjitsu.rewrite.translate.rule_set import RuleSet, spelled

rules = RuleSet()

_SHARED_MODE_BITS = 0xFF | (1 << 23)  # rounding, denormals and FP16_OVFL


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
    counts = wait_counts(out.source, instruction)
    if counts["vmcnt"] == 0:
        out.emit("s_wait_loadcnt", 0)
        out.emit("s_wait_storecnt", 0)
    if counts["lgkmcnt"] < counter_of(out.source)[WaitEvent.LDS].limit:
        out.emit("s_wait_dscnt", counts["lgkmcnt"])
    if counts["lgkmcnt"] == 0:
        out.emit("s_wait_kmcnt", 0)


@rules.add("s_barrier")
def barrier(out: Emitter, instruction: Instruction) -> None:
    """Wait for memory first, since CDNA shows a workgroup its own accesses in order with no wait."""
    out.emit("s_wait_loadcnt", 0)
    out.emit("s_wait_storecnt", 0)
    out.emit("s_barrier_signal", WORKGROUP_BARRIER)
    out.emit("s_barrier_wait", WORKGROUP_BARRIER)


@rules.add("s_sendmsg")
def send_message(out: Emitter, instruction: Instruction) -> None:
    if (message := instruction.operands["imm"].value) != Message.INTERRUPT:
        raise Untranslatable(f"sends message {message}, which has no equivalent")
    out.reencode(instruction)


@rules.add("s_memrealtime")
def read_real_time(out: Emitter, instruction: Instruction) -> None:
    out.emit("s_sendmsg_rtn_b64", instruction.operands["dst"], Message.GET_REALTIME)


@rules.add("s_memtime")
def read_cycles(out: Emitter, instruction: Instruction) -> None:
    """Read the counter in halves. If the high one changes meanwhile, the low one has just wrapped to zero."""
    earlier, (low, high) = out.scalar(), dwords_of(instruction.operands["dst"])
    out.emit("s_getreg_b32", earlier, HwregField(Hwreg.SHADER_CYCLES_HI).immediate)
    out.emit("s_getreg_b32", low, HwregField(Hwreg.SHADER_CYCLES_LO).immediate)
    out.emit("s_getreg_b32", high, HwregField(Hwreg.SHADER_CYCLES_HI).immediate)
    with out.keeping_scc():
        out.emit("s_cmp_eq_u32", earlier, high)
        out.emit("s_cselect_b32", low, low, 0)


@rules.add("s_setreg_b32", "s_setreg_imm32_b32")
def access_mode(out: Emitter, instruction: Instruction) -> None:
    """Re-encode an access to the bits of MODE that both targets have."""
    field = HwregField.decode(instruction.operands["imm"].value)
    if field.register != Hwreg.MODE:
        raise Untranslatable(f"uses hardware register {field.register}, which has no equivalent")
    if field.mask & ~_SHARED_MODE_BITS:
        raise Untranslatable(f"uses bits of MODE that {out.target.name} lacks")
    out.reencode(instruction)


@rules.add("s_getreg_b32")
def get_hardware_register(out: Emitter, instruction: Instruction) -> None:
    """The target has one chiplet, and gives its apertures as operands instead of in SH_MEM_BASES."""
    destination, field = instruction.operands["dst"], HwregField.decode(instruction.operands["imm"].value)
    if field.register == Hwreg.XCC_ID:
        out.emit("s_mov_b32", destination, 0)
    elif field.register == Hwreg.SH_MEM_BASES:
        base = out.scalar(2)
        out.emit("s_mov_b64", base, Operand(Kind.SPECIAL, Special.PRIVATE_BASE, 2))
        out.emit("s_mov_b32", destination, part(base, 1))
        out.emit("s_mov_b64", base, Operand(Kind.SPECIAL, Special.SHARED_BASE, 2))
        out.emit("s_pack_hh_b32_b16", destination, destination, part(base, 1))
        with out.keeping_scc():
            out.emit("s_bfe_u32", destination, destination, (field.width << 16) | field.lowest)
    else:
        access_mode(out, instruction)
