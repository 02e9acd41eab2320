"""Threaded code: a row of slots, each a handler's address and its fields. A handler jumps to the next."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.engine.abi.state import StopReason, WaveState, WorkgroupState
from rocjitsu.ir.control import call_pointer, leave, parameter, tail_call
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Field, Pointer, Struct
from rocjitsu.ir.values import U32, U64

JUMP_BUCKETS = 256
_CONVENTION = "preserve_nonecc"  # handlers save no registers for each other


class CodeSlot(Struct):
    """The header of an instruction's slot. A dword for each of its fields follows."""

    handler = Field(Pointer)


class AccessSlot(Struct):
    """The header for a load or a store that can be tuned to the pattern of its addresses."""

    handler = Field(Pointer)
    general_handler = Field(Pointer)  # the one that it had at first
    profile = Field(U32)  # the dominant pattern of its samples, as `patterns.dominant_pattern` reads it
    tlb_offset = Field(U32)  # of its entry in the workgroup's TLB


class TerminatorSlot(Struct):
    """The header for the instruction that ends a block, which links it to its successors."""

    handler = Field(Pointer)
    taken = Field(Pointer)
    not_taken = Field(Pointer)
    next_pc = Field(U64)
    instructions = Field(U64)  # in the whole block
    counter_offset = Field(U64)  # of the block's two counters: runs with all lanes active, and with fewer


class StubSlot(Struct):
    """The slot that stands for a block until the block is built."""

    handler = Field(Pointer)
    pc = Field(U64)


class JumpTarget(Struct):
    """An entry of the hash table in which computed jumps look up their block."""

    next = Field(Pointer)
    pc = Field(U64)
    slot = Field(Pointer)
    mode = Field(U32)


def field_bytes(count: int) -> int:
    """The size of a slot's fields, padded so that the next slot is aligned."""
    return 8 * ((count + 1) // 2)


def pack_fields(fields: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(fields)}I", *fields).ljust(field_bytes(len(fields)), b"\0")


class HandlerFrame(NamedTuple):
    """The three parameters of every handler. Its methods emit the ways into and out of one."""

    wave: WaveState
    workgroup: WorkgroupState
    slot: Pointer

    @classmethod
    def parameters(cls) -> "HandlerFrame":
        """Make the function that is being written a handler."""
        current().convention = _CONVENTION
        wave, workgroup, slot = (parameter(Pointer, exclusive=True) for _ in range(3))
        return cls(WaveState(wave), WorkgroupState(workgroup), slot)

    @property
    def arguments(self) -> tuple[Pointer, Pointer, Pointer]:
        return self.wave.pointer, self.workgroup.pointer, self.slot

    def run_until_stopped(self) -> U32:
        """Call the slot's handler, and give the `StopReason` with which the wave comes back."""
        return call_pointer(CodeSlot(self.slot).handler, U32, *self.arguments, convention=_CONVENTION)

    def continue_at(self, slot: Pointer) -> None:
        tail_call(CodeSlot(slot).handler, U32, self.wave.pointer, self.workgroup.pointer, slot)

    def fall_back(self) -> None:
        """Leave the instruction of an `AccessSlot` to its general handler."""
        tail_call(AccessSlot(self.slot).general_handler, U32, *self.arguments)

    def stop(self, reason: StopReason, resume: Pointer | None = None) -> None:
        """Return to the scheduler. The wave will resume at this slot, unless another is given."""
        self.wave.resume = self.slot if resume is None else resume
        leave(U32(reason))
