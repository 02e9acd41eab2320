"""Liveness analysis: which registers hold values that code may yet read.

A vector write spares the lanes outside EXEC, so those lanes are followed apart from the active ones, and the
two are merged wherever EXEC changes. A dead register may still be the destination of an outstanding load, or
an operand of an outstanding matrix instruction: whoever borrows it must wait for those.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.code.blocks import BasicBlock, BlockExit, PlacedOp
from rocjitsu.code.flow import ControlFlowGraph
from rocjitsu.isa.effects import EXEC, SCC, VECTORS, registers
from rocjitsu.isa.instruction import Kind

EVERYTHING = registers(Kind.SGPR, 0, 128) | SCC | VECTORS
_LEAD_ANYWHERE = (BlockExit.UNRESOLVED, BlockExit.ILLEGAL, BlockExit.INDIRECT_CALL, BlockExit.INDIRECT_JUMP)


class LiveRegisters(NamedTuple):
    """The live registers at one point of the code, as the bit sets of `isa.effects`."""

    active: int  # the scalar ones, and the vector ones whose active lanes matter
    inactive: int  # the vector ones whose lanes outside EXEC matter

    @property
    def anywhere(self) -> int:
        return self.active | self.inactive


_ALL, _NONE = LiveRegisters(EVERYTHING, VECTORS), LiveRegisters(0, 0)


def live_before(ops: Sequence[PlacedOp], after: LiveRegisters) -> LiveRegisters:
    """The transfer function: what is live before some ops, given what is live after them."""
    active, inactive = after
    for op in reversed(ops):
        reads, writes, kept, across_lanes, _ = op.effects
        if writes & EXEC:
            active |= inactive
            inactive = active & VECTORS
        killed = writes & ~kept
        active = (active & ~killed) | reads
        if across_lanes:
            inactive |= reads & VECTORS
    return LiveRegisters(active, inactive)


class Liveness:
    """The live registers throughout a graph. A call leads into its callees, and a return to every caller.

    Everything is live before a jump that is not known, and throughout a kernel that indexes registers.
    `after_return` is what is live once a function that nothing here calls has returned.
    """

    def __init__(self, flow: ControlFlowGraph, after_return: LiveRegisters = _ALL) -> None:
        self._after_return = after_return
        self._blocks = flow.blocks
        self._edges = {block: block.callees or block.successors for block in flow.blocks.values()}
        self._open_ended = {block for block in flow.blocks.values() if block.exit in _LEAD_ANYWHERE}
        self._link_returns(flow)
        hiding = {block for block in flow.blocks.values() if block.summary.hides_registers}
        self._all_live = set(hiding)
        if hiding:
            for reached in map(flow.reachable, flow.kernels):
                if not hiding.isdisjoint(reached):
                    self._all_live.update(reached)
        self._entering = dict.fromkeys(flow.blocks, _NONE)
        self._solve()

    def entering(self, block: BasicBlock) -> LiveRegisters:
        return self._entering[block.start]

    def leaving(self, block: BasicBlock) -> LiveRegisters:
        if block in self._open_ended or block in self._all_live:
            return _ALL
        active, inactive = self._after_return if block in self._uncalled else _NONE
        for start in self._edges[block]:
            active |= self._entering[start].active
            inactive |= self._entering[start].inactive
        return LiveRegisters(active, inactive)

    def within(self, block: BasicBlock) -> list[LiveRegisters]:
        """What is live before each op of a block, and last what is live after them all."""
        lives = [self.leaving(block)]
        for op in reversed(block.ops):
            lives.append(_ALL if block in self._all_live else live_before([op], lives[-1]))
        return lives[::-1]

    def _link_returns(self, flow: ControlFlowGraph) -> None:
        """Add edges from each function's returns to the blocks after its calls."""
        continuations: dict[int, set[int]] = defaultdict(set)
        for block in flow.blocks.values():
            for callee in block.callees:
                continuations[callee].update(block.successors)
        returning = {block for block in flow.blocks.values() if block.exit is BlockExit.RETURN}
        self._uncalled = set(returning)
        for callee, places in continuations.items():
            for block in returning.intersection(flow.reachable_from([callee], calls=False)):
                self._edges[block] += tuple(places)
                self._uncalled.discard(block)

    def _solve(self) -> None:
        """Iterate to a fixed point, from the last block to the first."""
        predecessors: dict[int, list[BasicBlock]] = defaultdict(list)
        for block, starts in self._edges.items():
            for start in starts:
                predecessors[start].append(block)
        order = sorted(self._blocks.values(), key=lambda block: -block.start)
        worklist = set(order)
        while worklist:
            for block in order:
                if block in worklist:
                    worklist.remove(block)
                    live = _ALL if block in self._all_live else live_before(block.ops, self.leaving(block))
                    if live != self._entering[block.start]:
                        self._entering[block.start] = live
                        worklist.update(predecessors[block.start])
