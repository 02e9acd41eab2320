"""Where the address in a pair of scalar registers comes from, found by walking code backwards."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto

from rocjitsu.code.blocks import Block, Step
from rocjitsu.code.references import Reference
from rocjitsu.isa.effects import named_by
from rocjitsu.isa.instruction import Kind, Operand

_LOADS = ("s_load_dwordx2", "s_load_b64")
_COPIES = ("s_mov_b64", "s_mov_b32", "s_cselect_b64", "s_cselect_b32")
_MOST_LOADS = 2  # of a pointer through a pointer


class Unknown(Enum):
    GIVEN = auto()  # it was there when the kernel or function started
    FETCHED = auto()  # from memory or from a lane
    COMPUTED = auto()


Origin = int | Unknown


class Pointers:
    """`references` are by the PC of their last steps, and `table` has the pointers of the GOT."""

    def __init__(
        self,
        predecessors: Mapping[int, Sequence[Block]],
        entries: set[int],
        references: Mapping[int, Reference],
        table: Mapping[int, int],
    ) -> None:
        self._predecessors, self._entries = predecessors, entries
        self._references, self._table = references, table

    def origins(self, block: Block, index: int, pair: Operand, loads: int = 0) -> set[Origin]:
        """What a pair may hold before a step. A call is taken to keep it, or its caller would not use it."""
        if pair.kind is not Kind.SGPR:
            return {Unknown.COMPUTED}
        found: set[Origin] = set()
        waiting = [(block, index, pair)]
        seen = set(waiting)
        while waiting:
            block, index, pair = waiting.pop()
            earlier = []
            if (index := self._last_write(block, index, named_by(pair))) < 0:
                earlier = [(each, len(each.steps), pair) for each in self._predecessors.get(block.start, ())]
                found |= {Unknown.GIVEN} if block.start in self._entries else set()
            elif (instruction := block.steps[index].instruction).name == "s_mov_b64" and (
                instruction.operands["src0"].kind is Kind.SGPR
            ):
                earlier = [(block, index, instruction.operands["src0"])]
            else:
                found |= self._made_by(block, index, pair, loads)
            waiting += set(earlier) - seen
            seen.update(earlier)
        return found

    def _last_write(self, block: Block, before: int, registers: int) -> int:
        indices = reversed(range(before if block.summary.writes & registers else 0))
        return next((index for index in indices if block.steps[index].effects.writes & registers), -1)

    def _made_by(self, block: Block, index: int, pair: Operand, loads: int) -> set[Origin]:
        step = block.steps[index]
        reference, instruction = self._references.get(step.pc), step.instruction
        if reference and reference.address is not None and reference.register == pair.value:
            return {reference.address}
        if _loads_at_constant_offset(step, pair) and loads < _MOST_LOADS:
            offset = instruction.modifiers.get("offset", 0)
            return {
                self._table.get(place + offset, Unknown.FETCHED)
                if isinstance(place, int)
                else Unknown.FETCHED
                for place in self.origins(block, index, instruction.operands["base"], loads + 1)
            }
        is_arithmetic = instruction.encoding.startswith("SOP") and instruction.name not in _COPIES
        return {Unknown.COMPUTED if is_arithmetic else Unknown.FETCHED}


def _loads_at_constant_offset(step: Step, pair: Operand) -> bool:
    name, operands = step.instruction.name, step.instruction.operands
    return name in _LOADS and operands["dst"] == pair and "soffset" not in operands
