"""A wave's registers within a trace: new values stay in the host's registers until the trace commits."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

from rocjitsu.engine.abi.state import SCALAR_REGISTERS, WaveState, sgpr_offset, vgpr_bytes, vgpr_offset
from rocjitsu.engine.machine.registers import RegisterFile
from rocjitsu.engine.traces.tree import Needed, Step
from rocjitsu.ir.bit_logic import are_disjoint, is_full, is_subset
from rocjitsu.ir.function import current
from rocjitsu.ir.values import U32, U64, UNSIGNED, Int, IntT, Mask, Number, Value, where
from rocjitsu.ir.vectors import halves, has_mask_registers, join, unpack_mask
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics.modifiers import insert
from rocjitsu.isa.semantics.wave import Product
from rocjitsu.isa.traits import Space

_SCC = SCALAR_REGISTERS  # its bit in `Needed.scalars`


class _Write(NamedTuple):
    """A value for some lanes of a vector register. Its other lanes hold anything."""

    value: U32
    lanes: Int


class PendingRegisters:
    """What one path of a trace has written, over the registers in memory.

    A write of some lanes is not merged with the old lanes until something needs those. Code under a partial
    EXEC mostly reads what it wrote under the same EXEC, so it runs as fast as under a full one.
    """

    def __init__(self, wave: WaveState, lanes: int) -> None:
        self._wave, self._lanes, self._mask_type = wave, lanes, UNSIGNED[lanes]
        self._scalars: dict[int, U32] = {}
        self._pairs: dict[tuple[str, str], U64] = {}  # by their halves, so that a mask keeps its identity
        self._scc: Mask | None = None
        self._dirty: set[int] = set()
        self._vectors: dict[int, tuple[_Write, ...]] = {}  # the latest write first
        self._loaded: dict[int, U32] = {}
        self._postponed: dict[str, tuple[Callable[[], list[U32]], int]] = {}  # a load, and one of its dwords
        self._committed: frozenset[int] = frozenset()  # the vector registers of earlier transactions
        # These stay loaded after a commit, so that LLVM tests their pattern only once.
        self.lds_addresses: frozenset[int] = frozenset()
        self._remember(Register.EXEC, wave.exec(lanes))

    def fork(self) -> "PendingRegisters":
        other = copy(self)
        other._scalars, other._dirty = dict(self._scalars), set(self._dirty)
        other._vectors, other._loaded = dict(self._vectors), dict(self._loaded)
        other._postponed = dict(self._postponed)
        return other

    @property
    def exec(self) -> Int:
        mask = self.scalar(Register.EXEC, self._mask_type)
        return self.all_lanes if is_full(mask) else mask

    @property
    def all_lanes(self) -> Int:
        return self._mask_type(-1)

    def assume_full_exec(self) -> None:
        self._remember(Register.EXEC, self.all_lanes)

    def scalar(self, register: int, kind: type[IntT]) -> IntT:
        if kind.bits < 64:
            known = self._scalars.get(register)
            return ((self._wave.pointer + sgpr_offset(register)).load(U32) if known is None else known).to(
                kind
            )
        low, high = self.scalar(register, U32), self.scalar(register + 1, U32)
        whole = self._pairs.get((low.ir, high.ir))
        return (join(low, high) if whole is None else whole).view(kind)

    def set_scalar(self, register: int, value: Value) -> None:
        self._remember(register, insert(self.scalar(register, U32), value, 0) if value.bits < 32 else value)
        self._dirty.update(range(register, register + max(value.bits // 32, 1)))

    @property
    def scc(self) -> Mask:
        return self._wave.scc != 0 if self._scc is None else self._scc

    @scc.setter
    def scc(self, value: Mask) -> None:
        self._scc = value
        self._dirty.add(_SCC)

    def vector(self, register: int, lanes: Int, *, remember: bool = False) -> U32:
        """A vector register, of which only `lanes` are sure to be right.

        With `remember`, later reads reuse what this one loads. So it must not be in one arm of a condition.
        """

        def in_memory() -> U32:
            if register in self._loaded:
                return self._loaded[register]
            # A volatile load keeps LLVM from holding on to what was committed, for which it has no room, and
            # from making a masked store, which is slow without mask registers.
            volatile = register in self._committed or (register in self._vectors and not has_mask_registers())
            value = (self._wave.pointer + vgpr_offset(register, self._lanes)).load(
                U32, self._lanes, volatile=volatile
            )
            if remember:
                self._loaded[register] = value
            return value

        def merged(writes: Sequence[_Write]) -> U32:
            if not writes:
                return in_memory()
            value, written = writes[0]
            if are_disjoint(lanes, written) and not is_subset(lanes, written):
                return merged(writes[1:])
            if value.ir in self._postponed:
                load, dword = self._postponed[value.ir]
                value = load()[dword]
            return (
                value if is_subset(lanes, written) else where(unpack_mask(written), value, merged(writes[1:]))
            )

        return merged(self._vectors.get(register, ()))

    def set_vector(self, register: int, value: U32, lanes: Int) -> None:
        showing = [write for write in self._vectors.get(register, ()) if not is_subset(write.lanes, lanes)]
        self._vectors[register] = (_Write(value, lanes), *showing)

    def may_postpone(self, dwords: Sequence[U32], load: Callable[[], list[U32]]) -> None:
        """Have `load` give these values where they are used, so they take no host registers until then."""
        self._postponed.update({dword.ir: (load, index) for index, dword in enumerate(dwords)})

    def commit(self, needed: Needed) -> None:
        """Store the registers that are needed, and forget the others."""
        active = self.exec
        for register in self._vectors:
            keeps_inactive = (needed.inactive >> register) & 1 and not is_full(active)
            if keeps_inactive or (needed.active >> register) & 1:
                value = self.vector(register, self.all_lanes if keeps_inactive else active)
                (self._wave.pointer + vgpr_offset(register, self._lanes)).store(value)
        left = {register for register in self._dirty if (needed.scalars >> register) & 1}
        if _SCC in left:
            self._wave.scc = self.scc.to(U32)
        # LLVM keeps a register out of memory around a loop only if all accesses to it are equally wide.
        if left & (exec_registers := {Register.EXEC + half for half in range(self._lanes // 32)}):
            (self._wave.pointer + sgpr_offset(Register.EXEC)).store(active)
        self._store_scalars(left - exec_registers - {_SCC})
        self._committed = self._committed.union(self._vectors, self._loaded)
        self._postponed = {}
        kept = self.lds_addresses.intersection(self._loaded).difference(self._vectors)
        self._vectors, self._loaded, self._dirty = (
            {},
            {each: self._loaded[each] for each in sorted(kept)},
            set(),
        )

    def _store_scalars(self, registers: set[int]) -> None:
        """Pairs are stored whole, since one load of both halves would wait for them to reach the cache."""
        for register in sorted(registers):
            place = self._wave.pointer + sgpr_offset(register)
            if (register ^ 1) not in registers:
                place.store(self._scalars[register])
            elif register % 2 == 0:
                place.store(self.scalar(register, U64), volatile=True)

    def _remember(self, register: int, value: Value) -> None:
        if value.bits == 32:
            self._scalars[register] = value.view(U32)
            return
        whole = value.view(U64)
        self._scalars[register], self._scalars[register + 1] = low, high = halves(whole)
        self._pairs[low.ir, high.ir] = whole


class StepRegisters(RegisterFile):
    """The pending registers, as the operands of one step name them."""

    def __init__(self, step: Step, pending: PendingRegisters, wave: WaveState) -> None:
        self._fields = dict(zip(step.form.field_names, step.fields, strict=True))
        self._pending, self._wave, self._lanes = pending, wave, step.form.config.lanes
        self._lanes_read = pending.all_lanes if step.across_lanes else pending.exec
        self._first_block = current().block
        if step.form.space is Space.LDS and "addr" in self._fields:
            pending.lds_addresses |= {self._vector_number("addr")}

    def field(self, name: str) -> U32:
        return U32(self._fields[name])

    def read_vector(self, role: str, dword: int) -> U32:
        is_unconditional = current().block == self._first_block
        return self._pending.vector(
            self._vector_number(role) + dword, self._lanes_read, remember=is_unconditional
        )

    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None:
        for register, value in enumerate(values, start=self._vector_number(role) + dword):
            self._pending.set_vector(register, value, lanes)

    def read_scalar(self, role: str, dword: int, kind: type[Int]) -> Int:
        return self.get(self._scalar_number(role) + dword, kind)

    def write_scalar(self, role: str, dword: int, value: Value) -> None:
        self._pending.set_scalar(self._scalar_number(role) + dword, value)

    def get(self, register: int, kind: type[IntT]) -> IntT:
        if register == Register.EXEC and kind.bits == self._lanes:
            return self._pending.exec.view(kind)
        return self._pending.scalar(register, kind)

    def set(self, register: int, value: Int) -> None:
        self._pending.set_scalar(register, value)

    def get_scc(self) -> Mask:
        return self._pending.scc

    def set_scc(self, value: Mask) -> None:
        self._pending.scc = value

    def get_mode(self) -> U32:
        return self._wave.mode

    def index(self, role: str, registers: U32) -> None:
        raise AssertionError("a trace has no instruction that indexes registers")

    def multiply_matrices(self, product: Product, uniform_addend: Callable[[], Number]) -> None:
        raise AssertionError("a trace has no matrix instruction")

    def _vector_number(self, role: str) -> int:
        return (self._fields[role] - vgpr_offset(0, self._lanes)) // vgpr_bytes(self._lanes)

    def _scalar_number(self, role: str) -> int:
        return (self._fields[role] - sgpr_offset(0)) // 4
