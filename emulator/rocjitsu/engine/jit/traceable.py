"""Which instructions a trace can hold."""

from functools import cache

from rocjitsu.engine.accesses.runs import FEW_RUNS
from rocjitsu.engine.jit.decoding import DecodedOp
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.isa.properties import accesses_of, traits_of
from rocjitsu.isa.semantics.mode import GPR_INDEXING
from rocjitsu.isa.traits import Space, Trait, Transfer
from rocjitsu.isa.units import SCALAR_ALU, VECTOR_ALU

_ROUNDING_BITS = 0xF  # of MODE; LLVM assumes that arithmetic rounds to nearest
_NEEDS_OWN_HANDLER = (
    Trait.SIDE_EFFECT  # which could not be undone
    | Trait.READS_HWREG
    | Trait.READS_PC
    | Trait.RELATIVE
    | Trait.HIDDEN_REGISTERS
    | Trait.MATRIX  # whose handlers are long, and best shared in the host's caches
)
_SHORT_DWORDS = 128


def is_traceable(op: DecodedOp) -> bool:
    """Whether an op can be part of a transaction."""
    if op.form is None or op.instruction is None or op.form.ends_block:
        return False
    if op.form.space:
        return len(accesses_of(op.instruction)) == 1
    if is_fence(op):
        return True
    is_usual = not (op.form.config.mode & (_ROUNDING_BITS | GPR_INDEXING))
    return is_usual and only_computes(op.form.name, op.instruction.encoding)


@cache
def only_computes(name: str, encoding: str) -> bool:
    """Whether an instruction does nothing but set registers from the registers that it names."""
    traits = traits_of(name)
    return encoding in VECTOR_ALU | SCALAR_ALU | {"DS"} and not (
        traits.accesses or traits.transfer or traits.has(_NEEDS_OWN_HANDLER)
    )


def is_fence(op: DecodedOp) -> bool:
    """A fence may run twice, but must come after the stores before it."""
    return op.form is not None and op.form.definition.traits.has(Trait.INVALIDATES | Trait.WRITES_BACK)


def is_branch(op: DecodedOp) -> bool:
    """Whether an op only chooses between its block's two links."""
    return (
        op.form is not None
        and "imm" in dict(op.form.operands)
        and op.form.definition.traits.transfer in (Transfer.BRANCH, Transfer.JUMP)
    )


def can_end_trace(op: DecodedOp) -> bool:
    """Whether an op at the end of a block is short enough to run in the trace, once that has committed."""
    if op.form is None:
        return False
    traits = op.form.definition.traits
    return traits.has(Trait.SIGNALS_BARRIER | Trait.AWAITS_BARRIER) or traits.transfer is Transfer.END


def is_plain_barrier(op: DecodedOp) -> bool:
    """Whether an op only signals or awaits the whole workgroup's barrier."""
    if op.form is None or op.form.config.target.named_barriers:
        return False
    traits = op.form.definition.traits
    return traits.has(Trait.SIGNALS_BARRIER | Trait.AWAITS_BARRIER) and not traits.has(Trait.WRITES_SCC)


def is_short_access(form: OpForm) -> bool:
    """Whether an access is a scalar load, or moves a few short runs of the LDS."""
    if form.pattern is None:
        return True
    widest = max(operand.dwords for _, operand in form.operands)
    distinct = form.config.lanes >> len(form.pattern.ignored)
    has_few_runs = len(form.pattern.leaders(form.config.lanes)) <= FEW_RUNS
    return form.space is Space.LDS and has_few_runs and widest * distinct <= _SHORT_DWORDS
