"""Finds where the address in a pair of scalar registers comes from, by walking the code backwards."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

from rocjitsu.code.blocks import BasicBlock, PlacedOp
from rocjitsu.code.references import PcRelativeReference
from rocjitsu.isa.effects import named_by
from rocjitsu.isa.instruction import Kind, Operand
from rocjitsu.isa.properties import original_name
from rocjitsu.isa.units import SCALAR_ALU

_COPIES = ("s_mov_b64", "s_mov_b32", "s_cselect_b64", "s_cselect_b32")
_MAX_LOADS = 2  # of a pointer through a pointer


class UnknownOrigin(Enum):
    """Where a pointer came from, when its value is not known."""

    GIVEN = auto()  # it was there when the kernel or function started
    FETCHED = auto()  # from memory or from a lane
    COMPUTED = auto()


Origin = int | UnknownOrigin


class PointerAnalysis:
    """Finds the reaching definitions of a pair of scalar registers.

    `references` are by the PC of their last ops, and `got` has the pointers of the global offset table.
    """

    def __init__(
        self,
        predecessors: Mapping[int, Sequence[BasicBlock]],
        entries: set[int],
        references: Mapping[int, PcRelativeReference],
        got: Mapping[int, int],
    ) -> None:
        self._predecessors, self._entries = predecessors, entries
        self._references, self._got = references, got

    def origins(self, block: BasicBlock, index: int, pair: Operand, loads: int = 0) -> set[Origin]:
        """What a pair may hold before an op. A call is taken to keep it, or its caller would not use it."""
        if pair.kind is not Kind.SGPR:
            return {UnknownOrigin.COMPUTED}
        found: set[Origin] = set()
        worklist = [(block, index, pair)]
        seen = set(worklist)
        while worklist:
            block, index, pair = worklist.pop()
            earlier = []
            index = self._last_write(block, index, named_by(pair))
            if index < 0:
                earlier = [(each, len(each.ops), pair) for each in self._predecessors.get(block.start, ())]
                if block.start in self._entries:
                    found.add(UnknownOrigin.GIVEN)
            elif source := _copied_pair(block.ops[index]):
                earlier = [(block, index, source)]
            else:
                found |= self._made_by(block, index, pair, loads)
            worklist += set(earlier) - seen
            seen.update(earlier)
        return found

    def _last_write(self, block: BasicBlock, before: int, registers: int) -> int:
        """The index of the last op before another that writes some registers, or -1."""
        indices = reversed(range(before)) if block.summary.writes & registers else ()
        return next((index for index in indices if block.ops[index].effects.writes & registers), -1)

    def _made_by(self, block: BasicBlock, index: int, pair: Operand, loads: int) -> set[Origin]:
        """What the op at an index leaves in a pair."""
        op = block.ops[index]
        reference, instruction = self._references.get(op.pc), op.instruction
        if reference and reference.address is not None and reference.register == pair.value:
            return {reference.address}
        if _loads_at_constant_offset(op, pair) and loads < _MAX_LOADS:
            offset = instruction.modifiers.get("offset", 0)
            places = self.origins(block, index, instruction.operands["base"], loads + 1)
            return {self._loaded_from(place, offset) for place in places}
        is_arithmetic = instruction.encoding in SCALAR_ALU and instruction.name not in _COPIES
        return {UnknownOrigin.COMPUTED if is_arithmetic else UnknownOrigin.FETCHED}

    def _loaded_from(self, base: Origin, offset: int) -> Origin:
        if isinstance(base, int) and base + offset in self._got:
            return self._got[base + offset]
        return UnknownOrigin.FETCHED


def _copied_pair(op: PlacedOp) -> Operand | None:
    """The pair of SGPRs that an op copies, if it does just that."""
    name, operands = op.instruction.name, op.instruction.operands
    return operands["src0"] if name == "s_mov_b64" and operands["src0"].kind is Kind.SGPR else None


def _loads_at_constant_offset(op: PlacedOp, pair: Operand) -> bool:
    name, operands = op.instruction.name, op.instruction.operands
    return original_name(name) == "s_load_dwordx2" and operands["dst"] == pair and "soffset" not in operands
