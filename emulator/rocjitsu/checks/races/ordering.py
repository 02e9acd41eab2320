"""How the atomics and fences of the source language look in each target's machine code."""

from itertools import product

from rocjitsu.checks.races.history import Kind
from rocjitsu.checks.traffic import Traffic
from rocjitsu.isa.features import CachePolicy, Target
from rocjitsu.isa.instruction import Instruction
from rocjitsu.isa.traits import Direction

# Whether a wave arrives at its workgroup's barrier, and whether it waits there.
BARRIERS = {
    "s_barrier": (True, True),
    "s_barrier_signal": (True, False),
    "s_barrier_signal_isfirst": (True, False),
    "s_barrier_wait": (False, True),
}

_READS = {Kind.READ, Kind.ATOMIC_READ}
_PLAIN = {Kind.READ, Kind.WRITE}
_WRITE_BACKS = {"buffer_wbl2", "global_wb", "global_wbinv"}
_STORE_COUNTS = {"s_waitcnt_vscnt": 0x3F, "s_wait_storecnt": 0x3F, "s_wait_storecnt_dscnt": 0x3F00}
_GFX9_VMCNT = 0xC00F


def marks_atomic_stores(target: Target) -> bool:
    """Elsewhere every store goes through to memory, so an atomic one needs no bit of its own."""
    return target.cache_policy is not CachePolicy.GLC_SLC


def kind_of(target: Target, instruction: Instruction, traffic: Traffic) -> Kind:
    """A volatile access has the bits of an atomic one, and counts as one."""
    if traffic.direction is Direction.UPDATE:
        return Kind.ATOMIC_EXCHANGE if traffic.is_exchange else Kind.ATOMIC_UPDATE
    modifiers = instruction.modifiers
    if marks_atomic_stores(target):
        is_coherent = any(bit in modifiers for bit in ("sc0", "sc1", "scope", "glc"))
    else:  # with slc, glc only says not to keep it in the cache
        is_coherent = "glc" in modifiers and "slc" not in modifiers
    if traffic.direction is Direction.READ:
        return Kind.ATOMIC_READ if is_coherent else Kind.READ
    return Kind.ATOMIC_WRITE if is_coherent else Kind.WRITE


def may_signal(target: Target, kind: Kind, traffic: Traffic) -> bool:
    if kind is Kind.WRITE:
        return not marks_atomic_stores(target) and traffic.encoding != "DS"
    return kind not in _READS


def observes(instruction: Instruction, kind: Kind) -> bool:
    return kind not in _PLAIN and "dst" in instruction.operands


def is_release_fence(target: Target, instruction: Instruction) -> bool:
    """Whether it makes the wave's earlier stores visible to other workgroups."""
    if instruction.name in _WRITE_BACKS:
        return True
    if not (marks_atomic_stores(target) or target.has_vscnt) and instruction.name == "s_waitcnt":
        return not instruction.operands["imm"].value & _GFX9_VMCNT
    count = _STORE_COUNTS.get(instruction.name)
    return count is not None and not instruction.operands["imm"].value & count


def conflicts(target: Target) -> int:
    """A bit for each pair of kinds that need something to order them."""
    may_be_atomic = [{Kind.WRITE, Kind.ATOMIC_READ}, {Kind.WRITE, Kind.ATOMIC_EXCHANGE}]
    excused = [] if marks_atomic_stores(target) else may_be_atomic
    return sum(
        1 << first * len(Kind) + second
        for first, second in product(Kind, Kind)
        if {first, second} - _READS and {first, second} & _PLAIN and {first, second} not in excused
    )
