"""Finds what A0 lacks in a code object, and patches it."""

from collections.abc import Iterator

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import Block, Flow, Step
from rocjitsu.isa.steppings import HALT, NEEDS_SCALE_PREFIX, ONLY_ON_B0
from rocjitsu.rewrite.hotswap.banks import Banks
from rocjitsu.rewrite.hotswap.splits import UNIT_SCALES, CannotSplit, split
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.pieces import Piece, control

_CLAUSE_LENGTH = 0x3F


def for_a0(code: CodeObject) -> bytes:
    flow = Flow(code, whole=True)
    patch, banks = Patch(flow), Banks(flow)
    patch.check(flow.blocks.values())  # where the flow is not known, a site could hide
    if not (sites := list(_sites(flow))):
        return bytes(code.data)
    for block, step in sites:
        try:
            patch.replace(step.pc, _replacement(step, banks))
        except CannotSplit as error:
            raise patch.refusal(step.pc, f"{step.instruction.name} cannot be split, as {error}") from None
        for clause in _clauses_around(block, step):
            patch.replace(clause.pc, [control("s_nop")])
    output = patch.with_trampolines()
    for _, step in _sites(Flow(CodeObject(output), whole=True)):
        raise RuntimeError(f"the hotswap left {step.instruction.name} at {step.pc:#x}")
    return output


def _sites(flow: Flow) -> Iterator[tuple[Block, Step]]:
    for block in flow.blocks.values():
        yield from ((block, step) for step in block.steps if step.instruction.name in ONLY_ON_B0)


def _replacement(step: Step, banks: Banks) -> list[Piece]:
    if step.instruction.name == HALT:
        return [control("s_nop")]
    if step.instruction.name == NEEDS_SCALE_PREFIX:
        return [UNIT_SCALES + step.data]
    return split(step.instruction, banks.at(step.pc))


def _clauses_around(block: Block, site: Step) -> Iterator[Step]:
    """A clause counts its instructions, and only asks for speed, so one that changes is dropped."""
    place = block.steps.index(site)
    for distance, step in enumerate(reversed(block.steps[max(place - _CLAUSE_LENGTH, 0) : place])):
        if step.instruction.name == "s_clause":
            if distance <= step.instruction.operands["imm"].value & _CLAUSE_LENGTH:
                yield step
            return
