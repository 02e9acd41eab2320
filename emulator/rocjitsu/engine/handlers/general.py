"""General handlers: one for each form, which reads its fields from its slot and is right for any input."""

from collections.abc import Sequence
from functools import partial

from rocjitsu.engine.abi.slots import HandlerFrame, StubSlot, TerminatorSlot
from rocjitsu.engine.abi.state import StopReason
from rocjitsu.engine.accesses import tlb
from rocjitsu.engine.accesses.sampling import sample_now_and_then
from rocjitsu.engine.machine.control import ThreadedControl
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.engine.machine.memory import GeneralMemory
from rocjitsu.engine.machine.registers import RegistersInMemory
from rocjitsu.engine.machine.wave import WaveMachine
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.values import U32, U64, Int
from rocjitsu.isa.semantics.wave import Address, Wave


class _SampledMemory(GeneralMemory):
    """Makes any access, and profiles the patterns of those that can be tuned."""

    def __init__(self, form: OpForm, frame: HandlerFrame) -> None:
        entry_of = tlb.assigned_entry if form.space else tlb.hashed_entry
        super().__init__(form, frame, entry_of, partial(frame.stop, StopReason.FAULTED))
        self._tunable_space = form.space

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        self._sample(address, size, lanes)
        return super().load(address, size, lanes)

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        self._sample(address, size, lanes)
        super().store(address, size, lanes, dwords)

    def _sample(self, address: Address, size: int, lanes: Int) -> None:
        if address.space is self._tunable_space and size.bit_count() == 1:
            sample_now_and_then(self._frame, address.low.spread(self._lanes), size, lanes)


def load_fields(form: OpForm, frame: HandlerFrame) -> list[U32]:
    return [(frame.slot + form.header_bytes).element_at(U32, index) for index in range(len(form.field_names))]


def count_instructions(frame: HandlerFrame) -> None:
    """Add a block's instructions to those that the workgroup has executed. The slot is the block's last."""
    frame.workgroup.executed += TerminatorSlot(frame.slot).instructions


def count_block_run(frame: HandlerFrame, wave: Wave) -> None:
    """Count a run of a block, for its promotion. The slot is the block's last."""
    counters = frame.workgroup.block_counters + TerminatorSlot(frame.slot).counter_offset
    counter = counters + (wave.exec != -1).to(U32) * 8  # the second counts runs with inactive lanes
    counter.store(counter.load(U64) + 1)


def emit_general_handler(form: OpForm, frame: HandlerFrame) -> None:
    registers = RegistersInMemory(form, frame, load_fields(form, frame))
    machine = WaveMachine(form, frame, registers, _SampledMemory(form, frame), ThreadedControl(frame))
    if form.ends_block:
        count_instructions(frame)
        count_block_run(frame, machine)
    machine.emit()
    if not form.ends_block:
        frame.continue_at(frame.slot + form.slot_bytes)


@routine
def general_handler(form: OpForm) -> None:
    emit_general_handler(form, HandlerFrame.parameters())


@routine
def stub_handler() -> None:
    """Ask Python for the block that a `StubSlot` stands for."""
    frame = HandlerFrame.parameters()
    frame.wave.wanted_pc = StubSlot(frame.slot).pc
    frame.stop(StopReason.NEEDS_BLOCK)


@routine
def illegal_handler() -> None:
    HandlerFrame.parameters().stop(StopReason.ILLEGAL)
