"""A copy of a wave's registers in a plugin's memory, on which the wave's instructions can be run again."""

from collections.abc import Callable

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import StopReason, WaveState, vgpr_bytes
from rocjitsu.engine.instrumentation.accesses import ObservedAccess
from rocjitsu.engine.instrumentation.callbacks import CallbackFrame
from rocjitsu.engine.instrumentation.dry_run import DryRun, loader_for, registers_for
from rocjitsu.engine.instrumentation.inert import InertControl, ObservedMemory
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.engine.machine.wave import WaveMachine
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.control import count, either, leave, parameter
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U8, U32, U64, UNSIGNED, Int, where
from rocjitsu.ir.vectors import unpack_mask

SCC_OFFSET = WaveState.scc.offset
_CHUNK_BYTES = 64


class WaveCopy:
    """A copy of the wave that runs a callback. Nothing that it runs changes the wave or memory."""

    SIZE = WaveState.SIZE

    def __init__(self, callback: CallbackFrame, memory: Pointer) -> None:
        """`memory` has `SIZE` bytes, and keeps the copy from one callback to the next."""
        self._callback, self._memory = callback, memory
        self._original = callback.handler.wave.pointer
        self._frame = callback.handler._replace(wave=WaveState(memory))

    def reset(self, size: U32) -> None:
        """Make the copy equal to the wave. `size` is `InstrumentedKernel.wave_bytes`."""
        copy_state().call(U32, self._memory, self._original, size)

    def adopt_registers(self, offset: U32, registers: U32, chosen: U64, lanes: int) -> None:
        """Take some consecutive registers over from the wave: of VGPRs, only the `chosen` lanes.

        `offset` is from `DryRun.register_offset` or `sgpr_offset`, or is `SCC_OFFSET`.
        """
        copy_registers(lanes).call(U32, self._memory, self._original, offset, registers, chosen)

    def set_undefined_register(self, offset: U32, in_wave: U32, in_copy: U32) -> None:
        """Choose what a VGPR that nothing has written holds, in the wave and in the copy."""
        (self._original + offset).store(in_wave)
        (self._memory + offset).store(in_copy)

    def write_register(self, offset: U32, value: U32, chosen: Int) -> None:
        """Set some lanes of one of the copy's VGPRs."""
        (self._memory + offset).store_where(unpack_mask(chosen), value)

    def replay(self, slots: Pointer) -> None:
        """Run on the copy the arithmetic that `InstrumentedKernel.replayable` has prepared."""
        self._frame._replace(slot=slots).run_until_stopped()

    def dry_run(self, form: OpForm) -> DryRun:
        return DryRun(form, self._callback, self._frame)

    def run_load(self, form: OpForm, alter: Callable[[ObservedAccess, list[U32]], list[U32]]) -> None:
        """Run the load of a `dry_run_callback` on the copy, which gets what `alter` makes of the values."""
        frame = self._frame
        load = loader_for(form, self._callback, frame)
        memory = ObservedMemory(form.config.lanes, load=lambda access: alter(access, load(access)))
        WaveMachine(
            form, frame, registers_for(form, self._callback, frame), memory, InertControl(frame)
        ).emit()


@routine
def copy_state() -> None:
    copy, original, size = parameter(Pointer), parameter(Pointer), parameter(U32)
    for at in count(size, _CHUNK_BYTES):
        (copy + at).store((original + at).load(U8, _CHUNK_BYTES))
    leave(U32(0))


@routine
def copy_registers(lanes: int) -> None:
    copy, original = parameter(Pointer), parameter(Pointer)
    offset, registers, chosen = parameter(U32), parameter(U32), parameter(U64)

    def scalars() -> None:
        for register in count(registers):
            at = offset + register * 4
            (copy + at).store((original + at).load(U32))

    def vectors() -> None:
        for register in count(registers):
            at = offset + register * vgpr_bytes(lanes)
            new, old = (original + at).load(U32, lanes), (copy + at).load(U32, lanes)
            (copy + at).store(where(unpack_mask(chosen.to(UNSIGNED[lanes])), new, old))

    either(offset < WaveState.vectors.offset, scalars, vectors)
    leave(U32(0))


@routine
def end_of_replay() -> None:
    HandlerFrame.parameters()
    leave(U32(StopReason.YIELDED))
