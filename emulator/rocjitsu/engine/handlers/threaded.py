"""Handlers: one function for each form, which reads its record and then jumps to the next one's handler."""

from collections.abc import Sequence

from rocjitsu.engine.forms import Form
from rocjitsu.engine.handlers.machine import Machine
from rocjitsu.engine.handlers.sighting import sight_now_and_then
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.state import (
    JUMP_BUCKETS,
    REGISTER_BYTES,
    SCALAR_REGISTERS,
    VECTOR_REGISTERS,
    WINDOWS,
    AccessRecord,
    Exit,
    GroupState,
    JumpTarget,
    LastRecord,
    Record,
    Stub,
    WaveState,
    Window,
)
from rocjitsu.ir.control import call_pointer, either, forever, leave, parameter, tail_call, when
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, U64, Int, IntT, Mask, Value, where
from rocjitsu.ir.vectors import has_mask_registers, join, unpack_mask
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.semantics.definitions import Flow
from rocjitsu.isa.semantics.wave import Address, Pause, Space

_CONVENTION = "preserve_nonecc"  # handlers save no registers for each other
_PAUSES = {Pause.BARRIER: Exit.AT_BARRIER, Pause.SLEEP: Exit.ASLEEP}


def record_size(header: int, fields: int) -> int:
    return header + 8 * ((fields + 1) // 2)


def handler_parameters() -> tuple[WaveState, GroupState, Pointer]:
    current().convention = _CONVENTION
    state, group, record = (parameter(Pointer, exclusive=True) for _ in range(3))
    return WaveState(state), GroupState(group), record


def call_record(state: WaveState, group: GroupState, record: Pointer) -> U32:
    """Run a wave until it stops, and give its `Exit`."""
    handler = Record(record).handler
    return call_pointer(handler, U32, state.pointer, group.pointer, record, convention=_CONVENTION)


def run_record(state: WaveState, group: GroupState, record: Pointer) -> None:
    tail_call(Record(record).handler, U32, state.pointer, group.pointer, record)


def stop_before(state: WaveState, record: Pointer, reason: Exit) -> None:
    state.resume = record
    leave(U32(reason))


class ThreadedMachine(Machine):
    """Its registers are in the wave's memory, at the places that its record gives."""

    reloads_pairs = True  # whether the halves of a scalar pair always come from memory

    def __init__(self, form: Form, state: WaveState, group: GroupState, record: Pointer) -> None:
        super().__init__(form, state, group, record)
        self.ends_block = self.definition.flow is not Flow.ONWARD
        self._header = (LastRecord if self.ends_block else AccessRecord if form.space else Record).SIZE
        self._names = [*self.operands, *self.definition.numbers]
        self._fields = {name: self._load_field(index) for index, name in enumerate(self._names)}
        self._registers = {
            role: self._locate(role) for role, operand in self.operands.items() if operand.kind is Kind.VGPR
        }

    @property
    def record_size(self) -> int:
        return record_size(self._header, len(self._names))

    def _load_field(self, index: int) -> U32:
        return (self.record + self._header).element_at(U32, index)

    def field(self, name: str) -> U32:
        return self._fields[name]

    def index(self, role: str, registers: U32) -> None:
        if self.operands[role].kind is Kind.VGPR:
            first, count, size = WaveState.vectors.offset, VECTOR_REGISTERS, REGISTER_BYTES
        else:
            first, count, size = WaveState.scalars.offset, SCALAR_REGISTERS, 4
        self._fields[role] = (self._fields[role] + registers.min(count) * size).min(
            first + (count - 1) * size
        )
        self._registers[role] = self._locate(role)

    def _locate(self, role: str) -> Pointer:
        return (self.state.pointer + self.field(role)).pinned()

    def register_pointer(self, role: str, dword: int) -> Pointer:
        return self._registers[role] + dword * REGISTER_BYTES

    def read_vector(self, role: str, dword: int) -> U32:
        return self.register_pointer(role, dword).load(U32, self.lanes)

    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None:
        pointers = [self.register_pointer(role, dword + index) for index in range(len(values))]
        for pointer, merged in zip(pointers, self._merge(pointers, values, lanes), strict=True):
            pointer.store(merged)

    def _merge(self, pointers: Sequence[Pointer], values: Sequence[U32], lanes: Int) -> Sequence[U32]:
        """What registers hold after `lanes` of them are set."""
        if not self.fast_paths:
            return self._blend(pointers, values, lanes)
        return either(lanes == -1, lambda: values, lambda: self._blend(pointers, values, lanes), likely=True)

    def _blend(self, pointers: Sequence[Pointer], values: Sequence[U32], lanes: Int) -> Sequence[U32]:
        # A volatile load keeps LLVM from making a masked store of this, which is slow without mask registers.
        olds = [pointer.load(U32, self.lanes, volatile=not has_mask_registers()) for pointer in pointers]
        return [where(unpack_mask(lanes), new, old) for new, old in zip(values, olds, strict=True)]

    def read_scalar(self, role: str, dword: int, kind: type[Int]) -> Int:
        pointer = self._scalar_pointer(role, dword)
        if kind is U32:
            return pointer.load(U32)
        # A pair is often written by halves, and one load of both would wait for them to reach the cache.
        volatile = self.reloads_pairs
        return join(pointer.load(U32, volatile=volatile), (pointer + 4).load(U32, volatile=volatile))

    def write_scalar(self, role: str, dword: int, value: Value) -> None:
        self._scalar_pointer(role, dword).store(value)

    def _scalar_pointer(self, role: str, dword: int) -> Pointer:
        return self.state.pointer + self.field(role) + 4 * dword

    def get(self, register: int, kind: type[IntT]) -> IntT:
        return (self.state.scalars + 4 * register).load(kind)

    def set(self, register: int, value: Int) -> None:
        (self.state.scalars + 4 * register).store(value)

    def get_scc(self) -> Mask:
        return self.state.scc != 0

    def set_scc(self, value: Mask) -> None:
        self.state.scc = value.to(U32)

    def window(self) -> Pointer:
        return self.group.windows + (self.record.address >> 3) % WINDOWS * Window.SIZE

    def next_pc(self) -> U64:
        return LastRecord(self.record).next_pc

    def branch(self, taken: Mask) -> None:
        with when(taken):
            self._run_or_yield(LastRecord(self.record).taken)
        run_record(self.state, self.group, LastRecord(self.record).onward)

    def jump(self, pc: U64, mode: U32 | None = None) -> None:
        if mode is not None:
            self.state.mode = mode
        candidate = Variable(self.group.jump_table.element_at(Pointer, (pc >> 2) % JUMP_BUCKETS))
        with forever() as loop:
            target = JumpTarget(candidate.value)
            loop.stop_if(target.pointer.is_null())
            with when((target.pc == pc) & (target.mode == self.state.mode)):
                self._run_or_yield(target.record)
            candidate.value = target.next
        self.state.wanted_pc = pc
        self.stop_here(Exit.UNTRANSLATED)

    def pause(self, reason: Pause) -> None:
        self.state.is_ahead = int(reason is Pause.BARRIER)
        stop_before(self.state, LastRecord(self.record).onward, _PAUSES[reason])

    def end(self) -> None:
        self.state.is_ahead = 0
        leave(U32(Exit.ENDED))

    def count_instructions(self) -> None:
        self.group.executed += LastRecord(self.record).instructions

    def count_run(self) -> None:
        counter = self.group.heat + LastRecord(self.record).counters + (self.exec != -1).to(U32) * 8
        counter.store(counter.load(U64) + 1)

    def let_others_catch_up(self, load: Address) -> None:
        """On a card they do while a wave waits for memory. Real kernels have races that need that."""
        if load.space is Space.GLOBAL:
            with when(self.state.is_ahead != 0, likely=False):
                self.state.is_ahead = 0
                self.stop_here(Exit.YIELDED)

    def note_store(self, address: Address) -> None:
        if address.space is Space.GLOBAL:
            self.state.is_ahead = (self.group.live > 1).to(U32)

    def _run_or_yield(self, record: Pointer) -> None:
        with when(self.group.executed >= self.group.yield_at, likely=False):
            stop_before(self.state, record, Exit.YIELDED)
        run_record(self.state, self.group, record)


class GeneralMachine(ThreadedMachine):
    """Takes any access, and keeps an eye on its pattern."""

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        self.let_others_catch_up(address)
        self._sight(address, size, lanes)
        return super().load(address, size, lanes)

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        self._sight(address, size, lanes)
        super().store(address, size, lanes, dwords)
        self.note_store(address)

    def window(self) -> Pointer:
        return self.group.windows + AccessRecord(self.record).window if self.form.space else super().window()

    def _sight(self, address: Address, size: int, lanes: Int) -> None:
        if address.space is self.form.space and size.bit_count() == 1:
            sight_now_and_then(self.group, self.record, address.low.spread(self.lanes), size, lanes)


@routine
def handler(form: Form) -> None:
    emit_handler(form, *handler_parameters())


def emit_handler(form: Form, state: WaveState, group: GroupState, record: Pointer) -> None:
    machine = GeneralMachine(form, state, group, record)
    if machine.ends_block:
        machine.count_instructions()
        machine.count_run()
    machine.definition.emit(machine)
    if not machine.ends_block:
        run_record(state, group, record + machine.record_size)


@routine
def untranslated() -> None:
    state, _, record = handler_parameters()
    state.wanted_pc = Stub(record).pc
    stop_before(state, record, Exit.UNTRANSLATED)


@routine
def illegal() -> None:
    state, _, record = handler_parameters()
    stop_before(state, record, Exit.ILLEGAL)
