"""The waits that GFX12 needs before a register is used. They are worked out anew for the translated code.

- A load's result needs a wait on its counter, also before another load overwrites it.
- Once the vector ALU has read a pair of scalar registers, an ALU's write to it needs `s_wait_alu` before
  an ALU reads it.
- A WMMA's result cannot be the A or B of the very next vector instruction.
"""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import NamedTuple, Self

from rocjitsu.isa.branches import TRANSFERS
from rocjitsu.isa.effects import SGPRS, VCC, named_by
from rocjitsu.isa.features import Target
from rocjitsu.isa.properties import ALL_TRAITS, wait_events_of
from rocjitsu.isa.traits import Trait, Transfer
from rocjitsu.isa.units import SCALAR, SCALAR_ALU, VECTOR_ALU
from rocjitsu.isa.waits import WaitEvent, wait_counts, wait_immediate
from rocjitsu.rewrite.translate.emitted import EmittedOp, assemble

_LARGEST_COUNT = 63
_EVEN_REGISTERS = int("01" * 54, 2)
_EVERY_REGISTER = -1
_MATRICES = frozenset(name for name, traits in ALL_TRAITS.items() if traits.has(Trait.MATRIX))
_BETWEEN_FUNCTIONS = (Transfer.CALL, Transfer.CALL_TO_REGISTER, Transfer.JUMP_TO_REGISTER)
_LEAVES_FUNCTION = frozenset(name for name, transfer in TRANSFERS.items() if transfer in _BETWEEN_FUNCTIONS)


class Gfx12Scoreboard(NamedTuple):
    """The `Scoreboard` of GFX12: the registers whose writes may be outstanding, by what writes them."""

    target: Target
    hazardous: int  # the pairs of SGPRs that the vector ALU reads anywhere in the code
    loads: tuple[int, ...] = ()  # for each instruction that completes in order, the newest first
    lds: tuple[int, ...] = ()
    flat_loads: int = 0  # a FLAT load has both counters, and keeps the order of neither
    flat_lds: int = 0
    scalar_loads: int = 0
    from_scalar_alu: int = 0
    from_vector_alu: int = 0
    from_matrix: int = 0

    @classmethod
    def idle(cls, target: Target, ops: Iterable[EmittedOp]) -> Self:
        return cls(target, _read_by_vector_alu(ops))

    def insert_waits(
        self, expansions: Iterable[Sequence[EmittedOp]]
    ) -> tuple[list[bytes], "Gfx12Scoreboard"]:
        inserter = _WaitInserter(self)
        return [inserter.follow(expansion) for expansion in expansions], inserter.scoreboard

    def joined(self, other: "Gfx12Scoreboard") -> "Gfx12Scoreboard":
        loads, lds = (
            tuple(a | b for a, b in zip_longest(ours, theirs, fillvalue=0))
            for ours, theirs in ((self.loads, other.loads), (self.lds, other.lds))
        )
        unordered = (a | b for a, b in zip(self[4:], other[4:], strict=True))
        return Gfx12Scoreboard(self.target, self.hazardous, loads, lds, *unordered)


def _read_by_vector_alu(ops: Iterable[EmittedOp]) -> int:
    """The pairs of scalar registers that the vector ALU reads."""
    read = 0
    for op in ops:
        if op.instruction.encoding in VECTOR_ALU:
            read |= op.effects.reads
    read &= SGPRS | VCC
    pairs = (read | (read >> 1)) & _EVEN_REGISTERS
    return pairs | (pairs << 1)


class _PendingWrites:
    """The registers that the outstanding operations of one counter will write."""

    def __init__(self, ordered: Sequence[int] = (), unordered: int = 0) -> None:
        self.ordered, self.unordered = list(ordered), unordered
        self.registers = 0
        self.wait(_LARGEST_COUNT + 1)  # This proves nothing, but computes `registers`.

    def add(self, written: int, in_order: bool) -> None:
        self.registers |= written
        if not in_order:
            self.unordered |= written
        elif self.registers:
            self.ordered.insert(0, written)
            if len(self.ordered) > _LARGEST_COUNT:
                oldest = self.ordered.pop()
                self.ordered[-1] |= oldest

    def count_for(self, used: int) -> int:
        """The greatest count to wait for after which some registers have been written."""
        return 0 if used & self.unordered else next(n for n, each in enumerate(self.ordered) if each & used)

    def wait(self, count: int) -> None:
        del self.ordered[count:]
        if count == 0:
            self.unordered = 0
        self.registers = self.unordered
        for written in self.ordered:
            self.registers |= written


class _WaitInserter:
    """Walks through straight-line code from a scoreboard, and adds the waits that each op needs."""

    def __init__(self, pending: Gfx12Scoreboard) -> None:
        self._target, self._hazardous = pending.target, pending.hazardous
        self._loads = _PendingWrites(pending.loads, pending.flat_loads)
        self._lds = _PendingWrites(pending.lds, pending.flat_lds)
        self._scalars = _PendingWrites((), pending.scalar_loads)
        self._counters = {"loadcnt": self._loads, "dscnt": self._lds, "kmcnt": self._scalars}
        self._from_scalar_alu, self._from_vector_alu, self._from_matrix = pending[-3:]

    @property
    def scoreboard(self) -> Gfx12Scoreboard:
        loads, lds = self._loads, self._lds
        unordered = loads.unordered, lds.unordered, self._scalars.unordered
        results = self._from_scalar_alu, self._from_vector_alu, self._from_matrix
        ordered = tuple(loads.ordered), tuple(lds.ordered)
        return Gfx12Scoreboard(self._target, self._hazardous, *ordered, *unordered, *results)

    def follow(self, ops: Sequence[EmittedOp]) -> bytes:
        """The code of an expansion, with waits before the ops that need them."""
        codes: list[bytes] = []
        for op in ops:
            waits = self._waits_for(op)
            if op.back:
                distance = len(waits) + len(op.code) + sum(map(len, codes[-op.back :]))
                op = assemble(self._target, op.instruction.name, -distance // 4)
            codes.append(waits + op.code)
            self._issue(op)
        return b"".join(codes)

    def _waits_for(self, op: EmittedOp) -> bytes:
        """The waits that must come before an op. What they prove is taken off the scoreboard."""
        reads, writes = op.effects[:2]
        name, encoding = op.instruction[:2]
        is_vector = encoding in VECTOR_ALU
        if op.back or name in _LEAVES_FUNCTION:  # what follows knows nothing of what is pending
            reads, is_vector = _EVERY_REGISTER, True
        waits, used = b"", reads | writes
        if used & (self._loads.registers | self._lds.registers | self._scalars.registers):
            for counter_name, counter in self._counters.items():
                if used & counter.registers:
                    counter.wait(count := counter.count_for(used))
                    waits += assemble(self._target, f"s_wait_{counter_name}", count).code
        if reads & (self._from_scalar_alu | self._from_vector_alu) and (is_vector or encoding in SCALAR):
            waits += self._alu_wait(reads, is_vector)
        if self._from_matrix and name in _MATRICES:
            a, b = (named_by(op.instruction.operands[role]) for role in ("src0", "src1"))
            if (a | b) & self._from_matrix:
                waits += assemble(self._target, "v_nop").code
        return waits

    def _alu_wait(self, reads: int, is_vector: bool) -> bytes:
        """The `s_wait_alu`, if any, that lets an instruction read some registers."""
        counts = {}
        if reads & self._from_scalar_alu:
            counts["sa_sdst"] = 0
            self._from_scalar_alu = 0
        for counter_name, covered in (("va_vcc", VCC), ("va_sdst", SGPRS)):
            if is_vector and reads & self._from_vector_alu & covered:
                counts[counter_name] = 0
                self._from_vector_alu &= ~covered
        if not counts:
            return b""
        return assemble(self._target, "s_wait_alu", wait_immediate(self._target, "s_wait_alu", **counts)).code

    def _issue(self, op: EmittedOp) -> None:
        """Note what an op leaves outstanding."""
        instruction, writes = op.instruction, op.effects.writes
        if instruction.encoding in VECTOR_ALU:
            self._from_vector_alu |= writes & self._hazardous
            self._from_matrix = writes if instruction.name in _MATRICES else 0
        elif events := wait_events_of(self._target, instruction):
            for event in events:
                self._count(event, writes, in_order=len(events) == 1)
        elif counts := wait_counts(self._target, instruction):
            for counter_name in counts.keys() & self._counters.keys():
                self._counters[counter_name].wait(counts[counter_name])
        elif instruction.encoding in SCALAR_ALU and instruction.name not in _LEAVES_FUNCTION:
            self._from_scalar_alu |= writes & self._hazardous

    def _count(self, event: WaitEvent, writes: int, in_order: bool) -> None:
        if event in (WaitEvent.SCALAR, WaitEvent.MESSAGE):
            self._scalars.add(writes, in_order=False)
        elif event is WaitEvent.LDS:
            self._lds.add(writes, in_order)
        elif event is WaitEvent.LOAD and writes:  # To leave out a cache invalidation only makes waits safer.
            self._loads.add(writes, in_order)
