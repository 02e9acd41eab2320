"""Translates basic blocks, and adds the waits that the paths through them need."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from heapq import heappop, heappush

from rocjitsu.code.blocks import BasicBlock
from rocjitsu.code.liveness import Liveness
from rocjitsu.code.modes import indexing_after
from rocjitsu.isa.branches import branch_distance
from rocjitsu.rewrite.fragments import sgpr
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.translate.emitted import Expansion, Untranslatable, assemble
from rocjitsu.rewrite.translate.lowering import lower
from rocjitsu.rewrite.translate.pair import KernelSetting, Scoreboard, TranslationPair
from rocjitsu.rewrite.translate.registers import RegisterMap

ExpandedBlocks = dict[BasicBlock, list[Expansion]]  # with an expansion for each op


class BlockTranslator:
    """Expands the blocks of kernels that share a setting and a register map."""

    def __init__(
        self,
        pair: TranslationPair,
        setting: KernelSetting,
        registers: RegisterMap,
        placeholders: Mapping[int, Expansion],
        liveness: Callable[[], Liveness],
    ) -> None:
        self._pair, self._setting, self._registers = pair, setting, registers
        self._placeholders = placeholders
        self._live_within = cache(lambda block: liveness().within(block))
        self._unused = registers.besides(registers.used)

    def expand(self, block: BasicBlock) -> list[Expansion]:
        """The expansion of each op. Raises a `Refused` that names no kernel."""
        expansions, indexed = [], None
        for index, op in enumerate(block.ops):
            try:
                expansion = self._placeholders.get(op.pc)
                if expansion is None:
                    dead = partial(self._dead_at, block, index)
                    expansion = lower(self._pair, self._setting, op.data, indexed, self._unused, dead)
            except Untranslatable as error:
                raise Refused(None, op.pc, f"{op.instruction.name} {error}") from None
            expansions.append(expansion)
            indexed = indexing_after(op.instruction, indexed)
        if indexed is not None:
            raise Refused(None, block.ops[-1].pc, "registers are still indexed at the end of a basic block")
        return expansions

    def _dead_at(self, block: BasicBlock, index: int) -> int:
        """The target's registers that are dead before and after an op, and that it does not write."""
        before, after = self._live_within(block)[index : index + 2]
        return self._registers.besides(before.anywhere | after.anywhere | block.ops[index].effects.writes)


def reference_placeholders(patch: Patch) -> dict[int, Expansion]:
    """Expansions for the ops of PC-relative references, by PC.

    The patcher rebuilds each reference in its last op. Until then a move stands there, to get its waits.
    """
    placeholders: dict[int, Expansion] = {}
    for pc, reference in patch.flow.references.items():
        placeholders |= {op.pc: () for op in reference.ops}
        placeholders[pc] = (assemble(patch.target, "s_mov_b64", sgpr(reference.register, 2), 0),)
    return placeholders


def with_waits(
    blocks: ExpandedBlocks, entering: dict[int, Scoreboard], idle: Scoreboard
) -> dict[BasicBlock, list[bytes]]:
    """The code of each expansion with its waits, by forward dataflow from the scoreboards at some starts."""
    by_start = {block.start: block for block in blocks}
    codes: dict[BasicBlock, list[bytes]] = {}
    queue = sorted(by_start)
    queued = set(queue)
    while queue:
        block = by_start[start := heappop(queue)]
        queued.remove(start)
        codes[block], leaving = entering.get(start, idle).insert_waits(blocks[block])
        for successor in block.successors:
            before = entering.get(successor, idle)
            entering[successor] = after = before.joined(leaving)
            if after != before and successor not in queued:
                queued.add(successor)
                heappush(queue, successor)
    return codes


def add_to_patch(
    patch: Patch,
    block: BasicBlock,
    expansions: Sequence[Expansion],
    codes: Sequence[bytes],
    placeholders: Mapping[int, Expansion],
) -> None:
    """Replace a block's ops with their code. Branches and references, which the patcher makes, get waits."""
    for op, expansion, code in zip(block.ops, expansions, codes, strict=True):
        is_branch = op is block.ops[-1] and branch_distance(op.instruction) is not None
        if not (expansion and (is_branch or op.pc in placeholders)):
            patch.replace(op.pc, (code,))
        elif waits := code.removesuffix(expansion[0].code):
            patch.insert(op.pc, (waits,))
