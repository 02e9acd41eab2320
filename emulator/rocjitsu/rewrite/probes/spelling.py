"""The few instructions that probes are made of, as each target spells them."""

from rocjitsu.isa.features import Generation, Target
from rocjitsu.isa.instruction import Instruction, Operand, Register
from rocjitsu.rewrite.pieces import constant, control, make, sgpr, vgpr

_DEVICE_SCOPE = 2
_GFX12_COUNTERS = ("loadcnt_dscnt", "storecnt", "kmcnt", "expcnt", "samplecnt", "bvhcnt")


def scalar_move(to: Operand, source: Operand) -> Instruction:
    return make(f"s_mov_b{32 * to.dwords}", "SOP1", dst=to, src0=source)


def vector_move(to: int, source: Operand) -> Instruction:
    return make("v_mov_b32", "VOP1", dst=vgpr(to), src0=source)


def exec_mask(lanes: int) -> Operand:
    return sgpr(Register.EXEC, lanes // 32)


def set_exec(lanes: int, value: int) -> Instruction:
    return scalar_move(exec_mask(lanes), constant(value, lanes // 32))


def set_scc_if_nonzero(source: Operand) -> Instruction:
    return make("s_cmp_lg_u32", "SOPC", src0=source, src1=constant(0))


def atomic_add(target: Target, base: int, offset: int, amount: int) -> Instruction:
    """Of 64 bits, for the whole GPU."""
    name = "global_atomic_add_x2" if target.generation is Generation.GFX9 else "global_atomic_add_u64"
    scope = _DEVICE_SCOPE * (target.generation is Generation.GFX12)
    return make(name, "GLOBAL", addr=vgpr(offset), data=vgpr(amount, 2), base=sgpr(base, 2), scope=scope)


def scratch_access(
    target: Target, register: int, base: int | None, offset: int, *, load: bool
) -> Instruction:
    size = "dword" if target.generation is Generation.GFX9 else "b32"
    operands = {"dst" if load else "data": vgpr(register)} | ({} if base is None else {"base": sgpr(base)})
    return make(f"scratch_{'load' if load else 'store'}_{size}", "SCRATCH", **operands, offset=offset)


def await_alu(target: Target) -> list[Instruction]:
    """On RDNA, wait for every result of an ALU and every read of a register by a memory instruction."""
    names = {Generation.GFX11: "s_waitcnt_depctr", Generation.GFX12: "s_wait_alu"}
    return [control(names[target.generation])] if target.generation in names else []


def settle(target: Target) -> list[Instruction]:
    """After this, any instruction may use the registers of earlier ones, but of loads and MFMAs."""
    return await_alu(target) or [control("s_nop", 4)]


def drain(target: Target) -> list[Instruction]:
    """After this, nothing is under way."""
    if target.generation is Generation.GFX9:  # the longest matrix instruction takes 20 wait states
        return [control("s_waitcnt"), control("s_nop", 15), control("s_nop", 4)]
    if target.generation is Generation.GFX11:
        stores = make("s_waitcnt_vscnt", "SOPK", src0=sgpr(Register.NULL), **control("s_nop").operands)
        return [control("s_waitcnt"), stores, *await_alu(target)]
    return [*(control(f"s_wait_{counter}") for counter in _GFX12_COUNTERS), *await_alu(target)]
