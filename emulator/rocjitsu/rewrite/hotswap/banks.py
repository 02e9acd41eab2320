"""Which banks of vector registers are chosen at each instruction, as far as the flow tells."""

from functools import cached_property

from rocjitsu.code.flow import Block, Exit, Flow, entries
from rocjitsu.isa.vgpr_msb import msbs_after

_CALLS = (Exit.CALL, Exit.INDIRECT_CALL)
_RETURNS = (Exit.RETURN, Exit.INDIRECT_JUMP)


class Banks:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._at: dict[int, int | None] = {}
        self._entering: dict[int, int | None] = {}
        self._waiting: list[int] = []

    def at(self, pc: int) -> int | None:
        """None if that depends on the way there, or on a register."""
        return self._solved.get(pc)

    @cached_property
    def _solved(self) -> dict[int, int | None]:
        # Waves start in the first bank, and by convention so do functions that others call.
        called = {start for block in self._flow.blocks.values() for start in block.callees + block.successors}
        starts = {entry for kernel in self._flow.kernels.values() for entry in entries(kernel)}
        for start in starts | (self._flow.blocks.keys() - called):
            self._enter(start, 0)
        while self._waiting:
            self._follow(self._flow.blocks[self._waiting.pop()])
        return self._at

    @cached_property
    def _after_calls(self) -> list[int]:
        calls = (block for block in self._flow.blocks.values() if block.exit in _CALLS)
        return [start for block in calls for start in block.successors]

    def _follow(self, block: Block) -> None:
        msbs = self._entering[block.start]
        for step in block.steps:
            self._at[step.pc] = msbs
            msbs = msbs_after(step.instruction, msbs)
        onward = list(block.callees if block.exit in _CALLS and block.callees else block.successors)
        for start in onward + (self._after_calls if block.exit in _RETURNS else []):
            self._enter(start, msbs)

    def _enter(self, start: int, msbs: int | None) -> None:
        joined = msbs if self._entering.get(start, msbs) == msbs else None
        if start not in self._entering or joined != self._entering[start]:
            self._entering[start] = joined
            self._waiting.append(start)
