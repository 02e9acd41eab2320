"""Translates a code object, kernel by kernel."""

from collections.abc import Iterator
from functools import cache, partial

from rocjitsu.code.blocks import BasicBlock
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph, entries
from rocjitsu.code.liveness import Liveness
from rocjitsu.isa.selectors import VGPR_COUNT
from rocjitsu.rewrite.fragments import jump
from rocjitsu.rewrite.patch import LARGEST_WORKGROUP, Patch
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.translate.blocks import (
    BlockTranslator,
    ExpandedBlocks,
    add_to_patch,
    reference_placeholders,
    with_waits,
)
from rocjitsu.rewrite.translate.pair import KernelSetting, Scoreboard, TranslationPair
from rocjitsu.rewrite.translate.registers import RegisterMap

_Family = list[str]  # the names of kernels that share functions, and so must agree on where registers go


class ObjectTranslation:
    """The translation of one code object. Each kernel ends up either in `patch` or among the `refusals`."""

    def __init__(self, code: CodeObject, pair: TranslationPair) -> None:
        self.refusals: dict[str, Refused] = {}
        self._code, self._pair = code, pair
        flow = ControlFlowGraph(code, whole=True)
        self.patch = Patch(flow, pair.target)
        self._liveness = cache(partial(Liveness, flow))
        self._placeholders = reference_placeholders(self.patch)
        self._blocks: dict[str, list[BasicBlock]] = {}
        for name in code.kernels:
            try:
                self._blocks[name] = self._checked_blocks(name)
            except Refused as refusal:
                self._refuse(name, refusal)
        for family in self._families():
            try:
                self._translate(family)
            except Refused as refusal:
                for name in family:
                    self._refuse(name, refusal)
        self.patch.keep_only(self._not_refused(list(code.kernels)))

    def _refuse(self, name: str, refusal: Refused) -> None:
        self.refusals[name] = Refused(name, refusal.pc, refusal.reason)

    def _not_refused(self, names: list[str]) -> list[str]:
        return [name for name in names if name not in self.refusals]

    def _checked_blocks(self, name: str) -> list[BasicBlock]:
        """A kernel's blocks, if the target can start it and they can be moved."""
        kernel = self._code.kernels[name]
        if reason := self._pair.startup.obstacle(kernel.descriptor):
            raise Refused(name, entries(kernel)[0], reason)
        blocks = self.patch.flow.reachable(name)
        self.patch.check(blocks, name)
        return blocks

    def _families(self) -> Iterator[_Family]:
        first_users: dict[BasicBlock, str] = {}
        families = {name: [name] for name in self._blocks}
        for name, blocks in self._blocks.items():
            for other in {first_users.setdefault(block, name) for block in blocks}:
                if families[other] is not families[name]:
                    merged = families[other] + families[name]
                    families.update(dict.fromkeys(merged, merged))
        yield from {id(family): family for family in families.values()}.values()

    def _map_registers(self, family: _Family) -> RegisterMap:
        """The register map of a family. Raises Refused if the target has too few VGPRs."""
        reached = {block for name in family for block in self._blocks[name]}
        blocks = sorted(reached, key=lambda block: block.start)
        descriptors = [self._code.kernels[name].descriptor for name in family]
        registers = RegisterMap.of(self._pair.target, blocks, descriptors)
        if registers.vgprs > VGPR_COUNT:
            reason = (
                f"it needs {registers.vgprs} vector registers, and {self._pair.target.name} has {VGPR_COUNT}"
            )
            raise Refused(None, registers.first_to_overflow(blocks) or blocks[0].start, reason)
        return registers

    def _setting(self, family: _Family, registers: RegisterMap) -> KernelSetting:
        kernels = [self._code.kernels[name] for name in family]
        modes = {(kernel.descriptor.ieee_mode, kernel.descriptor.dx10_clamp) for kernel in kernels}
        if len(modes) > 1:
            raise Refused(None, entries(kernels[0])[0], "it shares a function with a kernel in another mode")
        sizes = (self.patch.metadata_of(name).get(".max_flat_workgroup_size") for name in family)
        largest = max(size if isinstance(size, int) else LARGEST_WORKGROUP for size in sizes)
        wgp_mode = self._pair.startup.needs_wgp_mode(largest, registers.vgprs)
        return KernelSetting(registers.first_agpr, *modes.pop(), wgp_mode)

    def _refuse_oversized(self, family: _Family) -> None:
        """Refuse the kernels that have too many registers by themselves, so that the others need not be."""
        for name in family:
            try:
                self._map_registers([name])
            except Refused as refusal:
                self._refuse(name, refusal)

    def _translate(self, family: _Family) -> None:
        """Translate the kernels of a family that can be, and refuse the others."""
        if len(family) > 1:
            self._refuse_oversized(family)
        if not (family := self._not_refused(family)):
            return
        registers = self._map_registers(family)
        setting = self._setting(family, registers)
        translator = BlockTranslator(self._pair, setting, registers, self._placeholders, self._liveness)
        expanded: ExpandedBlocks = {}
        for name in family:
            try:
                expanded |= {
                    block: translator.expand(block) for block in self._blocks[name] if block not in expanded
                }
            except Refused as refusal:
                self._refuse(name, refusal)
        self._emit(self._not_refused(family), expanded, setting, registers)

    def _emit(
        self, family: _Family, expanded: ExpandedBlocks, setting: KernelSetting, registers: RegisterMap
    ) -> None:
        """Put the prologues, the descriptors and the code with its waits in the patch."""
        patch, startup = self.patch, self._pair.startup
        distinct = {id(expansion): expansion for expansions in expanded.values() for expansion in expansions}
        ops = [op for expansion in distinct.values() for op in expansion]
        idle = self._pair.waits(self._pair.target, ops)
        used = registers.on_target(registers.used)
        for op in ops:
            used |= op.effects.writes

        entering: dict[int, Scoreboard] = {}
        for name in family:
            kernel = self._code.kernels[name]
            entry, body = entries(kernel)[0], entries(kernel)[-1]
            prologue, leaving = idle.insert_waits([startup.prologue(kernel.descriptor)])
            patch.at_entry(entry, prologue if body == entry else [*prologue, jump(body)])
            entering[body] = leaving.joined(entering.get(body, idle))
            metadata = patch.metadata_of(name)
            patch.descriptors[name] = startup.describe(kernel.descriptor, metadata, used, setting.wgp_mode)
        for block, codes in with_waits(expanded, entering, idle).items():
            add_to_patch(patch, block, expanded[block], codes, self._placeholders)
