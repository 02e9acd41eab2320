"""Where branches lead."""

from rocjitsu.isa.instruction import Instruction

_RELATIVE = ("s_branch", "s_cbranch_", "s_call_")


def branch_distance(instruction: Instruction) -> int | None:
    """The bytes from the start of a branch or call to its target, if the instruction itself holds that."""
    imm = instruction.operands.get("imm")
    if imm is None or not instruction.name.startswith(_RELATIVE):
        return None
    dwords = (imm.value ^ 0x8000) - 0x8000
    return instruction.size + 4 * dwords
