"""Where branches lead."""

from rocjitsu.isa.field_values import signed
from rocjitsu.isa.instruction import Instruction, Kind
from rocjitsu.isa.properties import ALL_TRAITS
from rocjitsu.isa.selectors import INLINE_INTEGERS
from rocjitsu.isa.traits import Trait, Transfer

TRANSFERS = {name: traits.transfer for name, traits in ALL_TRAITS.items() if traits.transfer}
READS_PC = frozenset(name for name, traits in ALL_TRAITS.items() if Trait.READS_PC in traits.flags)


def branch_distance(instruction: Instruction) -> int | None:
    """The bytes from the start of a branch or call to its target, if the instruction itself holds that."""
    transfer, operands = TRANSFERS.get(instruction.name), instruction.operands
    if transfer is None or transfer is Transfer.END:
        return None
    if "imm" in operands:
        return instruction.size + 4 * signed(operands["imm"].value, 16)
    if transfer is Transfer.JUMP:
        kind, value = operands["src0"][:2]
        if kind in (Kind.LITERAL, Kind.LITERAL64):
            return instruction.size + signed(value, 32 if kind is Kind.LITERAL else 64)
        if kind is Kind.INLINE and value in INLINE_INTEGERS:
            return instruction.size + INLINE_INTEGERS[value]
    return None


def successors(instruction: Instruction, pc: int) -> list[int] | None:
    """The PCs that may come next, or None after a call or a jump to a register."""
    transfer, following = TRANSFERS.get(instruction.name), pc + instruction.size
    if transfer is None:
        return [following]
    if transfer is Transfer.END:
        return []
    distance = branch_distance(instruction)
    if distance is None or transfer not in (Transfer.BRANCH, Transfer.JUMP):
        return None
    return [following, pc + distance] if transfer is Transfer.BRANCH else [pc + distance]
