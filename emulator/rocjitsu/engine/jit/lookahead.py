"""Finds which registers the code after a PC may read, whether or not a wave has reached that code yet."""

from collections import deque
from contextlib import suppress
from functools import partial, reduce

from rocjitsu.code.blocks import PlacedOp, decoded
from rocjitsu.engine.abi.state import FIRST_AGPR, SCALAR_REGISTERS
from rocjitsu.engine.jit.liveness import ALL_LIVE, NONE_LIVE, Live, live_before
from rocjitsu.engine.jit.masks import covering_masks
from rocjitsu.engine.jit.threaded_code import ThreadedCode
from rocjitsu.engine.traces.tree import Needed
from rocjitsu.isa import branches
from rocjitsu.isa.decode import instruction_size
from rocjitsu.isa.effects import AGPRS, EXEC, FIRST_BIT
from rocjitsu.isa.instruction import DecodeError, Kind
from rocjitsu.isa.properties import traits_of
from rocjitsu.isa.traits import Trait
from rocjitsu.memory.address_space import BadAddress

_REACH = 1500  # instructions that one search decodes; beyond them, every register counts as live


def scalar_numbers(registers: int) -> int:
    """The scalar registers and SCC in a set of `isa.effects`."""
    return registers % (2 << SCALAR_REGISTERS)


def vector_numbers(registers: int) -> int:
    """The vector registers in a set of `isa.effects`, by their numbers in a `WaveState`."""
    return (registers >> FIRST_BIT[Kind.VGPR]) | ((registers & AGPRS) >> FIRST_BIT[Kind.AGPR] << FIRST_AGPR)


def _needed(live: Live) -> Needed:
    """Counters read EXEC between any two instructions."""
    return Needed(
        scalar_numbers(live.active | EXEC),
        vector_numbers(live.active),
        vector_numbers(live.in_any_inactive_lane),
    )


ALL_NEEDED = _needed(ALL_LIVE)


class Lookahead:
    """The liveness of one kernel's registers, worked out from wherever it is asked for."""

    def __init__(self, code: ThreadedCode) -> None:
        self._code, self._target, self._lanes = code, code.target, code.lanes
        self._live: dict[int, Live] = {}

    def needed_at(self, pc: int) -> Needed:
        if pc not in self._live:
            self._solve(self._explore(pc))
        return _needed(self._live.setdefault(pc, ALL_LIVE))

    def _explore(self, start: int) -> dict[int, tuple[PlacedOp, list[int]]]:
        """The nearest instructions that are not solved yet, each with its successors."""
        found: dict[int, tuple[PlacedOp, list[int]]] = {}
        starts = deque([start])
        while starts and len(found) < _REACH:
            first = pc = starts.popleft()
            if pc in found or pc in self._live:
                continue
            with suppress(BadAddress, DecodeError):
                code = self._code.fetch(first)
                while not (pc in found or pc in self._live) and len(found) < _REACH:
                    op = self._op_at(pc, code, pc - first)
                    if (successors := _successors(op)) is None:
                        break
                    found[pc], pc = (op, successors), pc + len(op.data)
                    starts.extend(successor for successor in successors if successor != pc)
                    if pc not in successors:
                        break
            if pc > first:
                self._code.rely_on(first, code[: pc - first])
        return found

    def _op_at(self, pc: int, code: bytes, offset: int) -> PlacedOp:
        data = code[offset : offset + instruction_size(self._target, code, offset)]
        return PlacedOp(pc, *decoded(self._target, self._lanes, data))

    def _solve(self, found: dict[int, tuple[PlacedOp, list[int]]]) -> None:
        """Iterate to a fixed point, from the last instruction to the first."""
        live, order, has_changed = self._live, sorted(found, reverse=True), True
        live.update(dict.fromkeys(found, NONE_LIVE))
        while has_changed:
            has_changed = False
            for pc in order:
                op, successors = found[pc]
                afters = [live.get(successor, ALL_LIVE) for successor in successors]
                after = reduce(Live.merged_with, afters) if afters else NONE_LIVE
                covering = partial(covering_masks, self._target, self._lanes, op.data)
                before = live_before(op.effects, covering, self._lanes, after)
                has_changed |= before != live[pc]
                live[pc] = before


def _successors(op: PlacedOp) -> list[int] | None:
    """The PCs that may come next, or None if what the instruction leads to could read anything."""
    if op.effects.hides_registers or traits_of(op.instruction.name).has(Trait.WRITES_HWREG):
        return None
    return branches.successors(op.instruction, op.pc)
