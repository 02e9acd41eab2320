"""The dry-run evaluator: runs a definition in a callback, on a machine that changes nothing."""

from collections.abc import Mapping, Sequence
from functools import partial

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import StopReason
from rocjitsu.engine.accesses import tlb
from rocjitsu.engine.instrumentation.callbacks import Callback, CallbackFrame
from rocjitsu.engine.instrumentation.inert import (
    InertControl,
    Loader,
    ObservedMemory,
    Observer,
    ReadOnlyRegisters,
    load_through,
    load_zeros,
)
from rocjitsu.engine.jit.decoding import DecodedOp
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.engine.machine.memory import GeneralMemory
from rocjitsu.engine.machine.registers import RegisterFile, RegistersInMemory
from rocjitsu.engine.machine.wave import WaveMachine
from rocjitsu.engine.native.library import Routine
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import U32, U64, Int
from rocjitsu.isa.instruction import STORED_ROLES
from rocjitsu.isa.semantics.wave import Wave


def dry_run_callback(routine: Routine, op: DecodedOp, label: int) -> Callback:
    """A callback that can make a `DryRun` of `op`. Its field 0 is `label`, and the op's own fields follow."""
    return Callback(routine, [label, *op.field_values])


def dry_run_fields(form: OpForm) -> int:
    """How many fields `dry_run_callback` gives a callback. A plugin may add more after them."""
    return 1 + len(form.field_names)


def registers_for(form: OpForm, callback: CallbackFrame, frame: HandlerFrame) -> RegisterFile:
    """The registers of `frame`'s wave, as the instruction of a `dry_run_callback` names them."""
    return RegistersInMemory(form, frame, [callback.field(index) for index in range(1, dry_run_fields(form))])


def loader_for(form: OpForm, callback: CallbackFrame, frame: HandlerFrame) -> Loader:
    """Makes real loads for `frame`'s wave. A fault stops the callback's wave, as its instruction would."""
    fault = partial(callback.handler.stop, StopReason.FAULTED)
    return partial(load_through, GeneralMemory(form, frame, tlb.hashed_entry, fault))


class DryRun:
    """Evaluates the instruction that a `dry_run_callback` goes before, without changing anything."""

    def __init__(self, form: OpForm, callback: CallbackFrame, frame: HandlerFrame | None = None) -> None:
        """`frame` is for `WaveCopy.dry_run`, whose wave is not the callback's."""
        self._form, self._callback = form, callback
        self._frame = frame or callback.handler
        self._registers = ReadOnlyRegisters(registers_for(form, callback, self._frame))
        self.wave: Wave = self._machine()  # for reading the instruction's operands

    def register_offset(self, role: str) -> U32:
        """Which register an operand names, as `WaveCopy.adopt_registers` takes it."""
        return self._registers.field(role)

    def observe_accesses(
        self, observe: Observer, *, really_loads: bool = False, xor_data_with: "DryRun | None" = None
    ) -> None:
        """Call `observe` with each access that the instruction would make.

        Loads give zeros unless it `really_loads`, which shows what a copy to or from the LDS would store.
        With `xor_data_with`, stored bits are 1 only where the other dry run's would differ.
        """
        load = loader_for(self._form, self._callback, self._frame) if really_loads else load_zeros
        memory = ObservedMemory(self._form.config.lanes, observe, load)
        registers = _DataDifference(self._registers, xor_data_with._registers) if xor_data_with else None
        self._machine(registers, memory).emit()

    def observe_copy(self, observe: Observer, load: Loader) -> None:
        """Like `observe_accesses`, but a copy to or from the LDS stores whatever `load` gives."""
        self._machine(memory=ObservedMemory(self._form.config.lanes, observe, load)).emit()

    def result(self, replaced: Mapping[str, U32] | None = None) -> U32:
        """The one vector register that the instruction would write, if some operands had other values."""
        registers = _Replaced(self._registers, replaced or {})
        self._machine(registers).emit()
        (result,) = registers.written
        return result

    def branch_outcome(self) -> U64:
        """Whether a branch would be taken, or the PC of a jump. A relative jump counts from PC 0."""
        outcome = Variable(U64(0))

        def observe(value: U64) -> None:
            outcome.value = value

        self._machine(control=InertControl(self._frame, observe)).emit()
        return outcome.value

    def _machine(
        self,
        registers: ReadOnlyRegisters | None = None,
        memory: ObservedMemory | None = None,
        control: InertControl | None = None,
    ) -> WaveMachine:
        return WaveMachine(
            self._form,
            self._frame,
            registers or self._registers,
            memory or ObservedMemory(self._form.config.lanes),
            control or InertControl(self._frame),
        )


class _Replaced(ReadOnlyRegisters):
    """Reads some operands as given values, and keeps what is written."""

    def __init__(self, source: RegisterFile, replaced: Mapping[str, U32]) -> None:
        super().__init__(source)
        self._replaced = replaced
        self.written: Sequence[U32] = ()

    def read_vector(self, role: str, dword: int) -> U32:
        return self._replaced[role] if role in self._replaced else super().read_vector(role, dword)

    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None:
        self.written = values


class _DataDifference(ReadOnlyRegisters):
    """Reads the operands that a store stores as the exclusive or of two register files."""

    def __init__(self, source: RegisterFile, other: RegisterFile) -> None:
        super().__init__(source)
        self._other = other

    def read_vector(self, role: str, dword: int) -> U32:
        value = super().read_vector(role, dword)
        return (value ^ self._other.read_vector(role, dword)) if role in STORED_ROLES else value

    def read_scalar(self, role: str, dword: int, kind: type[Int]) -> Int:
        value = super().read_scalar(role, dword, kind)
        return (value ^ self._other.read_scalar(role, dword, kind)) if role in STORED_ROLES else value
