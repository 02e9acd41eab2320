"""Atomics that the target lacks, or whose operands or NaNs it treats differently."""

from collections.abc import Callable
from functools import partial

from rocjitsu.isa.instruction import Instruction, Operand
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import EXEC, constant, part, with_operands
from rocjitsu.rewrite.translate.rule_set import RuleSet
from rocjitsu.rewrite.translate.rules.extremes import extreme

rules = RuleSet()

Operation = Callable[[Emitter, Operand, Operand], Operand]


def compare_then_store(out: Emitter, instruction: Instruction, name: str) -> None:
    """The two data operands have changed places."""
    operands = instruction.operands
    out.put(name, {**operands, "data": operands["data1"], "data1": operands["data"]}, instruction.modifiers)


for _form in ("b32", "b64", "rtn_b32", "rtn_b64"):
    rules.add(f"ds_cmpst_{_form}", name=f"ds_cmpstore_{_form}")(compare_then_store)


def update_by_swapping(out: Emitter, instruction: Instruction, operation: Operation, swap: str) -> None:
    """A compare-and-swap loop: each lane guesses what memory holds, and retries until the guess was right."""
    dwords = instruction.operands["data"].dwords
    old, pair = out.copy(constant(0)._replace(dwords=dwords)), out.vector(2 * dwords)
    new, guess = part(pair, 0, dwords), part(pair, dwords, dwords)
    attempt = instruction._replace(name=swap)
    if instruction.encoding == "DS":
        attempt = with_operands(attempt, dst=old, data=guess, data1=new)
    else:  # a buffer returns the old value in its data
        attempt = with_operands(attempt, dst=new, data=pair)
    with out.in_lanes(EXEC):
        start = len(out.ops)
        out.move(guess, old)
        out.move(new, operation(out, old, instruction.operands["data"]))
        out.translate(attempt)
        out.move(old, attempt.operands["dst"])
        out.emit(f"v_cmpx_ne_u{32 * dwords}", old, guess)
        out.repeat("s_cbranch_execnz", start)
    if "dst" in instruction.operands:
        out.move(instruction.operands["dst"], old)


def _add(out: Emitter, old: Operand, data: Operand) -> Operand:
    return out.compute("v_add_f64", old, data)


def _choose(out: Emitter, old: Operand, data: Operand, *, which: str) -> Operand:
    """A minimum or maximum in which a signaling NaN wins, as it would not in the target's own atomics."""
    return extreme(out, which, f"f{32 * old.dwords}", old, data)


_EXTREMES: dict[str, Operation] = {which: partial(_choose, which=which) for which in ("min", "max")}
for _name, _operation in (_EXTREMES | {"add": _add}).items():
    for _space in ("flat", "global", "buffer"):
        _swap = f"{_space}_atomic_cmpswap_x2"
        rules.add(f"{_space}_atomic_{_name}_f64", operation=_operation, swap=_swap)(update_by_swapping)
    for _bits in (32, 64) if _name in _EXTREMES else (64,):
        _names = (f"ds_{_name}_f{_bits}", f"ds_{_name}_rtn_f{_bits}")
        rules.add(*_names, operation=_operation, swap=f"ds_cmpst_rtn_b{_bits}")(update_by_swapping)
