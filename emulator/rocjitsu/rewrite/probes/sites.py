"""Where in a block its probe can stand."""

from collections.abc import Sequence

from rocjitsu.code.flow import Block, Flow, Step
from rocjitsu.rewrite.edits import outside_clauses

# Whether M0 moves the registers of vector instructions afterwards.
_INDEXING = {"s_set_gpr_idx_on": True, "s_set_gpr_idx_off": False}
_LONGEST_CLAUSE = 64


def first_legal_sites(flow: Flow, blocks: Sequence[Block]) -> dict[Block, int | None]:
    """For each block, the index of its first step that is in no clause and under no register indexing."""
    indexed = _entered_with_indexing(flow, blocks)
    sites: dict[Block, int | None] = {}
    earlier: list[Step] = []
    for block in blocks:
        # A clause may have started in the blocks that run into this one.
        earlier = (
            earlier[-_LONGEST_CLAUSE:]
            if earlier and earlier[-1].pc + len(earlier[-1].data) == block.start
            else []
        )
        unclaused = {step.pc for step in outside_clauses(earlier + block.steps[: _LONGEST_CLAUSE + 1])}
        is_indexed, sites[block] = block in indexed, None
        for index, step in enumerate(block.steps):
            if not is_indexed and (step.pc in unclaused or index > _LONGEST_CLAUSE):
                sites[block] = index
                break
            is_indexed = _INDEXING.get(step.instruction.name, is_indexed)
        earlier += block.steps[-_LONGEST_CLAUSE:]
    return sites


def _entered_with_indexing(flow: Flow, blocks: Sequence[Block]) -> set[Block]:
    last_switch = {
        block: _INDEXING[step.instruction.name]
        for block in blocks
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
