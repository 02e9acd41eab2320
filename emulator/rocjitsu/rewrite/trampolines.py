"""Patches code in place. What does not fit goes in a trampoline after it, with branches there and back."""

from collections.abc import Sequence

from rocjitsu.code.blocks import PlacedOp
from rocjitsu.code.flow import ControlFlowGraph
from rocjitsu.code.modes import in_clauses, starts_clause
from rocjitsu.code.references import PcRelativeReference, adds
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.rewrite.assembler import Assembler, OutOfReach
from rocjitsu.rewrite.edits import Edits, code_end_padding, movable
from rocjitsu.rewrite.elf.editor import ElfEditor
from rocjitsu.rewrite.elf.writer import ElfWriter
from rocjitsu.rewrite.fragments import (
    Branch,
    Fixup,
    Fragment,
    Label,
    Locate,
    Location,
    control,
    encoded,
    jump,
)


class Trampolines:
    """Applies edits without moving other code. `plan` fixes the size of the code, and `fill` its bytes."""

    def __init__(self, flow: ControlFlowGraph, edits: Edits, editor: ElfEditor) -> None:
        self._flow, self._target, self._edits = flow, flow.target, edits
        self._sections = [section for section in editor.sections if section.is_code]
        self._assembler = Assembler(flow.target)
        self._trampolines: list[tuple[list[Fragment], int]] = []  # each with its wave size

    @property
    def has_grown(self) -> bool:
        return bool(self._trampolines)

    def plan(self) -> bool:
        """Give whether the edits can be made in this way. If not, nothing has been changed."""
        outward = [each for each in self._flow.references.values() if self._leaves_code(each)]
        if len(self._sections) != 1 or self._edits.at_entry or not all(map(_has_literals, outward)):
            return False
        if not self._are_sites_movable():
            return False
        in_place = {op.pc: self._adjusted(each, op) for each in outward for op in each.ops if adds(op)}
        self._add_code(in_place)
        for fragments, lanes in self._trampolines:
            self._assembler.add(fragments, lanes)
        if self.has_grown:
            self._assembler.add([code_end_padding(self._target)])
        try:
            self._sections[0].data = bytes(self._assembler.relax())
        except OutOfReach:
            return False
        return True

    def fill(self, writer: ElfWriter) -> None:
        self._moved = writer.moved
        self._sections[0].data = self._assembler.code(self._sections[0].address, self.locate)

    def locate(self, location: Location) -> int:
        """The new address of a location."""
        if isinstance(location, Label):
            return self._sections[0].address + self._assembler.offsets[location]
        return self._moved(location)

    def extent(self, address: int, size: int) -> tuple[int, int]:
        """The new address and size of a symbol."""
        return address + self._sections[0].address - self._sections[0].original.address, size

    def _leaves_code(self, reference: PcRelativeReference) -> bool:
        return reference.address is not None and not self._flow.holds_code(reference.address)

    def _is_edited(self, op: PlacedOp) -> bool:
        return op.pc in self._edits.inserted or op.pc in self._edits.replaced

    def _are_sites_movable(self) -> bool:
        """Whether no edited op works with its own address, or belongs to a clause."""
        fixed = {op.pc for reference in self._flow.references.values() for op in reference.ops}
        for block in self._flow.blocks.values():
            if starts_clause(block):
                fixed |= in_clauses(block.ops)
        return fixed.isdisjoint([*self._edits.inserted, *self._edits.replaced])

    def _add_code(self, in_place: dict[int, Fixup]) -> None:
        """Copy the section, with the edits that fit and the adjusted additions in their places."""
        (text,), assembler = self._flow.texts, self._assembler
        done = text.address
        for block in sorted(self._flow.blocks.values(), key=lambda block: block.start):
            for op in block.ops:
                if op.pc == block.start or op.pc in in_place or self._is_edited(op):
                    assembler.add([text.data[done - text.address : op.pc - text.address]])
                    assembler.mark(op.pc)
                    fragments = [in_place[op.pc]] if op.pc in in_place else self._site(op, block.lanes)
                    assembler.add(fragments, block.lanes)
                    done = op.pc + len(op.data)
        assembler.add([text.data[done - text.address :]])

    def _site(self, op: PlacedOp, lanes: int) -> Sequence[Fragment]:
        """The code for an op's own place: its edits if they fit, and otherwise a branch to them."""
        if not self._is_edited(op):
            return [op.data]
        fragments = [*self._edits.inserted.get(op.pc, ()), *self._edits.replaced.get(op.pc, [movable(op)])]
        size = sum(self._size(fragment, lanes) for fragment in fragments)
        if size <= len(op.data):
            return [*fragments, *[control("s_nop")] * ((len(op.data) - size) // 4)]
        there, back = Label(("trampoline", op.pc)), Label(("after", op.pc))
        self._trampolines.append(([there, *fragments, jump(back)], lanes))
        return [jump(there), *[control("s_nop")] * (len(op.data) // 4 - 1), back]

    def _size(self, fragment: Fragment, lanes: int) -> int:
        if isinstance(fragment, Instruction):
            return len(encoded(self._target, fragment, lanes))
        if isinstance(fragment, Label | Branch):
            return 4 if isinstance(fragment, Branch) else 0
        return fragment.size if isinstance(fragment, Fixup) else len(fragment)

    def _adjusted(self, reference: PcRelativeReference, op: PlacedOp) -> Fixup:
        """An addition of a reference, with its literal adjusted to where the data has moved."""
        instruction, location = op.instruction, reference.address or 0
        kind, _, dwords, *_ = instruction.operands["src1"]
        is_high = instruction.operands["dst"].value != reference.register

        def code(pc: int, locate: Locate) -> bytes:
            distance = locate(location) - locate(reference.ops[0].pc) - 4
            value = (distance >> 32 if is_high else distance) % (1 << (64 if kind is Kind.LITERAL64 else 32))
            source = Operand(kind, value, dwords) if kind is not Kind.INLINE else instruction.operands["src1"]
            return encoded(
                self._target, instruction._replace(operands={**instruction.operands, "src1": source})
            )

        return Fixup(len(op.data), code)


def _has_literals(reference: PcRelativeReference) -> bool:
    """Whether a reference can be adjusted in place. Its high half may be inline: its sign cannot change."""
    additions = [op.instruction.operands["src1"].kind for op in reference.ops if adds(op)]
    is_complete = adds(reference.ops[-1]) and Kind.SGPR not in additions
    return is_complete and additions[0] in (Kind.LITERAL, Kind.LITERAL64)
