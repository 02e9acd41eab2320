"""Where in a block its probe can stand."""

from collections.abc import Sequence
from itertools import islice

from rocjitsu.code.flow import Block, Flow
from rocjitsu.rewrite.edits import in_clauses

# Whether M0 moves the registers of vector instructions afterwards.
_INDEXING = {"s_set_gpr_idx_on": True, "s_set_gpr_idx_off": False}
_LONGEST_CLAUSE = 64


def first_legal_sites(flow: Flow, blocks: Sequence[Block]) -> dict[Block, int | None]:
    """For each block, the index of its first step that is in no clause and under no register indexing."""
    indexed = _entered_with_indexing(flow, blocks)
    sites: dict[Block, int | None] = {}
    claused: set[int] = set()
    for index, block in enumerate(blocks):
        if "s_clause" in block.summary.names:  # it may go on in the blocks that this one runs into
            following = (step for each in blocks[index + 1 : index + _LONGEST_CLAUSE] for step in each.steps)
            claused |= in_clauses([*block.steps, *islice(following, _LONGEST_CLAUSE)])
        is_indexed, sites[block] = block in indexed, None
        for number, step in enumerate(block.steps):
            if not is_indexed and step.pc not in claused:
                sites[block] = number
                break
            is_indexed = _INDEXING.get(step.instruction.name, is_indexed)
    return sites


def _entered_with_indexing(flow: Flow, blocks: Sequence[Block]) -> set[Block]:
    last_switch = {
        block: _INDEXING[step.instruction.name]
        for block in blocks
        if not block.summary.names.isdisjoint(_INDEXING)
        for step in block.steps
        if step.instruction.name in _INDEXING
    }
    waiting = [block for block, is_on in last_switch.items() if is_on]
    entered: set[Block] = set()
    while waiting:
        block = waiting.pop()
        for following in {flow.blocks[start] for start in block.successors + block.callees} - entered:
            entered.add(following)
            if following not in last_switch:
                waiting.append(following)
    return entered
