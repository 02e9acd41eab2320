"""General handlers: one for each form, which reads its fields from its slot and is right for any input."""

from collections.abc import Callable, Sequence
from functools import partial

from rocjitsu.engine.abi.slots import (
    AccessSlot,
    CodeSlot,
    HandlerFrame,
    StretchCounters,
    StubSlot,
    TerminatorSlot,
    field_bytes,
)
from rocjitsu.engine.abi.state import StopReason
from rocjitsu.engine.accesses import tlb
from rocjitsu.engine.accesses.sampling import sample_now_and_then
from rocjitsu.engine.machine.control import ThreadedControl
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.engine.machine.memory import GeneralMemory
from rocjitsu.engine.machine.registers import RegistersInMemory
from rocjitsu.engine.machine.wave import WaveMachine
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.control import when
from rocjitsu.ir.values import U32, Int, Mask
from rocjitsu.isa.semantics.wave import Address


class _SampledMemory(GeneralMemory):
    """Makes any access, and profiles the patterns of plain ones."""

    def __init__(self, form: OpForm, frame: HandlerFrame) -> None:
        entry_of = tlb.assigned_entry if form.space else tlb.hashed_entry
        super().__init__(form, frame, entry_of, partial(frame.stop, StopReason.FAULTED))
        self._sampled_space = form.space

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        self._sample(address, size, lanes)
        return super().load(address, size, lanes)

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        self._sample(address, size, lanes)
        super().store(address, size, lanes, dwords)

    def _sample(self, address: Address, size: int, lanes: Int) -> None:
        if address.space is self._sampled_space:
            sample_now_and_then(self._frame, address.low.spread(self._lanes), size, lanes)


class ProfiledControl(ThreadedControl):
    """Notes in the slot what a trace through this instruction should expect."""

    def __init__(self, form: OpForm, frame: HandlerFrame) -> None:
        super().__init__(frame)
        self._access = AccessSlot(frame.slot) if form.space else None

    def assumes(self, condition: Callable[[], Mask], of_all_lanes: bool) -> bool:
        if self._access and not of_all_lanes:
            with when(~condition() & (self._access.is_unusual == 0), likely=False):
                self._access.is_unusual = 1
        return False

    def branch(self, taken: Mask) -> None:
        _counters(self._frame, self._terminator.counter_offset).taken += taken.to(U32)
        super().branch(taken)

    def stop(self, reason: StopReason) -> None:
        if self._access and reason is StopReason.YIELDED:
            with when(self._access.has_yielded == 0, likely=False):  # other threads read this cache line
                self._access.has_yielded = 1
        super().stop(reason)


def load_fields(form: OpForm, frame: HandlerFrame) -> list[U32]:
    return [(frame.slot + form.header_bytes).element_at(U32, index) for index in range(len(form.field_names))]


def _counters(frame: HandlerFrame, offset: Int) -> StretchCounters:
    return StretchCounters(frame.workgroup.block_counters + offset)


def _count_stretch(frame: HandlerFrame, offset: Int, lanes: int) -> None:
    is_partial = frame.wave.exec(lanes) != -1
    counter = _counters(frame, offset).pointer + is_partial.to(U32) * StretchCounters.partial.offset
    counter.store(counter.load(U32) + 1)


@routine
def general_handler(form: OpForm) -> None:
    write_general_handler(form)


def write_general_handler(form: OpForm) -> None:
    frame = HandlerFrame.parameters()
    registers = RegistersInMemory(form, frame, load_fields(form, frame))
    if form.ends_block:
        terminator = TerminatorSlot(frame.slot)
        frame.workgroup.executed += terminator.instructions
        _count_stretch(frame, terminator.counter_offset, form.config.lanes)
    WaveMachine(form, frame, registers, _SampledMemory(form, frame), ProfiledControl(form, frame)).emit()
    if not form.ends_block:
        frame.continue_at(frame.slot + form.slot_bytes)


@routine
def stretch_handler(lanes: int) -> None:
    """Count a stretch that ends within a block. The slot's one field is the offset of its counters."""
    frame = HandlerFrame.parameters()
    _count_stretch(frame, (frame.slot + CodeSlot.SIZE).load(U32), lanes)
    frame.continue_at(frame.slot + (CodeSlot.SIZE + field_bytes(1)))


@routine
def stub_handler() -> None:
    """Ask Python for the block that a `StubSlot` stands for."""
    frame = HandlerFrame.parameters()
    frame.wave.wanted_pc = StubSlot(frame.slot).pc
    frame.stop(StopReason.NEEDS_BLOCK)


@routine
def illegal_handler() -> None:
    HandlerFrame.parameters().stop(StopReason.ILLEGAL)
