"""Changes to a code object, gathered by the PCs of the original and then applied all at once."""

import copy
import struct
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from rocjitsu.code.descriptor import DESCRIPTOR_BYTES
from rocjitsu.code.flow import Block, Exit, Flow, entries
from rocjitsu.code.image import stored_pointers
from rocjitsu.code.processors import flags_for
from rocjitsu.code.reading import part
from rocjitsu.isa.features import Target
from rocjitsu.rewrite.edits import Edits
from rocjitsu.rewrite.elf.editor import ElfEditor
from rocjitsu.rewrite.elf.writer import ElfWriter
from rocjitsu.rewrite.layout import Layout
from rocjitsu.rewrite.pieces import Piece
from rocjitsu.rewrite.refusal import Refused
from rocjitsu.rewrite.trampolines import Trampolines

_ENTRY_OFFSET, _ENTRY_OFFSET_AT = struct.Struct("<q"), 16


class Patch:
    """Code outside the flow is not kept, so that is usually `whole`. With another `target`, each instruction
    must be replaced, but for branches and the steps of `flow.references`: those are always made anew.

    A patch is applied once, by `laid_out` or `with_trampolines`. Either may raise `Refused`.
    """

    def __init__(self, flow: Flow, target: Target | None = None) -> None:
        self.flow, self.code, self.target = flow, flow.code, target or flow.target
        self.elf = ElfEditor(self.code)
        self.flags = self.code.elf.header.flags if target is None else flags_for(target)
        self.descriptors = {
            name: self._descriptor(name) for name in self.code.kernels
        }  # but for their entries
        self._edits = Edits({}, {}, {})
        self._blocks = sorted(flow.blocks.values(), key=lambda block: block.start)
        if target is not None and "amdhsa.target" in self.metadata:
            self.metadata["amdhsa.target"] = f"amdgcn-amd-amdhsa--{target.name}"

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The object's metadata, to be changed in place. A kernel's `.args` are shared with the original."""
        metadata = dict(self.code.metadata)
        if "amdhsa.kernels" in metadata:
            metadata["amdhsa.kernels"] = list(map(copy.copy, metadata["amdhsa.kernels"]))
        return metadata

    def metadata_of(self, kernel: str) -> dict[str, Any]:
        return self._metadata_by_symbol.get(f"{kernel}.kd", {})

    def insert(self, pc: int, pieces: Sequence[Piece]) -> None:
        """Run some code before an instruction, however a wave comes to it."""
        self._edits.inserted.setdefault(pc, []).extend(pieces)

    def replace(self, pc: int, pieces: Sequence[Piece]) -> None:
        self._edits.replaced[pc] = pieces

    def at_entry(self, entry: int, pieces: Sequence[Piece]) -> None:
        """Run some code when a wave starts at one of `flow.entries`, but not when it branches there."""
        self._edits.at_entry.setdefault(entry, []).extend(pieces)

    def keep_only(self, kernels: Iterable[str]) -> None:
        """Leave out the code that these do not reach. Other kernels and functions then only trap."""
        self._blocks = self.flow.reachable_from(
            entry for name in kernels for entry in entries(self.code.kernels[name])
        )

    def check(self, blocks: Iterable[Block], kernel: str | None = None) -> None:
        """Refuse blocks that cannot be moved."""
        for block in blocks:
            if block.exit is Exit.ILLEGAL:
                raise self.refusal(block.end, block.problem, kernel)
            if block.exit is Exit.UNRESOLVED:
                raise self.refusal(block.steps[-1].pc, block.problem, kernel)
            if any(
                self.flow.blocks[start].lanes != block.lanes for start in block.successors + block.callees
            ):
                raise self.refusal(
                    block.steps[-1].pc, "it leads to code that waves of both sizes run", kernel
                )
            for pc in self._loose:
                if block.start <= pc < block.end:
                    raise self.refusal(pc, "it uses its PC otherwise than by adding a constant", kernel)

    def refusal(self, pc: int, reason: str, kernel: str | None = None) -> Refused:
        """One that names a kernel which reaches the PC, or else the function that holds it."""
        for name in self.flow.kernels if kernel is None else ():
            if any(
                block.start <= pc < block.end + (block.exit is Exit.ILLEGAL)
                for block in self.flow.reachable(name)
            ):
                return Refused(name, pc, reason)
        holders = (each.name for each in self.code.symbols if each.address <= pc < each.address + each.size)
        return Refused(kernel or next(holders, None), pc, reason)

    def laid_out(self) -> bytes:
        """The object with all its reachable code laid out anew. Its debug information is dropped."""
        self.check(self._blocks)
        for place in stored_pointers(self.code):
            if self.flow.holds_code(place):
                raise self.refusal(place, "the loader changes this code by a relocation")
        layout = Layout(self.flow, self.target, self._blocks, self._edits, self.descriptors, self.elf)
        layout.settle()
        self.elf.drop_debug_information()
        return self._write(layout)

    def with_trampolines(self) -> bytes:
        """The object with its code where it was, and what does not fit there reached by branches after it.

        Where that cannot be, as when a branch would not reach so far, it is `laid_out` instead.
        """
        trampolines = Trampolines(self.flow, self._edits, self.elf)
        if self.target != self.flow.target or not trampolines.settle():
            return self.laid_out()
        if trampolines.has_grown or self._is_metadata_changed or self.elf.has_new_symbols:
            self.check(self._blocks)
            self.elf.drop_debug_information()
        return self._write(trampolines)

    def _write(self, text: Layout | Trampolines) -> bytes:
        if self._is_metadata_changed:
            self.elf.set_metadata(self.metadata)
        self.elf.header = self.elf.header._replace(flags=self.flags)
        writer = ElfWriter(self.elf)
        text.fill(writer)
        stored = {}
        for name, descriptor in self.descriptors.items():
            kernel = self.code.kernels[name]
            address, data = text.locate(kernel.descriptor_address), bytearray(descriptor)
            _ENTRY_OFFSET.pack_into(data, _ENTRY_OFFSET_AT, text.extent(entries(kernel)[0], 0)[0] - address)
            stored[address] = bytes(data)
        return writer.finish(text.locate, text.extent, stored)

    def _descriptor(self, kernel: str) -> bytes:
        address = self.code.kernels[kernel].descriptor_address
        section = self.elf.section_at(address)
        start = address - section.original.address
        return bytes(part(memoryview(section.data), start, DESCRIPTOR_BYTES, f"the descriptor of {kernel}"))

    @property
    def _is_metadata_changed(self) -> bool:
        return "metadata" in vars(self) and self.metadata != self.code.metadata

    @cached_property
    def _metadata_by_symbol(self) -> dict[Any, dict[str, Any]]:
        described = self.metadata.get("amdhsa.kernels", [])
        return {str(each.get(".symbol")): each for each in described if isinstance(each, dict)}

    @cached_property
    def _loose(self) -> list[int]:
        return [pc for pc, reference in self.flow.references.items() if reference.address is None]
