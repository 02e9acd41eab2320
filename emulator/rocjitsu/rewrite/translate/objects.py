"""Translates a code object, kernel by kernel."""

from collections.abc import Iterator
from functools import cache, partial

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import Block, Flow, entries
from rocjitsu.code.liveness import Liveness
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.selectors import VGPR_COUNT
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.pieces import jump
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.translate import startup
from rocjitsu.rewrite.translate.blocks import (
    BlockTranslator,
    Expansions,
    put_in_place,
    stand_ins_for_addresses,
    with_waits,
)
from rocjitsu.rewrite.translate.catalog import LANES
from rocjitsu.rewrite.translate.emitter import Setting
from rocjitsu.rewrite.translate.registers import Allocation, extent
from rocjitsu.rewrite.translate.waits import Pending, Waiter, exposed_scalars

_LARGEST_WORKGROUP = 1024
_VGPRS_OF_A_SIMD, _SIMDS_OF_A_UNIT = 768, 2  # in waves of 64 lanes
_ROOM_FOR_TEMPORARIES = 36  # and for the granule in which registers are given out


class Translation:
    """Each kernel ends up either in `patch` or among the `refusals`."""

    def __init__(self, code: CodeObject, target: Target) -> None:
        self.refusals: dict[str, Refused] = {}
        self._code, self._target = code, target
        self._flow = flow = Flow(code, whole=True)
        self.patch = Patch(flow, target)
        self._liveness = cache(partial(Liveness, flow))
        self._remade = stand_ins_for_addresses(flow, self.patch)
        self._blocks: dict[str, list[Block]] = {}
        for name in code.kernels:
            try:
                self._blocks[name] = self._admit(name)
            except Refused as refusal:
                self.refusals[name] = refusal
        for family in self._families():
            try:
                self._translate(family)
            except Refused as refusal:
                self.refusals |= {name: Refused(name, refusal.pc, refusal.reason) for name in family}
        self.patch.keep_only(name for name in code.kernels if name not in self.refusals)

    def _admit(self, name: str) -> list[Block]:
        kernel = self._code.kernels[name]
        if reason := startup.objection(kernel.descriptor, self._target):
            raise Refused(name, entries(kernel)[0], reason)
        blocks = self._flow.reachable(name)
        self.patch.check(blocks, name)
        return blocks

    def _families(self) -> Iterator[list[str]]:
        """Kernels that share a function must agree on where its registers go."""
        owners: dict[Block, str] = {}
        families = {name: [name] for name in self._blocks}
        for name, blocks in self._blocks.items():
            for relative in {owners.setdefault(block, name) for block in blocks}:
                if families[relative] is not families[name]:
                    merged = families[relative] + families[name]
                    families.update(dict.fromkeys(merged, merged))
        yield from {id(family): family for family in families.values()}.values()

    def _reached_by(self, family: list[str]) -> list[Block]:
        return sorted(
            {block for name in family for block in self._blocks[name]}, key=lambda block: block.start
        )

    def _allocate(self, family: list[str]) -> Allocation:
        blocks, descriptors = (
            self._reached_by(family),
            [self._code.kernels[name].descriptor for name in family],
        )
        allocation = Allocation.of(self._code.target, blocks, descriptors)
        if allocation.vgprs > VGPR_COUNT:
            pc = allocation.first_to_overflow(blocks) or blocks[0].start
            raise Refused(
                None,
                pc,
                f"it needs {allocation.vgprs} vector registers, and {self._target.name} has {VGPR_COUNT}",
            )
        return allocation

    def _setting(self, family: list[str], allocation: Allocation) -> Setting:
        kernels = [self._code.kernels[name] for name in family]
        modes = {(kernel.descriptor.ieee_mode, kernel.descriptor.dx10_clamp) for kernel in kernels}
        if len(modes) > 1:
            raise Refused(None, entries(kernels[0])[0], "it shares a function with a kernel in another mode")
        sizes = (self.patch.metadata_of(name).get(".max_flat_workgroup_size") for name in family)
        largest = max(size if isinstance(size, int) else _LARGEST_WORKGROUP for size in sizes)
        waves_of_a_simd = -(-largest // (LANES * _SIMDS_OF_A_UNIT))
        spread = waves_of_a_simd * (allocation.vgprs + _ROOM_FOR_TEMPORARIES) > _VGPRS_OF_A_SIMD
        return Setting(self._code.target, self._target, allocation.first_agpr, *modes.pop(), spread)

    def _fitting(self, family: list[str]) -> list[str]:
        """Refuse the kernels that are too large by themselves, so that their relatives need not be."""
        for name in family if len(family) > 1 else ():
            try:
                self._allocate([name])
            except Refused as refusal:
                self.refusals[name] = Refused(name, refusal.pc, refusal.reason)
        return [name for name in family if name not in self.refusals]

    def _translate(self, family: list[str]) -> None:
        if not (family := self._fitting(family)):
            return
        allocation = self._allocate(family)
        setting = self._setting(family, allocation)
        translator = BlockTranslator(setting, allocation, self._remade, self._liveness)
        expanded: dict[Block, Expansions] = {}
        for name in family:
            try:
                expanded |= {
                    each: translator.expand(each) for each in self._blocks[name] if each not in expanded
                }
            except Refused as refusal:
                self.refusals[name] = Refused(name, refusal.pc, refusal.reason)
        self._finish([name for name in family if name not in self.refusals], expanded, setting, allocation)

    def _finish(
        self, family: list[str], expanded: dict[Block, Expansions], setting: Setting, allocation: Allocation
    ) -> None:
        distinct = {id(steps): steps for expansions in expanded.values() for steps in expansions}
        steps = [each for expansion in distinct.values() for each in expansion]
        waiter = partial(Waiter, self._target, exposed_scalars(steps))
        used = allocation.folded(allocation.used)
        for each in steps:
            used |= each.effects.writes

        entering: dict[int, Pending] = {}
        for name in family:
            kernel, starter = self._code.kernels[name], waiter(Pending())
            first, body = entries(kernel)[0], entries(kernel)[-1]
            code = starter.follow(startup.prologue(kernel.descriptor, self._target))
            self.patch.at_entry(first, [*code, *[jump(body)] * (body != first)])
            entering[body] = starter.pending.joined(entering.get(body, Pending()))
            self._describe(name, used, setting.spread)
        for block, codes in with_waits(waiter, expanded, entering):
            put_in_place(self.patch, block, expanded[block], codes, self._remade)

    def _describe(self, name: str, used: int, spread: bool) -> None:
        vgprs, descriptors = extent(used, Kind.VGPR), self.patch.descriptors
        descriptors[name] = startup.translated_descriptor(descriptors[name], vgprs, spread)
        if metadata := self.patch.metadata_of(name):
            metadata.pop(".agpr_count", None)
            metadata[".vgpr_count"], metadata[".sgpr_count"] = vgprs, extent(used, Kind.SGPR) + 2  # with VCC
            metadata[".workgroup_processor_mode"] = int(spread)
