"""Translates basic blocks, and adds the waits that the paths through them need."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from heapq import heappop, heappush

from rocjitsu.code import flow
from rocjitsu.code.flow import Block, Flow
from rocjitsu.code.liveness import Liveness
from rocjitsu.isa.branches import branch_distance
from rocjitsu.isa.instruction import Kind, Operand
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.translate.emitter import Setting, Step, Untranslatable, step
from rocjitsu.rewrite.translate.lowering import lower
from rocjitsu.rewrite.translate.registers import Allocation
from rocjitsu.rewrite.translate.rules.indexing import indexing_after
from rocjitsu.rewrite.translate.waits import Pending, Waiter

Expansions = list[tuple[Step, ...]]  # one for each step of a block


class BlockTranslator:
    """For blocks that share an allocation of registers."""

    def __init__(
        self,
        setting: Setting,
        allocation: Allocation,
        remade: Mapping[int, tuple[Step, ...]],
        liveness: Callable[[], Liveness],
    ) -> None:
        self._setting, self._allocation, self._remade = setting, allocation, remade
        self._lives = cache(lambda block: liveness().within(block))
        self._unused = allocation.besides(allocation.used)

    def expand(self, block: Block) -> Expansions:
        """Raises Refused, which names no kernel."""
        expansions, indexed = [], None
        for index, each in enumerate(block.steps):
            try:
                steps = self._remade.get(each.pc)
                if steps is None:
                    dead = partial(self._dead_at, block, index)
                    steps = lower(self._setting, each.data, indexed, self._unused, dead)
            except Untranslatable as error:
                raise Refused(None, each.pc, f"{each.instruction.name} {error}") from None
            expansions.append(steps)
            indexed = indexing_after(each.instruction, indexed)
        if indexed is not None:
            raise Refused(None, block.steps[-1].pc, "registers are still indexed at the end of a basic block")
        return expansions

    def _dead_at(self, block: Block, index: int) -> int:
        before, after = self._lives(block)[index : index + 2]
        return self._allocation.besides(before.anywhere | after.anywhere | block.steps[index].effects.writes)


def stand_ins_for_addresses(found: Flow, patch: Patch) -> dict[int, tuple[Step, ...]]:
    """The patcher makes each PC-relative address anew, in its last step. A move stands for it till then."""
    remade: dict[int, tuple[Step, ...]] = {}
    for pc, reference in found.references.items():
        remade |= {each.pc: () for each in reference.steps}
        remade[pc] = (step(patch.target, "s_mov_b64", Operand(Kind.SGPR, reference.register, 2), 0),)
    return remade


def with_waits(
    waiter: Callable[[Pending], Waiter], blocks: Mapping[Block, Expansions], entering: dict[int, Pending]
) -> Iterator[tuple[Block, list[bytes]]]:
    """The code of each step, given what is pending where some blocks start."""
    by_start = {block.start: block for block in blocks}
    codes: dict[Block, list[bytes]] = {}
    queue = sorted(by_start)
    queued = set(queue)
    while queue:
        block = by_start[start := heappop(queue)]
        queued.remove(start)
        follower = waiter(entering.get(start, Pending()))
        codes[block] = [b"".join(follower.follow(steps)) for steps in blocks[block]]
        for successor in block.successors:
            before = entering.get(successor, Pending())
            entering[successor] = after = before.joined(follower.pending)
            if after != before and successor not in queued:
                queued.add(successor)
                heappush(queue, successor)
    yield from codes.items()


def put_in_place(
    patch: Patch, block: Block, expansions: Expansions, codes: Sequence[bytes], remade: Mapping[int, object]
) -> None:
    def is_left_to_patcher(source: flow.Step) -> bool:
        is_branch = source is block.steps[-1] and branch_distance(source.instruction) is not None
        return is_branch or source.pc in remade

    for source, steps, code in zip(block.steps, expansions, codes, strict=True):
        if not (steps and is_left_to_patcher(source)):
            patch.replace(source.pc, (code,))
        elif waits := code.removesuffix(steps[0].code):
            patch.insert(source.pc, (waits,))
