"""Writes the handler of a trace, from the same definitions as the general handlers."""

from abc import ABC, abstractmethod

from rocjitsu.engine.abi.slots import HandlerFrame, TerminatorSlot, TraceCounters
from rocjitsu.engine.abi.state import StopReason
from rocjitsu.engine.machine.control import ThreadedControl
from rocjitsu.engine.machine.registers import RegistersInMemory
from rocjitsu.engine.machine.wave import WaveMachine
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.traces.memory import TransactionMemory
from rocjitsu.engine.traces.registers import StepRegisters
from rocjitsu.engine.traces.transaction import Transaction, TransactionControl
from rocjitsu.engine.traces.tree import BackEdge, Branch, Needed, Path, Step
from rocjitsu.ir.bit_logic import is_full
from rocjitsu.ir.control import fork, jump, leave, when
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, Mask
from rocjitsu.isa.traits import Space


def write_step(step: Step, frame: HandlerFrame, transaction: Transaction) -> Mask:
    """Add the instruction in the frame's slot to a transaction, and give whether it branches."""
    pending = transaction.registers
    if step.checkpoint:
        transaction.commit(step.checkpoint, next_slot=frame.slot)
    if step.expects_full_exec and not is_full(pending.exec):
        transaction.guard(pending.exec == -1)
        pending.assume_full_exec()
    registers, memory = StepRegisters(step, pending, frame.wave), TransactionMemory(step, frame, transaction)
    control = TransactionControl(transaction, step.masking)
    WaveMachine(step.form, frame, registers, memory, control).emit()
    return control.is_taken


class _PathWriter(ABC):
    """Writes the paths of a tree one after another, each with a transaction of its own."""

    def __init__(self, frame: HandlerFrame, lanes: int) -> None:
        self._frame, self._lanes, self._start = frame, lanes, current().name("start")
        self._steps = 0  # so far, numbered depth first, the taken arm before the other

    def write(self, trace: Path) -> None:
        current().optimized = True
        current().begin(self._start)
        self._write_path(trace, self._frame.slot, Transaction(self._frame, self._lanes, self._miss))

    @abstractmethod
    def _miss(self, slot: Pointer | None, culprit: int) -> None:
        """Emit the way out after a failed guard. The transaction began at `slot`, or at the trace's start."""

    def _finish(self, transaction: Transaction, needed: Needed) -> None:
        transaction.commit(needed)

    def _write_path(self, path: Path, first: Pointer, transaction: Transaction) -> None:
        for step in path.steps:
            self._write_step(step, first, transaction)
        ending, last = path.ending, first + path.end
        if isinstance(ending, Branch):
            is_taken = self._write_step(ending.step, first, transaction)
            transaction.instructions += path.instructions
            self._write_arms(ending, is_taken, TerminatorSlot(last), transaction)
        else:
            transaction.instructions += path.instructions if ending.rest else 0
            self._finish(transaction, ending.needed)
            for step in ending.rest:
                self._write_committed_step(step, first, transaction)
            control = ThreadedControl(self._frame.at(last))
            if ending.precedes_store:
                control.before_store(Space.GLOBAL)
            if not ending.rest:
                (control.continue_or_yield if ending.closes_loop else self._frame.continue_at)(last)

    def _write_arms(
        self, branch: Branch, is_taken: Mask, links: TerminatorSlot, transaction: Transaction
    ) -> None:
        taken, not_taken = current().name("taken"), current().name("not_taken")
        fork(is_taken, taken, not_taken, likely=branch.likely)
        if branch.taken is None or branch.not_taken is None:
            current().begin(taken if branch.taken is None else not_taken)
            transaction.miss()
        if branch.taken is not None:
            current().begin(taken)
            if isinstance(branch.taken, BackEdge):
                self._loop(branch.taken, transaction.fork())
            else:
                self._write_path(branch.taken, links.taken, transaction.fork())
        if branch.not_taken is not None:
            current().begin(not_taken)
            self._write_path(branch.not_taken, links.not_taken, transaction)

    def _loop(self, edge: BackEdge, transaction: Transaction) -> None:
        self._finish(transaction, edge.needed)
        workgroup = self._frame.workgroup
        with when(workgroup.executed < workgroup.yield_at, likely=True):
            jump(self._start)
        self._frame.stop(StopReason.YIELDED)

    def _write_step(self, step: Step, first: Pointer, transaction: Transaction) -> Mask:
        transaction.step, self._steps = self._steps, self._steps + 1
        return write_step(step, self._frame.at(first + step.offset), transaction)

    def _write_committed_step(self, step: Step, first: Pointer, transaction: Transaction) -> None:
        """Write a step that cannot be undone, such as a barrier, on the registers in memory."""
        frame = self._frame.at(first + step.offset)
        registers = RegistersInMemory(step.form, frame, [U32(field) for field in step.fields])
        memory = TransactionMemory(step, frame, transaction)  # which no such step uses
        WaveMachine(step.form, frame, registers, memory, ThreadedControl(frame)).emit()


class _TraceWriter(_PathWriter):
    """Counts runs and misses, and leaves a miss to threaded code."""

    def __init__(self, frame: HandlerFrame, lanes: int) -> None:
        super().__init__(frame, lanes)
        self._missed = current().name("missed")
        self._counters = TraceCounters(frame.workgroup.block_counters + frame.replacement.counter_offset)
        self._culprit, self._resume = Variable(U32(0)), Variable(Pointer(0))

    def write(self, trace: Path) -> None:
        super().write(trace)
        current().begin(self._missed)
        self._counters.misses, self._counters.culprit = self._counters.misses + 1, self._culprit.value
        with when(self._resume.value.is_null()):
            self._frame.fall_back()
        self._frame.continue_at(self._resume.value)

    def _miss(self, slot: Pointer | None, culprit: int) -> None:
        self._culprit.value, self._resume.value = U32(culprit), Pointer(0) if slot is None else slot
        jump(self._missed)

    def _finish(self, transaction: Transaction, needed: Needed) -> None:
        super()._finish(transaction, needed)
        self._counters.runs += 1


class _IdleTraceWriter(_PathWriter):
    """A miss means that the wave has work to do, so it waits at its barrier after all."""

    def _miss(self, slot: Pointer | None, culprit: int) -> None:
        leave(U32(StopReason.AT_BARRIER))


@routine
def trace_handler(trace: Path, lanes: int) -> None:
    """One handler for a whole trace, in place of that of its first instruction."""
    _TraceWriter(HandlerFrame.parameters(), lanes).write(trace)


@routine
def idle_trace_handler(trace: Path, lanes: int) -> None:
    """The handler of an idle trace, which a barrier enters with the slot that follows it."""
    _IdleTraceWriter(HandlerFrame.parameters(), lanes).write(trace)
