"""Lays out all of an object's code anew, block by block, in the order that it had."""

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from rocjitsu.code.descriptor import KernelDescriptor
from rocjitsu.code.flow import PRELOAD_PROLOGUE, Block, Flow, Step, entries
from rocjitsu.code.references import Reference
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction
from rocjitsu.rewrite.assembly import Assembly
from rocjitsu.rewrite.edits import Edits, end_of_code, in_clauses, movable
from rocjitsu.rewrite.elf.editor import ElfEditor
from rocjitsu.rewrite.elf.writer import ElfWriter
from rocjitsu.rewrite.pieces import Label, Piece, Place, address_of, control, jump

_ENTRY_ALIGNMENT = 256
_STEPS_BETWEEN_GAPS = 251
_pc_of, _data_of = attrgetter("pc"), attrgetter("data")
_TRAP = (control("s_trap", 2), control("s_endpgm"))


def _entry(address: int) -> Label:
    return Label(("entry", address))


def _end(address: int) -> Label:
    return Label(("end", address))


class Layout:
    def __init__(
        self,
        flow: Flow,
        target: Target,
        blocks: Sequence[Block],
        edits: Edits,
        descriptors: Mapping[str, bytes],
        editor: ElfEditor,
    ) -> None:
        self._flow, self._target, self._edits, self._editor = flow, target, edits, editor
        self._blocks = {block.start: block for block in blocks}
        self._assembly = Assembly(target)
        starts = {text.address for text in flow.texts}
        self._section, *self._other_sections = [
            section for section in editor.sections if section.is_code and section.original.address in starts
        ]
        kernels = flow.code.kernels
        self._preloads = {
            entries(kernels[name])[0]: KernelDescriptor.parse(data, target).has_preload_prologue(target)
            for name, data in descriptors.items()
        }
        self._remade = {pc: pieces for each in flow.references.values() for pc, pieces in self._remake(each)}
        used = {each.address for each in flow.references.values() if each.address is not None}
        named = {each.entry.value for table in editor.symbols.values() for each in table if each.section}
        self._named = used | named
        self._noted = sorted({*edits.inserted, *edits.replaced, *self._remade, *self._named})
        self._data = dict(self._data_in_code(used | {each.start for each in flow.data_in_code}))
        self._starts = sorted({*self._blocks, *self._data, *self._preloads, *flow.functions})
        self._ends: list[int] = []

    def settle(self) -> None:
        assembly = self._assembly
        prologues = {
            start: entry
            for entry, preloads in self._preloads.items()
            if preloads
            for start in self._starts_in_prologue(entry)
        }
        for entry, starts in groupby(self._starts, prologues.get):
            if entry is not None:
                self._add_prologue(entry, list(starts))
                continue
            for start in starts:
                if start in self._preloads:
                    self._align_entry(start)
                self._add(start)
        assembly.align(_ENTRY_ALIGNMENT // 2)
        assembly.add([end_of_code(self._target)])
        self._section.data = bytes(assembly.settle())
        self._editor.drop(self._other_sections)
        self._marks = sorted(place for place in assembly.offsets if isinstance(place, int))
        self._ends = sorted(set(self._ends))

    def fill(self, writer: ElfWriter) -> None:
        self._moved = writer.moved
        self._section.data = self._assembly.code(self._section.address, self.locate)

    def locate(self, place: Place) -> int:
        """Code that was left out is found where the next that was kept is."""
        offsets = self._assembly.offsets
        if isinstance(place, Label) or place in offsets:
            return self._section.address + offsets[place]
        if not self._flow.holds_code(place):
            return self._moved(place)
        index = bisect_right(self._marks, place)
        if index and place - (start := self._marks[index - 1]) < len(self._data.get(start, b"")):
            return self.locate(start) + place - start
        return self.locate(self._marks[index] if index < len(self._marks) else _end(self._ends[-1]))

    def extent(self, address: int, size: int) -> tuple[int, int]:
        if any(address == text.end for text in self._flow.texts) and not size:  # a label at the very end
            return self._section.address + self._section.size, 0
        if not self._flow.holds_code(address):
            return self._moved(address), size
        start = self.locate(_entry(address) if address in self._preloads else address)
        if any(address in data for data in self._flow.data_in_code):
            return start, size
        last = bisect_right(self._ends, address + size) - 1
        has_code = size and last >= 0 and self._ends[last] > address
        return start, self.locate(_end(self._ends[last])) - start if has_code else 0

    def _starts_in_prologue(self, entry: int) -> list[int]:
        return self._starts[
            bisect_left(self._starts, entry) : bisect_left(self._starts, entry + PRELOAD_PROLOGUE)
        ]

    def _align(self, like: int) -> None:
        self._assembly.align(_ENTRY_ALIGNMENT, like - self._section.original.address)

    def _align_entry(self, entry: int) -> None:
        self._align(0)
        self._assembly.mark(_entry(entry))

    def _add_prologue(self, entry: int, starts: list[int]) -> None:
        """The two entries of a kernel that preloads must stay as far apart as they are."""
        assembly, second = self._assembly, entry + PRELOAD_PROLOGUE
        blocks = [self._blocks[start] for start in starts if start in self._blocks]
        changes: list[Container[int]] = [*self._edits, self._remade]
        is_changed = any(step.pc in each for block in blocks for step in block.steps for each in changes)
        self._align_entry(entry)
        if not blocks or not (is_changed or second in self._edits.at_entry):
            for start in starts:
                self._add(start, islands=False)
            self._align(0)
            assembly.add(() if blocks else _TRAP)
            return
        prologue, body = Label(("prologue", entry)), Label(("body", entry))
        assembly.add([jump(prologue)])
        self._align(0)
        assembly.add([jump(body), prologue])
        for start in starts:
            self._add(start)
        assembly.add([jump(second), body] if blocks[-1].end == second else [body])

    def _add(self, start: int, islands: bool = True) -> None:
        """A block, some data, or a trap in the place of code that is left out."""
        assembly, block, data = self._assembly, self._blocks.get(start), self._data.get(start)
        if data:
            self._align(start)
        assembly.add(self._edits.at_entry.get(start, ()), block.lanes if block else None)
        assembly.mark(start)
        if block and block.steps:
            self._add_steps(block, islands)
        else:
            assembly.add([data] if data else _TRAP)
        end = block.end if block else start + (len(data) if data else 4)
        if end > start and end not in self._ends[-1:]:
            assembly.mark(_end(end))
            self._ends.append(end)

    def _add_steps(self, block: Block, islands: bool) -> None:
        """Those that need no care go in runs. Islands may come before any other, so some are singled out."""
        assembly, steps = self._assembly, block.steps
        noted = self._noted[bisect_left(self._noted, block.start) : bisect_left(self._noted, block.end)]
        indices = {bisect_left(steps, pc, hi=len(steps) - 1, key=_pc_of) for pc in noted}
        claused = in_clauses(steps) if "s_clause" in block.summary.names else set()
        done = 0
        for index in sorted(indices.union(range(0, len(steps), _STEPS_BETWEEN_GAPS), [len(steps) - 1])):
            step = steps[index]
            assembly.add([self._unchanged(steps[done:index])] if done < index else ())
            if step.pc in self._named and index:
                assembly.mark(step.pc)
            if islands and step.pc not in claused:
                assembly.allow_islands()
            assembly.add([*self._edits.inserted.get(step.pc, ()), *self._pieces(step)], block.lanes)
            done = index + 1

    def _pieces(self, step: Step) -> Sequence[Piece]:
        if step.pc in self._remade:
            return self._remade[step.pc]
        if step.pc in self._edits.replaced:
            return self._edits.replaced[step.pc]
        piece = movable(step)
        return [self._unchanged([step]) if isinstance(piece, bytes) else piece]

    def _unchanged(self, steps: Sequence[Step]) -> bytes:
        if self._target != self._flow.target:
            pc, instruction, *_ = steps[0]
            raise ValueError(f"{instruction.name} at {pc:#x} was not replaced for {self._target.name}")
        return b"".join(map(_data_of, steps))

    def _remake(self, reference: Reference) -> Iterator[tuple[int, Sequence[Piece]]]:
        """The last step makes the whole address. The others stay as wait states if anything lies between."""
        *earlier, last = reference.steps
        if reference.address is not None:
            is_one_run = last.pc - earlier[0].pc == sum(len(step.data) for step in earlier)
            filler: list[Instruction] = [] if is_one_run else [control("s_nop")]
            yield from ((step.pc, filler) for step in earlier)
            yield last.pc, [address_of(self._target, reference.register, reference.address)]

    def _data_in_code(self, addresses: set[int]) -> Iterator[tuple[int, bytes]]:
        """The stretches between blocks that hold any of some addresses."""
        blocks = sorted(self._flow.blocks.values(), key=lambda block: block.start)
        for address in addresses:
            for text in (text for text in self._flow.texts if text.address <= address < text.end):
                index = bisect_right(blocks, address, key=lambda block: block.start)
                start = max(blocks[index - 1].end if index else 0, text.address)
                end = min(blocks[index].start if index < len(blocks) else text.end, text.end)
                if start <= address and address not in self._flow.blocks:
                    data = text.data[start - text.address : end - text.address]
                    yield start, data + bytes(-len(data) % 4)
