"""Chooses the faster handlers that a hot block can have: fused sequences, and tuned accesses."""

from collections.abc import Iterator, Mapping
from itertools import groupby

from rocjitsu.engine.accesses.patterns import Pattern
from rocjitsu.engine.accesses.runs import FEW_RUNS
from rocjitsu.engine.handlers.fused import FusedOp, fused_handler
from rocjitsu.engine.handlers.tuned import tuned_handler
from rocjitsu.engine.jit.decoding import DecodedOp
from rocjitsu.engine.jit.threaded_code import ThreadedBlock
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.engine.native.library import Routine
from rocjitsu.isa.properties import traits_of
from rocjitsu.isa.traits import Space, Trait
from rocjitsu.isa.units import SCALAR_ALU, VECTOR_ALU

_LONGEST_SEQUENCE = 256
_MAX_DWORDS = 128  # that a fused access moves
_ARITHMETIC = VECTOR_ALU | SCALAR_ALU
_ROUNDING_BITS = 0xF  # of MODE

Plan = dict[Routine, list[int]]  # for each faster handler, the slots that would get it


def plan(block: ThreadedBlock, patterns: Mapping[int, Pattern], often_divergent: bool) -> Plan:
    """`patterns` has the dominant stride patterns of the block's accesses, by slot."""
    handlers: Plan = {}
    for slot, handler in _replacements(block, patterns, often_divergent):
        handlers.setdefault(handler, []).append(slot)
    return handlers


def _replacements(
    block: ThreadedBlock, patterns: Mapping[int, Pattern], often_divergent: bool
) -> Iterator[tuple[int, Routine]]:
    located = [(slot, _with_pattern(op, patterns.get(slot))) for _, slot, op in block.walk() if op.header]
    for is_fusable, members in groupby(located, key=lambda member: _is_fusable(member[1], often_divergent)):
        stretch, longest = list(members), _LONGEST_SEQUENCE if is_fusable else 1
        for first in range(0, len(stretch), longest):
            sequence = stretch[first : first + longest]
            slot, form = sequence[0][0], sequence[0][1].form
            if len(sequence) > 1:
                ops = tuple(FusedOp(op.form, op.field_values) for _, op in sequence if op.form)
                loops = block.loops and len(sequence) == len(located)
                yield slot, fused_handler(ops, loops, often_divergent)
            elif form and form.pattern:
                yield slot, tuned_handler(form)


def _with_pattern(op: DecodedOp, pattern: Pattern | None) -> DecodedOp:
    return op._replace(form=op.form._replace(pattern=pattern)) if pattern and op.form else op


def _is_fusable(op: DecodedOp, often_divergent: bool) -> bool:
    """A long handler gains little from fusing, compiles slowly, and is best shared in the host's caches."""
    if op.form is None or op.instruction is None:
        return False
    if op.form.space:
        return not often_divergent and _is_short_lds_access(op.form)
    rounds_as_llvm_assumes = not (op.form.config.mode & _ROUNDING_BITS)
    is_arithmetic = op.instruction.encoding in _ARITHMETIC and not traits_of(op.form.name).has(Trait.MATRIX)
    return is_arithmetic and rounds_as_llvm_assumes


def _is_short_lds_access(form: OpForm) -> bool:
    """A global access is never fused: a wave may yield there, and would resume in the middle."""
    if form.space is not Space.LDS or form.pattern is None:
        return False
    widest = max(operand.dwords for _, operand in form.operands)
    distinct = form.config.lanes >> len(form.pattern.ignored)
    return len(form.pattern.leaders(form.config.lanes)) <= FEW_RUNS and widest * distinct <= _MAX_DWORDS
