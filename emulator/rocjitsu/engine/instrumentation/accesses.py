"""Memory accesses as callbacks see them.

A callback is compiled for each form of instruction. So it stays small, and passes its access to a routine
that is compiled only for each shape of access.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rocjitsu.engine.accesses.atomics import AtomicChange
from rocjitsu.engine.accesses.patterns import ROW
from rocjitsu.engine.accesses.regions import flat_base
from rocjitsu.engine.accesses.run_copies import load_rows
from rocjitsu.engine.accesses.staging import stage_data, stage_offsets, staged_offset
from rocjitsu.engine.instrumentation.callbacks import CallbackFrame
from rocjitsu.engine.native.library import Routine
from rocjitsu.ir.control import parameter
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64, UNSIGNED, Int
from rocjitsu.isa.semantics.wave import Address
from rocjitsu.isa.traits import Direction


class AccessShape(NamedTuple):
    """What a routine that is passed an access is compiled for. It is given these as a bare tuple."""

    size: int  # bytes for each lane
    far: bool  # whether the lanes' offsets have high halves
    lanes: int


class ObservedAccess(NamedTuple):
    """An access that an instruction is about to make."""

    direction: Direction
    address: Address
    size: int  # bytes for each lane
    lanes: Int  # the mask of those that take part; a scalar load is made by lane 0
    dwords: Sequence[U32] = ()  # what a store stores
    is_scalar: bool = False
    change: AtomicChange | None = None  # what an atomic makes of a lane's old value

    def pass_to(self, frame: CallbackFrame, routine: Callable[[tuple[int, bool, int]], Routine]) -> U32:
        """Call the routine for this access's shape, which starts with `PassedAccess.parameters`."""
        workgroup, lanes = frame.handler.workgroup, self.lanes.bits
        stage_offsets(workgroup, self.address, lanes)
        if self.dwords:
            stage_data(workgroup, self.size, self.dwords, lanes)
        shape = (self.size, self.address.high is not None, lanes)
        return routine(shape).call(U32, *frame.arguments, flat_base(self.address), self.lanes)


class PassedAccess(NamedTuple):
    """An access, as the routine that it was passed to sees it. Its addresses are flat."""

    frame: CallbackFrame
    shape: AccessShape
    base: U64
    chosen: Int  # the mask of the lanes that take part

    @classmethod
    def parameters(cls, shape: tuple[int, bool, int]) -> "PassedAccess":
        named = AccessShape(*shape)
        return cls(CallbackFrame.parameters(), named, parameter(U64), parameter(UNSIGNED[named.lanes]))

    def address(self, lane: U32) -> U64:
        return self.base + staged_offset(self.frame.handler.workgroup, lane, self.shape.far)

    @property
    def low_offsets(self) -> Pointer:
        """A dword for each lane: the low half of its offset from `base`."""
        return self.frame.handler.workgroup.low_offsets

    @property
    def high_offsets(self) -> Pointer:
        """The high halves of the offsets, if the shape is `far`."""
        return self.frame.handler.workgroup.high_offsets

    def staged(self, lane: U32) -> Pointer:
        """The bytes that a lane stores. Those of the next lane follow."""
        return self.frame.handler.workgroup.staging + lane * self.shape.size


def lane_dwords(data: Pointer, size: int, lanes: int) -> list[U32]:
    """Read `size` bytes for each lane, one lane after another, into vectors such as a load gives."""
    return load_rows([data + first * size for first in range(0, lanes, ROW)], size)
