"""The faster handlers that a hot block can have: fused runs of instructions, and tuned accesses."""

import struct
from collections.abc import Iterator, Mapping
from itertools import groupby

from rocjitsu.engine.forms import VECTOR_ALU, Form
from rocjitsu.engine.handlers.fused import Part, fused
from rocjitsu.engine.handlers.runs import FEW_RUNS
from rocjitsu.engine.handlers.tuned import tuned
from rocjitsu.engine.native.library import Routine
from rocjitsu.engine.patterns import Pattern
from rocjitsu.engine.steps import Step
from rocjitsu.engine.translation import Block
from rocjitsu.isa.matrix.catalog import MATRIX_NAMES
from rocjitsu.isa.semantics.wave import Space

_LONGEST_RUN = 256
_MOST_DWORDS = 128  # that a fused access moves
_ARITHMETIC = VECTOR_ALU | {"SOP1", "SOP2", "SOPK", "SOPC", "SOPP"}
_ROUNDING_BITS = 0xF

Plan = dict[Routine, list[int]]  # the records whose handler each would replace


def plan(block: Block, patterns: Mapping[int, Pattern], often_divergent: bool) -> Plan:
    """`patterns` are those of the block's accesses, by record."""
    handlers: Plan = {}
    for record, handler in _replacements(block, patterns, often_divergent):
        handlers.setdefault(handler, []).append(record)
    return handlers


def _replacements(
    block: Block, patterns: Mapping[int, Pattern], often_divergent: bool
) -> Iterator[tuple[int, Routine]]:
    located = [
        (record, _with(step, patterns.get(record))) for _, record, step in block.walk() if step.handler
    ]
    for is_fusable, members in groupby(located, key=lambda member: _is_fusable(member[1], often_divergent)):
        stretch, longest = list(members), _LONGEST_RUN if is_fusable else 1
        for first in range(0, len(stretch), longest):
            run = stretch[first : first + longest]
            record, form = run[0][0], run[0][1].form
            if len(run) > 1:
                parts = tuple(Part(step.form, _fields(step)) for _, step in run if step.form)
                yield record, fused(parts, block.loops and len(run) == len(located), often_divergent)
            elif form and form.pattern:
                yield record, tuned(form)


def _with(step: Step, pattern: Pattern | None) -> Step:
    return step._replace(form=step.form._replace(pattern=pattern)) if pattern and step.form else step


def _is_fusable(step: Step, often_divergent: bool) -> bool:
    """What is long gains little from fusing, compiles slowly, and is best shared in the host's caches."""
    if step.form is None or step.instruction is None:
        return False
    if step.form.space:
        return not often_divergent and _is_short_access(step.form)
    rounds_as_llvm_assumes = not step.form.setting.mode & _ROUNDING_BITS
    is_arithmetic = step.instruction.encoding in _ARITHMETIC and step.form.name not in MATRIX_NAMES
    return is_arithmetic and rounds_as_llvm_assumes


def _is_short_access(form: Form) -> bool:
    """Not a global one: a wave may yield there, and would go on in the middle of the run."""
    if form.space is not Space.LDS or form.pattern is None:
        return False
    widest = max(operand.dwords for _, operand in form.operands)
    distinct = form.setting.lanes >> len(form.pattern.ignored)
    return len(form.pattern.leaders(form.setting.lanes)) <= FEW_RUNS and widest * distinct <= _MOST_DWORDS


def _fields(step: Step) -> tuple[int, ...]:
    return struct.unpack(f"<{len(step.fields) // 4}I", step.fields)
