"""Derives from an instruction's definition which masks of lanes its results lie within."""

import operator
from functools import lru_cache, reduce
from itertools import chain, combinations

from rocjitsu.code.blocks import decoded
from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.jit.traceable import only_computes
from rocjitsu.engine.machine import forms
from rocjitsu.engine.traces.compiler import write_step
from rocjitsu.engine.traces.transaction import Transaction
from rocjitsu.engine.traces.tree import Step
from rocjitsu.ir.bit_logic import is_subset
from rocjitsu.ir.function import IrFunction
from rocjitsu.ir.values import UNSIGNED
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind, Register
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.mode import USUAL_MODE
from rocjitsu.isa.semantics.wave import Unsupported


@lru_cache(maxsize=4096)
def covering_masks(target: Target, lanes: int, code: bytes, result: int) -> tuple[int, ...] | None:
    """Scalar registers whose masks before an instruction together hold every lane of `result` after it.

    They are as few as will do, and EXEC if that alone does. None means that nothing is known.
    """
    instruction = decoded(target, lanes, code)[0]
    if instruction.name not in DEFINITIONS or not only_computes(instruction.name, instruction.encoding):
        return None
    config = forms.WaveConfig(target, lanes, USUAL_MODE, fast_paths=False)
    form, fields = forms.split(instruction, DEFINITIONS[instruction.name], config)
    named = (operand.value for operand in instruction.operands.values() if operand.kind is Kind.SGPR)
    sources, kind = list(dict.fromkeys([Register.EXEC, *named])), UNSIGNED[lanes]
    with IrFunction(vector_bits=512).writing():
        transaction = Transaction(HandlerFrame.parameters(), lanes, miss=lambda slot, step: None)
        registers = transaction.registers
        before = {source: registers.scalar(source, kind) for source in sources}
        for source, mask in before.items():
            registers.set_scalar(source, mask)
        try:
            write_step(Step(form, tuple(fields), 0), transaction.frame, transaction)
        except Unsupported:
            return None
        after = registers.scalar(result, kind)
        for chosen in chain.from_iterable(combinations(sources, count) for count in range(len(sources) + 1)):
            if is_subset(after, reduce(operator.or_, map(before.__getitem__, chosen), kind(0))):
                return chosen
    return None
