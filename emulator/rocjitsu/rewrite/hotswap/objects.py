"""Finds what A0 lacks in a code object, and patches it."""

from collections.abc import Iterator

from rocjitsu.code.blocks import BasicBlock, PlacedOp
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph
from rocjitsu.code.modes import clauses
from rocjitsu.isa.steppings import HALT, NEEDS_SCALE_PREFIX, ONLY_ON_B0
from rocjitsu.rewrite.fragments import Fragment, control
from rocjitsu.rewrite.hotswap.banks import BankAnalysis
from rocjitsu.rewrite.hotswap.splits import UNIT_SCALES, CannotSplit, split
from rocjitsu.rewrite.patch import Patch


def for_a0(code: CodeObject) -> bytes:
    """A code object for stepping A0. One that needs no change keeps its bytes."""
    flow = ControlFlowGraph(code, whole=True)
    patch, banks = Patch(flow), BankAnalysis(flow)
    patch.check(flow.blocks.values())  # An instruction could hide behind an unknown jump.
    if not (sites := list(_sites(flow))):
        return bytes(code.data)
    for block, op in sites:
        try:
            patch.replace(op.pc, _replacement(op, banks))
        except CannotSplit as error:
            raise patch.refusal(op.pc, f"{op.instruction.name} cannot be split, as {error}") from None
        # A clause counts its instructions, and only asks for speed, so one that changes is dropped.
        for clause, members in clauses(block.ops):
            if op in members:
                patch.replace(clause.pc, [control("s_nop")])
    output = patch.with_trampolines()
    for _, op in _sites(ControlFlowGraph(CodeObject(output), whole=True)):
        raise RuntimeError(f"the hotswap left {op.instruction.name} at {op.pc:#x}")
    return output


def _sites(flow: ControlFlowGraph) -> Iterator[tuple[BasicBlock, PlacedOp]]:
    """The reachable ops that A0 lacks."""
    for block in flow.blocks.values():
        yield from ((block, op) for op in block.ops if op.instruction.name in ONLY_ON_B0)


def _replacement(op: PlacedOp, banks: BankAnalysis) -> list[Fragment]:
    if op.instruction.name == HALT:
        return [control("s_nop")]
    if op.instruction.name == NEEDS_SCALE_PREFIX:
        return [UNIT_SCALES + op.data]
    return split(op.instruction, banks.at(op.pc))
