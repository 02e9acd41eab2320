"""Which banks of vector registers `s_set_vgpr_msb` has selected at each instruction."""

from functools import cached_property

from rocjitsu.code.blocks import CALLS, RETURNS, BasicBlock
from rocjitsu.code.flow import ControlFlowGraph, entries
from rocjitsu.isa.vgpr_msb import msbs_after


class BankAnalysis:
    """Constant propagation of the VGPR MSBs over a control-flow graph. It runs at the first question."""

    def __init__(self, flow: ControlFlowGraph) -> None:
        self._flow = flow
        self._at: dict[int, int | None] = {}
        self._entering: dict[int, int | None] = {}
        self._worklist: list[int] = []

    def at(self, pc: int) -> int | None:
        """The MSBs at a PC, or None if they depend on the path there, or on a register."""
        return self._solved.get(pc)

    @cached_property
    def _solved(self) -> dict[int, int | None]:
        # Waves start in the first bank, and by convention so do functions that others call.
        called = {start for block in self._flow.blocks.values() for start in block.callees + block.successors}
        starts = {entry for kernel in self._flow.kernels.values() for entry in entries(kernel)}
        for start in starts | (self._flow.blocks.keys() - called):
            self._enter(start, 0)
        while self._worklist:
            self._follow(self._flow.blocks[self._worklist.pop()])
        return self._at

    @cached_property
    def _after_calls(self) -> list[int]:
        calls = (block for block in self._flow.blocks.values() if block.exit in CALLS)
        return [start for block in calls for start in block.successors]

    def _follow(self, block: BasicBlock) -> None:
        msbs = self._entering[block.start]
        for op in block.ops:
            self._at[op.pc] = msbs
            msbs = msbs_after(op.instruction, msbs)
        onward = list(block.callees if block.exit in CALLS and block.callees else block.successors)
        for start in onward + (self._after_calls if block.exit in RETURNS else []):
            self._enter(start, msbs)

    def _enter(self, start: int, msbs: int | None) -> None:
        joined = msbs if self._entering.get(start, msbs) == msbs else None
        if start not in self._entering or joined != self._entering[start]:
            self._entering[start] = joined
            self._worklist.append(start)
