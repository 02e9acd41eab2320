"""GFX12's split barriers: that of the workgroup, and gfx1250's named ones, which any of its waves can share.

The barriers of the trap handler, of a cluster and those that a kernel did not ask for ignore everything.

See the CDNA5 manual, section 5.6 (Barriers).
"""

from rocjitsu.ir.control import when
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import U32, Mask, where
from rocjitsu.isa.field_values import TRAP_BARRIER, WORKGROUP_BARRIER, signed
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.semantics.definitions import Continuation, effect
from rocjitsu.isa.semantics.wave import NamedBarrier, Unsupported, Wave
from rocjitsu.isa.traits import Trait, Traits
from rocjitsu.isa.waits import WaitEvent

_ALLOCATED_TOGETHER = 4
_SIGNALS = Trait.SIGNALS_BARRIER | Trait.SIDE_EFFECT


def _require_named_barriers(wave: Wave) -> None:
    if not wave.target.named_barriers:
        raise Unsupported(f"of a named barrier on {wave.target.name}")


def _number_and_members(wave: Wave) -> tuple[U32, U32]:
    """A barrier's number and count of members. M0 holds both, and a constant only the number."""
    source = wave.read("src0", U32)
    if wave.operands["src0"].kind is Kind.SGPR:
        return source.field(0, 5), source.field(16, 7)
    return source, U32(0)


def _is_named(wave: Wave, number: U32) -> Mask:
    """Whether a number is that of a named barrier that the workgroup has."""
    return number - 1 < wave.named_barriers()


def _complete_if_full(barrier: NamedBarrier) -> None:
    with when((barrier.signals >= barrier.members) & (barrier.members != 0)):
        barrier.signals = 0
        barrier.completions += 1


@effect("s_barrier_signal", traits=_SIGNALS, tells_first=False)
@effect(
    "s_barrier_signal_isfirst",
    traits=Traits(_SIGNALS | Trait.WRITES_SCC, event=WaitEvent.BARRIER),
    tells_first=True,
)
def signal(wave: Wave, tells_first: bool) -> None:
    if wave.operands["src0"].kind is Kind.SGPR:
        _require_named_barriers(wave)
    number, members = _number_and_members(wave)
    first = Variable(Mask(False))
    with when(number == WORKGROUP_BARRIER):
        if tells_first:
            signals, _ = wave.barrier_counts()
            first.value = signals == 0
        wave.signal_barrier()
    if wave.target.named_barriers:
        with when(_is_named(wave, number)):
            barrier = wave.named_barrier(number)
            first.value = barrier.signals == 0
            barrier.members = where(members != 0, members, barrier.members)
            barrier.signals += 1
            _complete_if_full(barrier)
    if tells_first:
        wave.set_scc(first.value)


@effect(
    "s_barrier_wait",
    traits=Trait.AWAITS_BARRIER | Trait.SIDE_EFFECT,
    flow=Continuation.ELSEWHERE,
    fixed_immediate=True,
)
def wait(wave: Wave) -> None:
    """Wait at the workgroup's barrier. Any other number stands for the named one that the wave joined."""
    number = signed(wave.operands["imm"].value, 16)
    if number == WORKGROUP_BARRIER:
        wave.await_barrier()
        return
    _require_named_barriers(wave)
    membership = wave.membership()
    with when(_is_named(wave, U32(number)) & _is_named(wave, membership.barrier)):
        completions = wave.named_barrier(membership.barrier).completions
        with when(completions == membership.completions_seen):
            wave.try_again_later()
        membership.completions_seen = completions
    wave.branch(Mask(False))


@effect("s_barrier_init", traits=Trait.READS_M0 | Trait.SIDE_EFFECT)
def initialize(wave: Wave) -> None:
    _require_named_barriers(wave)
    number, members = _number_and_members(wave)
    with when(_is_named(wave, number)):
        barrier = wave.named_barrier(number)
        barrier.members, barrier.signals = where(members != 0, members, barrier.members), 0


@effect("s_barrier_join", traits=Trait.SIDE_EFFECT)
def join(wave: Wave) -> None:
    _require_named_barriers(wave)
    (number, _), membership = _number_and_members(wave), wave.membership()
    membership.barrier = 0
    with when(_is_named(wave, number)):
        membership.barrier, membership.completions_seen = number, wave.named_barrier(number).completions


@effect("s_barrier_leave", traits=Trait.WRITES_SCC | Trait.SIDE_EFFECT)
def leave(wave: Wave) -> None:
    """Leave the named barrier that the wave joined. SCC tells whether no member is left."""
    _require_named_barriers(wave)
    membership, was_last = wave.membership(), Variable(Mask(True))
    with when(_is_named(wave, membership.barrier)):
        barrier = wave.named_barrier(membership.barrier)
        barrier.members = barrier.members.max(1) - 1
        was_last.value = barrier.members == 0
        _complete_if_full(barrier)
    membership.barrier = 0
    wave.set_scc(was_last.value)


@effect("s_get_barrier_state", traits=Traits(Trait.SIDE_EFFECT, event=WaitEvent.SCALAR))
def get_state(wave: Wave) -> None:
    def describe(signals: U32, members: U32) -> U32:
        return ((wave.named_barriers() // _ALLOCATED_TOGETHER) << 24) | (signals << 16) | (members << 4) | 1

    (number, _), state = _number_and_members(wave), Variable(U32(0))
    signals, members = wave.barrier_counts()
    with when(number == WORKGROUP_BARRIER):
        state.value = describe(signals, members)
    with when(number == TRAP_BARRIER):
        state.value = describe(U32(0), members)
    with when(_is_named(wave, number)):
        barrier = wave.named_barrier(number)
        state.value = describe(barrier.signals, barrier.members)
    wave.write("dst", state.value)
