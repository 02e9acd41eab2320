"""CDNA's branches with a stack: lanes that part ways run one side after the other, the fewer first.

Each entry takes four scalar registers from s0 on: the lanes that wait, and where they go on.

See the CDNA4 manual, section 4.6 (Arbitrary Divergent Control Flow).
"""

from functools import partial

from rocjitsu.ir.control import when
from rocjitsu.ir.values import I16, U32, U64, Mask, where
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics.definitions import Continuation, effect
from rocjitsu.isa.semantics.wave import Wave
from rocjitsu.isa.traits import Trait, Traits, Transfer

_DEPTH_BIT, _MAX_ENTRIES = 29, 8  # the top of MODE holds the stack's depth
_USES_STACK = Trait.WRITES_EXEC | Trait.HIDDEN_REGISTERS | Trait.SETS_MODE | Trait.SIDE_EFFECT
_stack_branch = partial(effect, flow=Continuation.ELSEWHERE, follows_mode=True)


@_stack_branch(
    "s_cbranch_i_fork",
    "s_cbranch_g_fork",
    traits=Traits(_USES_STACK | Trait.READS_EXEC, transfer=Transfer.OBSCURE),
)
def fork(wave: Wave) -> None:
    mask, active, onward = wave.read("src0", U64), wave.exec.view(U64), wave.next_pc()
    if "imm" in wave.operands:
        target = onward + wave.read("imm", U32).to(I16).to(U64) * 4
    else:
        target = wave.read("src1", U64)
    taking, staying = active & mask, active & ~mask
    with when(taking.is_zero() | staying.is_zero()):
        wave.jump(where(staying.is_zero(), target, onward))
    jumps, entry = taking.count_ones() <= staying.count_ones(), 4 * (wave.mode >> _DEPTH_BIT)
    wave.set(entry, where(jumps, staying, taking))
    wave.set(entry + 2, where(jumps, onward, target))
    wave.set(Register.EXEC, where(jumps, taking, staying))
    wave.jump(where(jumps, target, onward), wave.get_mode() + (1 << _DEPTH_BIT))


@_stack_branch("s_cbranch_join", traits=Traits(_USES_STACK, transfer=Transfer.OBSCURE))
def join(wave: Wave) -> None:
    """Run the lanes on top of the stack, unless its depth is back at the source: that before the fork."""
    depth = wave.mode >> _DEPTH_BIT
    with when(wave.read("src0", U32) == depth):
        wave.branch(Mask(False))
    entry = 4 * ((depth - 1) % _MAX_ENTRIES)
    wave.set(Register.EXEC, wave.get(entry, U64))
    wave.jump(wave.get(entry + 2, U64), wave.get_mode() - (1 << _DEPTH_BIT))
