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


class LiveRegisters(NamedTuple):
    """The live registers at one point of the code, as the bit sets of `isa.effects`."""

    active: int  # the scalar ones, and the vector ones whose active lanes matter
    inactive: int  # the vector ones whose lanes outside EXEC matter

    @property
    def anywhere(self) -> int:
        return self.active | self.inactive


_ALL, _NONE = LiveRegisters(EVERYTHING, VECTORS), LiveRegisters(0, 0)


def live_before(ops: Sequence[PlacedOp], after: LiveRegisters) -> LiveRegisters:
    active, inactive = after
    for op in reversed(ops):
        reads, writes, kept, across_lanes, _ = op.effects
        if writes & EXEC:
            active |= inactive
            inactive = active & VECTORS
        active = active & ~(writes ^ kept) | reads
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
        self._next = {block: block.callees or block.successors for block in flow.blocks.values()}
        self._opaque = {block for block in flow.blocks.values() if _leads_anywhere(block)}
        self._link_returns(flow)
        inexact = {block for block in flow.blocks.values() if block.summary.inexact}
        self._unknown: set[BasicBlock] = set()
        for name in flow.kernels if inexact else ():
            if not inexact.isdisjoint(reached := flow.reachable(name)):
                self._unknown.update(reached)
        self._unknown |= inexact
        self._entering = dict.fromkeys(flow.blocks, _NONE)
        self._solve()

    def entering(self, block: BasicBlock) -> LiveRegisters:
        return self._entering[block.start]

    def leaving(self, block: BasicBlock) -> LiveRegisters:
        if block in self._opaque or block in self._unknown:
            return _ALL
        active, inactive = self._after_return if block in self._uncalled else _NONE
        for start in self._next[block]:
            active |= self._entering[start].active
            inactive |= self._entering[start].inactive
        return LiveRegisters(active, inactive)

    def within(self, block: BasicBlock) -> list[LiveRegisters]:
        """What is live before each op of a block, and last what is live after them all."""
        lives = [self.leaving(block)]
        for op in reversed(block.ops):
            lives.append(_ALL if block in self._unknown else live_before([op], lives[-1]))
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
                self._next[block] += tuple(places)
                self._uncalled.discard(block)

    def _solve(self) -> None:
        predecessors: dict[int, list[BasicBlock]] = defaultdict(list)
        for block, starts in self._next.items():
            for start in starts:
                predecessors[start].append(block)
        order = sorted(self._blocks.values(), key=lambda block: -block.start)
        waiting = set(order)
        while waiting:
            for block in order:
                if block in waiting:
                    waiting.remove(block)
                    live = _ALL if block in self._unknown else live_before(block.ops, self.leaving(block))
                    if live != self._entering[block.start]:
                        self._entering[block.start] = live
                        waiting.update(predecessors[block.start])


def _leads_anywhere(block: BasicBlock) -> bool:
    return block.exit in (
        BlockExit.UNRESOLVED,
        BlockExit.ILLEGAL,
        BlockExit.INDIRECT_CALL,
        BlockExit.INDIRECT_JUMP,
    )
