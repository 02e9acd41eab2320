"""The generated side of instrumentation: callbacks, which run between a kernel's instructions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from rocjitsu.engine.abi import requests
from rocjitsu.engine.abi.requests import Request
from rocjitsu.engine.abi.slots import CodeSlot, HandlerFrame, field_bytes, pack_fields
from rocjitsu.engine.abi.state import PLUGIN_MODE_BIT, WaveState, WorkgroupState
from rocjitsu.engine.jit.decoding import DecodedOp
from rocjitsu.engine.native.library import Routine, RoutineLibrary
from rocjitsu.ir.control import parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64, Int


class Callback(NamedTuple):
    """A call to insert: a routine that is written with `callback_body`, and the dwords that it is given."""

    routine: Routine
    fields: Sequence[int] = ()


def callback_op(callback: Callback, plugin: int, library: RoutineLibrary) -> DecodedOp:
    """Compile a callback. In its slot, the number of its plugin comes before its own fields."""
    return DecodedOp.inserted(library.address(callback.routine), pack_fields([plugin, *callback.fields]))


class CallbackFrame:
    """What the code of a callback can reach. Every method and property emits code."""

    def __init__(self, handler: HandlerFrame) -> None:
        self.handler = handler  # for the engine's use

    @classmethod
    def parameters(cls) -> "CallbackFrame":
        """The frame in a routine that a callback calls with its `arguments` first."""
        wave, workgroup, slot = (parameter(Pointer) for _ in range(3))
        return cls(HandlerFrame(WaveState(wave), WorkgroupState(workgroup), slot))

    @property
    def arguments(self) -> tuple[Pointer, Pointer, Pointer]:
        return self.handler.arguments

    def field(self, index: int) -> U32:
        """One of the `Callback`'s fields."""
        return (self.handler.slot + CodeSlot.SIZE).element_at(U32, 1 + index)

    @property
    def plugin_state(self) -> Pointer:
        """The address that `DispatchMonitor.admit` gave for this workgroup."""
        return self.handler.workgroup.plugin_states.element_at(Pointer, self._plugin)

    def ask(self, *arguments: Int | int) -> U64:
        """Call `DispatchMonitor.answer` with up to three numbers. If that raises, so will the dispatch."""
        workgroup = self.handler.workgroup
        with when(~requests.ask(workgroup, Request.PLUGIN, self._plugin, *arguments), likely=False):
            workgroup.answer = 0
        return workgroup.answer

    @property
    def wave_index(self) -> U32:
        """The place of the wave in its workgroup. Wave 0 starts first."""
        return self.handler.wave.index

    @property
    def wave_count(self) -> U32:
        """How many waves the workgroup has."""
        return self.handler.workgroup.wave_count

    def exec(self, lanes: int) -> Int:
        return self.handler.wave.exec(lanes)

    @property
    def workgroup_id(self) -> tuple[U32, U32, U32]:
        workgroup = self.handler.workgroup
        return workgroup.x, workgroup.y, workgroup.z

    @property
    def lds(self) -> Pointer:
        return self.handler.workgroup.lds

    @property
    def lds_bytes(self) -> U32:
        """The size of the workgroup's LDS, rounded up as the hardware allocates it."""
        return self.handler.workgroup.lds_bytes

    @property
    def scratch(self) -> Pointer:
        return self.handler.wave.scratch

    @property
    def scratch_bytes(self) -> U32:
        """The size of each lane's scratch, rounded up as the engine allocates it."""
        return self.handler.workgroup.scratch_bytes

    def set_plugin_mode_bit(self) -> None:
        """From its next computed jump or `continue_at`, the wave runs blocks with `PLUGIN_MODE_BIT`."""
        self.handler.wave.mode |= PLUGIN_MODE_BIT

    def continue_at(self, slot: Pointer) -> None:
        """Leave the callback for a slot that `InstrumentedKernel.callback_slot` gave."""
        self.handler.continue_at(slot)

    @property
    def _plugin(self) -> U32:
        return (self.handler.slot + CodeSlot.SIZE).load(U32)


@contextmanager
def callback_body(fields: int) -> Iterator[CallbackFrame]:
    """Write the body of a callback that has this many fields. The wave goes on after it."""
    handler = HandlerFrame.parameters()
    yield CallbackFrame(handler)
    handler.continue_at(handler.slot + (CodeSlot.SIZE + field_bytes(1 + fields)))
