"""How the atomics and fences of the source language look in each target's machine code."""

from itertools import product

from rocjitsu.checks.races.state import READS, AccessKind
from rocjitsu.isa.features import CachePolicy, Target
from rocjitsu.isa.instruction import Instruction
from rocjitsu.isa.properties import traits_of
from rocjitsu.isa.traits import AtomicKind, Direction, MemoryAccess, Space, Trait
from rocjitsu.isa.waits import WaitEvent, counter_of, wait_counts

_PLAIN = {AccessKind.READ, AccessKind.WRITE}
_COHERENCE_MODIFIERS = {
    CachePolicy.GLC_SLC: {"glc"},
    CachePolicy.SC0_SC1: {"sc0", "sc1", "glc"},  # Scalar accesses still have glc.
    CachePolicy.SCOPE: {"scope"},
}


def marks_atomic_stores(target: Target) -> bool:
    """Whether an atomic store differs from a plain one. It need not where all stores write through."""
    return target.cache_policy is not CachePolicy.GLC_SLC


def kind_of(target: Target, instruction: Instruction, access: MemoryAccess) -> AccessKind:
    """The kind of an instruction's access. A volatile one has the bits of an atomic, and counts as one."""
    if access.direction is Direction.UPDATE:
        is_exchange = access.atomic in (AtomicKind.SWAP, AtomicKind.COMPARE_SWAP)
        return AccessKind.ATOMIC_EXCHANGE if is_exchange else AccessKind.ATOMIC_UPDATE
    # With slc, glc only says not to keep the data in the cache.
    is_nontemporal = target.cache_policy is CachePolicy.GLC_SLC and "slc" in instruction.modifiers
    is_coherent = not _COHERENCE_MODIFIERS[target.cache_policy].isdisjoint(instruction.modifiers)
    is_atomic = is_coherent and not is_nontemporal
    if access.direction is Direction.READ:
        return AccessKind.ATOMIC_READ if is_atomic else AccessKind.READ
    return AccessKind.ATOMIC_WRITE if is_atomic else AccessKind.WRITE


def may_release(target: Target, kind: AccessKind, space: Space) -> bool:
    """Whether an access may be an atomic write, by which a wave tells others how far it is."""
    if kind is AccessKind.WRITE:
        return not marks_atomic_stores(target) and space is not Space.LDS
    return kind not in READS


def may_acquire(instruction: Instruction, kind: AccessKind) -> bool:
    """Whether an access is an atomic that gives the wave what it read."""
    return kind not in _PLAIN and "dst" in instruction.operands


def is_release_fence(target: Target, instruction: Instruction) -> bool:
    """Whether an instruction makes the wave's earlier stores visible to other workgroups."""
    if traits_of(instruction.name).has(Trait.WRITES_BACK):
        return True
    if target.cache_policy is CachePolicy.SC0_SC1:  # There a wait alone leaves the data in the L2 cache.
        return False
    stores = counter_of(target)[WaitEvent.STORE if target.has_vscnt else WaitEvent.LOAD]
    return wait_counts(target, instruction).get(stores.name) == 0


def conflicts(target: Target) -> int:
    """The pairs of kinds that race unless they are ordered: bit `earlier * len(AccessKind) + later`."""

    def is_conflict(pair: set[AccessKind]) -> bool:
        if pair <= READS or pair.isdisjoint(_PLAIN):
            return False
        # An unmarked store beside an atomic load or exchange is most likely an atomic store.
        others = pair - {AccessKind.WRITE}
        may_be_atomic = others in ({AccessKind.ATOMIC_READ}, {AccessKind.ATOMIC_EXCHANGE})
        return marks_atomic_stores(target) or not may_be_atomic

    pairs = product(AccessKind, repeat=2)
    return sum(1 << bit for bit, pair in enumerate(pairs) if is_conflict(set(pair)))
