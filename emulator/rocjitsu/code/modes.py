"""Instructions that govern the ones after them: `s_clause`, and those of VGPR index mode."""

from collections.abc import Iterator, Sequence

from rocjitsu.code.blocks import BasicBlock, PlacedOp
from rocjitsu.isa.instruction import Instruction

LONGEST_CLAUSE = 64

_CLAUSE = "s_clause"
_INDEX_ON, _INDEX_MODE, _INDEX_OFF = "s_set_gpr_idx_on", "s_set_gpr_idx_mode", "s_set_gpr_idx_off"
_INDEXED_OPERANDS = 0xF


def starts_clause(block: BasicBlock) -> bool:
    return _CLAUSE in block.summary.names


def clauses(ops: Sequence[PlacedOp]) -> Iterator[tuple[PlacedOp, Sequence[PlacedOp]]]:
    """Each `s_clause` among some ops, with those of them that it groups."""
    for following, op in enumerate(ops, start=1):
        if op.instruction.name == _CLAUSE:
            length = op.instruction.operands["imm"].value % LONGEST_CLAUSE + 1
            yield op, ops[following : following + length]


def in_clauses(ops: Sequence[PlacedOp]) -> set[int]:
    """The PCs of the ops that belong to a clause. No code may be inserted before one of them."""
    return {member.pc for _, members in clauses(ops) for member in members}


def switches_indexing(block: BasicBlock) -> bool:
    """Whether a block turns VGPR index mode on or off."""
    return not block.summary.names.isdisjoint((_INDEX_ON, _INDEX_OFF))


def indexing_after(instruction: Instruction, before: int | None) -> int | None:
    """Which operands M0 indexes after an instruction, as a bit for each. None means that the mode is off."""
    if instruction.name == _INDEX_ON or (instruction.name == _INDEX_MODE and before is not None):
        return instruction.operands["imm"].value & _INDEXED_OPERANDS
    return None if instruction.name == _INDEX_OFF else before
