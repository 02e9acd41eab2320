"""Loads, stores and atomics by address, and their cache policies and ordering."""

from rocjitsu.isa.field_values import Scope
from rocjitsu.isa.instruction import Instruction, Operand
from rocjitsu.isa.properties import accesses_of, traits_of
from rocjitsu.isa.semantics.atomics import MEMORY_ATOMICS
from rocjitsu.isa.traits import Direction
from rocjitsu.isa.units import FLAT_FAMILY
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import M0, constant, dwords_of, with_operands, without
from rocjitsu.rewrite.translate.rule_set import RuleSet, spelled
from rocjitsu.rewrite.translate.rules.shuffles import lane_number

rules = RuleSet()

_RETURNS, _ATOMIC_NONTEMPORAL, _NONTEMPORAL = 1, 2, 1  # its temporal hints
_SPACES = "flat global scratch buffer"


def _is_atomic(instruction: Instruction) -> bool:
    return any(each.direction is Direction.UPDATE for each in traits_of(instruction.name).accesses)


def _scope(out: Emitter, instruction: Instruction) -> int:
    sc0, sc1 = (instruction.modifiers.get(bit, 0) for bit in ("sc0", "sc1"))
    if _is_atomic(instruction):  # their sc0 asks for the old value
        return Scope.SYSTEM if sc1 else Scope.DEVICE
    if sc1:
        return Scope.SYSTEM if sc0 else Scope.DEVICE
    return (
        Scope.SHADER_ENGINE
        if out.setting.wgp_mode and instruction.encoding != "SCRATCH"
        else Scope.COMPUTE_UNIT
    )


@rules.add_for_encodings(*FLAT_FAMILY)
def access(out: Emitter, instruction: Instruction) -> None:
    """Re-encode a vector memory instruction with the target's cache policy."""
    operands, modifiers = instruction.operands, instruction.modifiers
    if _is_atomic(instruction):  # both hints at once would mean another at system scope
        hint = _RETURNS if "dst" in operands else _ATOMIC_NONTEMPORAL if modifiers.get("nt") else 0
    else:
        hint = _NONTEMPORAL if modifiers.get("nt") else 0
    # A write that may release needs no wait on CDNA for accesses that the same cache keeps in order.
    if _is_atomic(instruction) or ("data" in operands and modifiers.keys() & {"sc0", "sc1"}):
        for counter in ("load", "store", "km"):
            out.emit(f"s_wait_{counter}cnt", 0)
    kept = without(instruction, "sc0", "sc1", "nt").modifiers
    policy = {"th": hint, "scope": _scope(out, instruction)}
    out.put(out.equivalent(instruction.name), operands, {**kept, **policy})


@rules.add("buffer_wbl2", name="global_wb")
@rules.add("buffer_inv", name="global_inv")
def control_cache(out: Emitter, instruction: Instruction, name: str) -> None:
    out.emit("s_wait_storecnt", 0)
    out.emit(name, scope=_scope(out, instruction))


def load_half(out: Emitter, instruction: Instruction, whole: str, signed: bool, high: bool) -> None:
    """CDNA clears the other half of the register, where RDNA would keep it."""
    out.translate(instruction._replace(name=whole))
    destination = instruction.operands["dst"]
    if high:
        out.emit("v_lshlrev_b32", destination, 16, destination)
    elif signed:
        out.emit("v_and_b32", destination, 0xFFFF, destination)


for _half, _high in (("d16", False), ("d16_hi", True)):
    for _space in _SPACES.split():
        for _size, _whole in {"ubyte": "ubyte", "sbyte": "sbyte", "short": "ushort"}.items():
            _load = {"whole": f"{_space}_load_{_whole}", "signed": _size == "sbyte", "high": _high}
            rules.add(f"{_space}_load_{_size}_{_half}", **_load)(load_half)
    for _size in ("u8", "i8", "u16"):
        rules.add(f"ds_read_{_size}_{_half}", whole=f"ds_read_{_size}", signed=_size == "i8", high=_high)(
            load_half
        )


def load_to_lds(out: Emitter, instruction: Instruction, load: str) -> None:
    """Load to VGPRs, and store those. The store is awaited at once, since no later wait would cover it."""
    _, in_lds = accesses_of(instruction)
    dwords = in_lds.size // 4
    data = out.vector(dwords)
    out.translate(with_operands(without(instruction, "lds"), dst=data)._replace(name=load))
    address = lane_number(out)
    start = out.compute("v_bfe_u32", M0, 0, 18)
    out.emit("v_lshl_add_u32", address, address, 2 if dwords == 1 else 4, start)
    if offset := instruction.modifiers.get("offset", 0):
        out.emit("v_add_nc_u32", address, offset, address)
    out.emit(f"ds_store_b{32 * dwords}", address, data)
    out.emit("s_wait_dscnt", 0)


for _space in ("global", "scratch"):
    for _size in ("ubyte", "sbyte", "ushort", "sshort", "dword", "dwordx3", "dwordx4"):
        rules.add(f"{_space}_load_lds_{_size}", load=f"{_space}_load_{_size}")(load_to_lds)


@rules.add("ds_read_addtid_b32", name="ds_load_b32")
@rules.add("ds_write_addtid_b32", name="ds_store_b32")
def by_lane(out: Emitter, instruction: Instruction, name: str) -> None:
    """Compute each lane's address, which the target's own instruction would wrap at 64 KiB."""
    address = lane_number(out)
    out.emit("v_lshl_add_u32", address, address, 2, out.compute("v_bfe_u32", M0, 0, 16))
    out.put(name, {**instruction.operands, "addr": address}, instruction.modifiers)


@rules.add_for_encodings("SMEM")
def load_scalars(out: Emitter, instruction: Instruction) -> None:
    modifiers = {"offset": instruction.modifiers.get("offset", 0)}
    if instruction.modifiers.get("glc") and "dst" in instruction.operands:
        modifiers["scope"] = Scope.SYSTEM
    out.put(out.equivalent(instruction.name), instruction.operands, modifiers)


def write_from_scalars(out: Emitter, instruction: Instruction, name: str) -> None:
    """The target cannot write memory from scalar registers, so one lane does."""
    operands = instruction.operands
    with out.in_lanes(1):
        offset: Operand = out.compute("v_and_b32", ~3, operands.get("soffset", constant(0)))
        by_lane = {"addr": offset, "data": out.copy(operands["data"]), "base": operands["base"]}
        if "dst" in operands:
            by_lane["dst"] = out.vector(operands["dst"].dwords)
        modifiers = {"offset": instruction.modifiers.get("offset", 0) & ~3, "sc0": 1, "sc1": 1}
        access(out, Instruction(name, "GLOBAL", 0, by_lane, modifiers))
        if "dst" in operands:
            for into, old in zip(dwords_of(operands["dst"]), dwords_of(by_lane["dst"]), strict=True):
                out.emit("v_readfirstlane_b32", into, old)
    out.emit("s_wait_storecnt", 0)
    out.emit("s_dcache_inv")
    out.emit("s_wait_kmcnt", 0)


for _operation in (
    *spelled("store_{}", "dword dwordx2 dwordx4"),
    *(f"atomic_{each}" for each in MEMORY_ATOMICS),
):
    rules.add(f"s_{_operation}", name=f"global_{_operation}")(write_from_scalars)
