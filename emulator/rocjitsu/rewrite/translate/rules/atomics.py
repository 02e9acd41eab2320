"""Atomics that the target lacks, or whose operands it orders differently."""

from rocjitsu.isa.instruction import Instruction
from rocjitsu.rewrite.translate.emitter import Emitter
from rocjitsu.rewrite.translate.operands import EXEC, constant, part, with_operands
from rocjitsu.rewrite.translate.rules.table import apply_rule, rule


def compare_then_store(out: Emitter, instruction: Instruction, name: str) -> None:
    operands = instruction.operands
    out.put(name, {**operands, "data": operands["data1"], "data1": operands["data"]}, instruction.modifiers)


for _form in ("b32", "b64", "rtn_b32", "rtn_b64"):
    rule(f"ds_cmpst_{_form}", name=f"ds_cmpstore_{_form}")(compare_then_store)


def update_double(out: Emitter, instruction: Instruction, operation: str, swap: str) -> None:
    """Each lane guesses what memory holds, and swaps in its result until the guess was right."""
    old, pair = out.copy(constant(0)._replace(dwords=2)), out.vector(4)
    new, guess = part(pair, 0, 2), part(pair, 2, 2)
    attempt = instruction._replace(name=swap)
    if instruction.encoding == "DS":
        attempt = with_operands(attempt, dst=old, data=guess, data1=new)
    else:  # a buffer returns the old value in its data
        attempt = with_operands(attempt, dst=new, data=pair)
    with out.in_lanes(EXEC):
        start = len(out.steps)
        out.move(guess, old)
        out.emit(operation, new, old, instruction.operands["data"])
        apply_rule(out, attempt)
        out.move(old, attempt.operands["dst"])
        out.emit("v_cmpx_ne_u64", old, guess)
        out.repeat("s_cbranch_execnz", start)
    if "dst" in instruction.operands:
        out.move(instruction.operands["dst"], old)


for _name, _operation in {"add": "v_add_f64", "min": "v_min_num_f64", "max": "v_max_num_f64"}.items():
    for _space in ("flat", "global", "buffer"):
        _swap = f"{_space}_atomic_cmpswap_x2"
        rule(f"{_space}_atomic_{_name}_f64", operation=_operation, swap=_swap)(update_double)
rule("ds_add_f64", "ds_add_rtn_f64", operation="v_add_f64", swap="ds_cmpst_rtn_b64")(update_double)
