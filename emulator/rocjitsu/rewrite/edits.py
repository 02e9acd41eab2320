"""What a patch does to code, and where code may be added."""

from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.code.flow import Step
from rocjitsu.isa.branches import TRANSFERS, Transfer, branch_distance
from rocjitsu.isa.features import Target
from rocjitsu.rewrite.pieces import Branch, Piece, control, encoded, jump

_CLAUSE_LENGTH = 0x3F


class Edits(NamedTuple):
    """Each is by a PC of the original."""

    inserted: dict[int, list[Piece]]
    replaced: dict[int, Sequence[Piece]]
    at_entry: dict[int, list[Piece]]


def movable(step: Step) -> Piece:
    """An instruction as it can stand anywhere, unless it reads the PC."""
    if (distance := branch_distance(step.instruction)) is None:
        return step.data
    is_jump = TRANSFERS[step.instruction.name] is Transfer.JUMP
    return jump(step.pc + distance) if is_jump else Branch(step.instruction, step.pc + distance)


def in_clauses(steps: Sequence[Step]) -> set[int]:
    """The PCs that no code may come before, since nothing may enter the group that an `s_clause` starts."""
    return {
        member.pc
        for index, (_, instruction, _, _) in enumerate(steps, start=1)
        if instruction.name == "s_clause"
        for member in steps[index : index + (instruction.operands["imm"].value & _CLAUSE_LENGTH) + 1]
    }


def end_of_code(target: Target) -> bytes:
    """The padding that keeps the instruction prefetcher inside the section."""
    if not target.has_code_end:
        return encoded(target, control("s_nop")) * 256
    return encoded(target, control("s_code_end")._replace(operands={})) * 128
