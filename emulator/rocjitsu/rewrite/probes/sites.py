"""Chooses where in each block its probe goes."""

from collections.abc import Sequence
from itertools import islice

from rocjitsu.code.blocks import BasicBlock
from rocjitsu.code.flow import ControlFlowGraph
from rocjitsu.code.modes import LONGEST_CLAUSE, in_clauses, indexing_after, starts_clause, switches_indexing

_SOME_OPERANDS = 0  # VGPR index mode is on; here it does not matter for which operands


def first_legal_sites(flow: ControlFlowGraph, blocks: Sequence[BasicBlock]) -> dict[BasicBlock, int | None]:
    """For each block, the index of its first op that is in no clause and not in VGPR index mode."""
    indexed = _entered_with_indexing(flow, blocks)
    sites: dict[BasicBlock, int | None] = {}
    in_clause: set[int] = set()
    for index, block in enumerate(blocks):
        if starts_clause(block):  # The clause may go on in the blocks that this one falls through to.
            following = (op for each in blocks[index + 1 : index + LONGEST_CLAUSE] for op in each.ops)
            in_clause |= in_clauses([*block.ops, *islice(following, LONGEST_CLAUSE)])
        indexing, sites[block] = (_SOME_OPERANDS if block in indexed else None), None
        for number, op in enumerate(block.ops):
            if indexing is None and op.pc not in in_clause:
                sites[block] = number
                break
            indexing = indexing_after(op.instruction, indexing)
    return sites


def _entered_with_indexing(flow: ControlFlowGraph, blocks: Sequence[BasicBlock]) -> set[BasicBlock]:
    """The blocks that a wave may enter in VGPR index mode."""
    worklist = [block for block in blocks if switches_indexing(block) and _leaves_indexing_on(block)]
    entered: set[BasicBlock] = set()
    while worklist:
        block = worklist.pop()
        for following in {flow.blocks[start] for start in block.successors + block.callees} - entered:
            entered.add(following)
            if not switches_indexing(following):
                worklist.append(following)
    return entered


def _leaves_indexing_on(block: BasicBlock) -> bool:
    indexing = None
    for op in block.ops:
        indexing = indexing_after(op.instruction, indexing)
    return indexing is not None
