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
    replacement = Field(Pointer)  # a `Replacement`, once it has had a faster handler


class Replacement(Struct):
    """What a faster handler needs to know about its slot. It never changes, since waves may be running."""

    general_handler = Field(Pointer)
    counter_offset = Field(U64)  # of its `TraceCounters`


class AccessSlot(Struct):
    """The header for a plain load or store. Its general handler keeps a profile here."""

    handler = Field(Pointer)
    replacement = Field(Pointer)
    tlb_offset = Field(U32)  # of its entry in the workgroup's TLB
    dominant = Field(U32)  # the sample of its stride pattern that leads the vote
    lead = Field(U32)
    samples = Field(U32)
    masked_samples = Field(U32)  # those in which some lanes took no part
    stray_samples = Field(U32)  # those in which such lanes also left the pattern
    has_yielded = Field(U32)  # whether a wave has let the others run before it
    is_unusual = Field(U32)  # whether a condition has failed that its definition would like to assume


class TerminatorSlot(Struct):
    """The header for the instruction that ends a block, which links it to its successors."""

    handler = Field(Pointer)
    replacement = Field(Pointer)
    taken = Field(Pointer)
    not_taken = Field(Pointer)
    next_pc = Field(U64)
    instructions = Field(U64)  # in the whole block
    counter_offset = Field(U64)  # of its `StretchCounters`
    idle_trace = Field(Pointer)  # the handler, if any, for what a wave may do before this barrier is complete


class StretchCounters(Struct):
    """The profile of a stretch of a block in which EXEC does not change, counted at its end."""

    full = Field(U32)  # runs with every lane active
    partial = Field(U32)
    taken = Field(U32)  # of the branch that ends it


class TraceCounters(Struct):
    """How a trace has fared."""

    runs = Field(U32)  # to one of its ends
    misses = Field(U32)
    culprit = Field(U32)  # the number of the step at which it missed last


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
        wave, workgroup, slot = (
            parameter(Pointer, exclusive=True, size=size)
            for size in (WaveState.SIZE, WorkgroupState.lds.offset, 0)
        )
        return cls(WaveState(wave), WorkgroupState(workgroup), slot)

    @property
    def arguments(self) -> tuple[Pointer, Pointer, Pointer]:
        return self.wave.pointer, self.workgroup.pointer, self.slot

    @property
    def replacement(self) -> Replacement:
        return Replacement(CodeSlot(self.slot).replacement)

    def at(self, slot: Pointer) -> "HandlerFrame":
        return self._replace(slot=slot)

    def run_until_stopped(self) -> U32:
        """Call the slot's handler, and give the `StopReason` with which the wave comes back."""
        return call_pointer(CodeSlot(self.slot).handler, U32, *self.arguments, convention=_CONVENTION)

    def continue_at(self, slot: Pointer) -> None:
        tail_call(CodeSlot(slot).handler, U32, self.wave.pointer, self.workgroup.pointer, slot)

    def continue_in(self, handler: Pointer) -> None:
        """Have another handler than the slot's own take over."""
        tail_call(handler, U32, *self.arguments)

    def fall_back(self) -> None:
        """Leave the slot's instruction to its general handler."""
        self.continue_in(self.replacement.general_handler)

    def stop(self, reason: StopReason, resume: Pointer | None = None) -> None:
        """Return to the scheduler. The wave will resume at this slot, unless another is given."""
        self.wave.resume = self.slot if resume is None else resume
        leave(U32(reason))
