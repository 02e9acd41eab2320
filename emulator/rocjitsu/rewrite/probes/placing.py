"""Instruments one code object."""

from collections import defaultdict
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from rocjitsu.code.blocks import BasicBlock, BlockExit
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph
from rocjitsu.code.garbage_collection import without_garbage_collection
from rocjitsu.code.liveness import EVERYTHING, Liveness
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.probes.budget import KernelBudget, OverBudget, RegisterBudget
from rocjitsu.rewrite.probes.calling import Probe, ProbeCaller
from rocjitsu.rewrite.probes.counting import VARIABLE, BlockCounter
from rocjitsu.rewrite.probes.sites import first_legal_sites
from rocjitsu.rewrite.refusal import Refused

_Kernels = tuple[str, ...]  # the names of the kernels that reach a block


class Instrumented(NamedTuple):
    """An instrumented code object."""

    data: bytes
    blocks: dict[str, list[int]]  # the original PCs of the blocks that each kernel can reach


@without_garbage_collection()
def instrument_object(code: CodeObject, probe: Probe | None = None) -> Instrumented:
    """Put a probe in each block that a kernel can reach: the user's, or else one that counts."""
    if code.target.has_1024_addressable_vgprs:  # A probe would have to select its own bank of VGPRs.
        raise Refused(None, None, f"there are no probes for {code.processor}")
    if probe is None and any(symbol.name == VARIABLE for symbol in code.symbols):
        raise Refused(None, None, "it already counts its blocks")
    patch = Patch(flow := ControlFlowGraph(code, whole=True))
    reached = {name: [block for block in flow.reachable(name) if _holds_code(block)] for name in code.kernels}
    if not reached:
        return Instrumented(bytes(code.data), {})
    for name, blocks in reached.items():
        _check(patch, name, blocks)
    users: dict[BasicBlock, _Kernels] = defaultdict(tuple)
    for name, blocks in reached.items():
        for block in blocks:
            users[block] += (name,)
    kernels = {name: KernelBudget(patch, name, blocks) for name, blocks in reached.items()}
    budgets = {names: RegisterBudget([kernels[name] for name in names]) for names in set(users.values())}
    _place(patch, probe, users, budgets)
    budgets_of: dict[str, list[RegisterBudget]] = defaultdict(list)
    for names, budget in budgets.items():
        for name in names:
            budgets_of[name].append(budget)
    for name, own in budgets_of.items():
        used = reduce(or_, (budget.used for budget in own))
        kernels[name].grow(used, max(budget.scratch_end for budget in own))
    starts = {name: [block.start for block in blocks] for name, blocks in reached.items()}
    return Instrumented(patch.laid_out(), starts)


def _holds_code(block: BasicBlock) -> bool:
    return bool(block.ops) or block.exit is BlockExit.ILLEGAL


def _check(patch: Patch, kernel: str, blocks: list[BasicBlock]) -> None:
    """Refuse a kernel that cannot take probes."""
    patch.check(blocks, kernel)
    if patch.code.kernels[kernel].descriptor.dynamic_vgprs:
        raise Refused(kernel, blocks[0].start, "it allocates its vector registers while it runs")
    for block in blocks:
        if block.exit is BlockExit.INDIRECT_CALL and not block.callees:
            raise Refused(
                kernel, block.ops[-1].pc, "it calls through a pointer that leads to no function here"
            )
        if "s_setvskip" in block.summary.names:
            raise Refused(kernel, block.start, "this block's s_setvskip would skip the probes too")


def _place(
    patch: Patch,
    probe: Probe | None,
    users: dict[BasicBlock, _Kernels],
    budgets: dict[_Kernels, RegisterBudget],
) -> None:
    """Insert each block's probe. Liveness is computed only if some probe cannot do without it."""
    blocks = sorted(users, key=lambda block: block.start)
    maker = ProbeCaller(patch, probe) if probe else BlockCounter(patch, [block.start for block in blocks])
    liveness, wants_liveness = cache(lambda: Liveness(patch.flow)), cache(maker.wants_liveness)
    for block, index in first_legal_sites(patch.flow, blocks).items():
        kernel, budget = users[block][0], budgets[users[block]]
        if index is None:
            raise Refused(kernel, block.start, "all of this block is in a clause or under register indexing")
        live = EVERYTHING
        if wants_liveness(budget):
            live = (liveness().within(block)[index] if index else liveness().entering(block)).anywhere
        try:
            patch.insert(block.ops[index].pc, maker.code(block.start, budget, live & budget.touched))
        except OverBudget as error:
            raise Refused(kernel, block.ops[index].pc, str(error)) from None
