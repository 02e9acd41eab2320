"""Changes code where it stands. What does not fit goes after it, with a branch there and one back."""

from collections.abc import Sequence

from rocjitsu.code.flow import Flow, Step
from rocjitsu.code.references import Reference
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.rewrite.assembly import Assembly, OutOfReach
from rocjitsu.rewrite.edits import Edits, end_of_code, in_clauses, movable
from rocjitsu.rewrite.elf.editor import ElfEditor
from rocjitsu.rewrite.elf.writer import ElfWriter
from rocjitsu.rewrite.pieces import Branch, Label, Late, Locate, Piece, Place, control, encoded, jump

_ADDITIONS = ("s_add_u32", "s_add_co_u32", "s_addc_u32", "s_add_co_ci_u32", "s_add_nc_u64")


class Trampolines:
    def __init__(self, flow: Flow, edits: Edits, editor: ElfEditor) -> None:
        self._flow, self._target, self._edits = flow, flow.target, edits
        self._sections = [section for section in editor.sections if section.is_code]
        self._assembly = Assembly(flow.target)
        self._trampolines: list[tuple[list[Piece], int]] = []  # each with its wave size

    @property
    def has_grown(self) -> bool:
        return bool(self._trampolines)

    def settle(self) -> bool:
        """Gives whether the edits can be made in this way. If not, nothing has been changed."""
        outward = [each for each in self._flow.references.values() if self._leaves_code(each)]
        if len(self._sections) != 1 or self._edits.at_entry or not all(map(_has_literals, outward)):
            return False
        if not self._are_sites_movable():
            return False
        in_place = {
            step.pc: self._adjusted(each, step) for each in outward for step in each.steps if _adds(step)
        }
        self._add_code(in_place)
        for pieces, lanes in self._trampolines:
            self._assembly.add(pieces, lanes)
        self._assembly.add([end_of_code(self._target)] * self.has_grown)
        try:
            self._sections[0].data = bytes(self._assembly.settle())
        except OutOfReach:
            return False
        return True

    def fill(self, writer: ElfWriter) -> None:
        self._moved = writer.moved
        self._sections[0].data = self._assembly.code(self._sections[0].address, self.locate)

    def locate(self, place: Place) -> int:
        if isinstance(place, Label):
            return self._sections[0].address + self._assembly.offsets[place]
        return self._moved(place)

    def extent(self, address: int, size: int) -> tuple[int, int]:
        return address + self._sections[0].address - self._sections[0].original.address, size

    def _leaves_code(self, reference: Reference) -> bool:
        return reference.address is not None and not self._flow.holds_code(reference.address)

    def _is_edited(self, step: Step) -> bool:
        return step.pc in self._edits.inserted or step.pc in self._edits.replaced

    def _are_sites_movable(self) -> bool:
        """An instruction that works with its own address cannot be moved, nor can one leave its clause."""
        fixed = {step.pc for reference in self._flow.references.values() for step in reference.steps}
        for block in self._flow.blocks.values():
            if "s_clause" in block.summary.names:
                fixed |= in_clauses(block.steps)
        return fixed.isdisjoint([*self._edits.inserted, *self._edits.replaced])

    def _add_code(self, in_place: dict[int, Late]) -> None:
        (text,), assembly = self._flow.texts, self._assembly
        done = text.address
        for block in sorted(self._flow.blocks.values(), key=lambda block: block.start):
            for step in block.steps:
                if step.pc == block.start or step.pc in in_place or self._is_edited(step):
                    assembly.add([text.data[done - text.address : step.pc - text.address]])
                    assembly.mark(step.pc)
                    pieces = [in_place[step.pc]] if step.pc in in_place else self._site(step, block.lanes)
                    assembly.add(pieces, block.lanes)
                    done = step.pc + len(step.data)
        assembly.add([text.data[done - text.address :]])

    def _site(self, step: Step, lanes: int) -> Sequence[Piece]:
        """What stands in an instruction's place."""
        if not self._is_edited(step):
            return [step.data]
        pieces = [*self._edits.inserted.get(step.pc, ()), *self._edits.replaced.get(step.pc, [movable(step)])]
        size = sum(self._size(piece, lanes) for piece in pieces)
        if size <= len(step.data):
            return [*pieces, *[control("s_nop")] * ((len(step.data) - size) // 4)]
        there, back = Label(("trampoline", step.pc)), Label(("after", step.pc))
        self._trampolines.append(([there, *pieces, jump(back)], lanes))
        return [jump(there), *[control("s_nop")] * (len(step.data) // 4 - 1), back]

    def _size(self, piece: Piece, lanes: int) -> int:
        if isinstance(piece, Instruction):
            return len(encoded(self._target, piece, lanes))
        if isinstance(piece, Label | Branch):
            return 4 * isinstance(piece, Branch)
        return piece.size if isinstance(piece, Late) else len(piece)

    def _adjusted(self, reference: Reference, step: Step) -> Late:
        """An addition whose literal follows the data."""
        instruction, place = step.instruction, reference.address or 0
        kind, _, dwords, *_ = instruction.operands["src1"]
        is_high = instruction.operands["dst"].value != reference.register

        def code(pc: int, locate: Locate) -> bytes:
            distance = locate(place) - locate(reference.steps[0].pc) - 4
            value = (distance >> 32 * is_high) % (1 << (64 if kind is Kind.LITERAL64 else 32))
            source = Operand(kind, value, dwords) if kind is not Kind.INLINE else instruction.operands["src1"]
            return encoded(
                self._target, instruction._replace(operands={**instruction.operands, "src1": source})
            )

        return Late(len(step.data), code)


def _adds(step: Step) -> bool:
    return step.instruction.name in _ADDITIONS


def _has_literals(reference: Reference) -> bool:
    """Whether it is as compilers make it. Data stays on its side of code, so a high half may be inline."""
    additions = [step.instruction.operands["src1"].kind for step in reference.steps if _adds(step)]
    is_complete = _adds(reference.steps[-1]) and Kind.SGPR not in additions
    return is_complete and additions[0] in (Kind.LITERAL, Kind.LITERAL64)
