"""The memory check's state for each resident workgroup, and what its callbacks tell the monitor."""

from enum import IntEnum

from rocjitsu.checks.common.reports import REPORT_COUNTER_BYTES
from rocjitsu.checks.memory.ranges import ValidRange
from rocjitsu.engine.instrumentation import (
    MAX_LANES,
    MAX_LDS_BYTES,
    MAX_SCRATCH_BYTES,
    MAX_WAVES,
    MAX_WORKGROUP_SIZE,
    WaveCopy,
)
from rocjitsu.ir.memory import Area, Field, Pointer, Struct
from rocjitsu.ir.values import U32, U64

RANGE_CACHE_ENTRIES = 256


class MemoryReport(IntEnum):
    """The kinds of report. Those of an access come with `lane | (size << 8)` and the address."""

    OUT_OF_RANGE = 0
    ATOMIC_ON_UNWRITTEN = 1
    MISALIGNED_ATOMIC = 2
    COPY_OF_UNWRITTEN = 3  # A store has left `ShadowByte.COPIED` in global memory.
    COPY_TO_HOST = 4  # One of the runtime's kernels has stored such bytes where there is no shadow memory.
    USE_OF_UNWRITTEN = 5  # It comes with the lane alone.
    DROPPED_ATOMIC = 6
    # These two are requests, and never become findings.
    NEEDS_SHADOW_SLOT = 7
    NEEDS_RANGE_TABLE = 8


class UnwrittenRead(Struct):
    """A read of bytes that were never written. It is blamed if something turns out to depend on them."""

    address = Field(U64)
    site = Field(U32)  # The site's number plus one, so that 0 means no read.
    size = Field(U32)  # It is 0 for a register, whose `address` is its index among the suspects.
    wave = Field(U32)
    lane = Field(U32)


class MemoryWaveState(Struct):
    """The memory check's state for one wave."""

    scratch = Area(ValidRange.SIZE)
    # Registers for the shadow wave to copy from the wave, once the instruction that sets them has run.
    pending_offset = Field(U32)
    pending_registers = Field(U32)
    pending_lanes = Field(U64)
    written_suspects = Field(U32)  # A bit for each of `registers.SuspectRegisters.suspects`.
    unwritten_reads = Area(MAX_LANES * UnwrittenRead.SIZE)  # The latest of each lane.
    shadow_wave = Area(WaveCopy.SIZE)


class MemoryState(Struct):
    """The memory check's state for one resident workgroup."""

    range_table = Field(Pointer)  # A snapshot of `AllocationTable.ranges`.
    range_table_rows = Field(U64)
    latest_version = Field(Pointer)  # To `AllocationTable.version`.
    range_table_version = Field(U64)
    shadow_slots = Field(Pointer)  # For each site, its callback in the code for shadowed waves, or null.
    scratch_bytes = Field(U32)  # For each lane.
    lanes = Field(U32)
    wave_bytes = Field(U32)  # How much of a wave its shadow wave copies.
    only_copies = Field(U32)  # Whether the kernel is one that copies and fills for the runtime.
    computed_lanes = Field(U64)  # Those in which the data of the current store `poison.is_computed`.
    range_cache = Area(8 * RANGE_CACHE_ENTRIES)  # The range that each site accessed last.
    lds = Area(ValidRange.SIZE)
    variables = Area(ValidRange.SIZE)  # Of the kernel's code object.
    variable_pages = Area(ValidRange.SIZE)  # Accesses anywhere in these are held to `variables`.
    untracked = Area(ValidRange.SIZE)  # The gap between rows of the table that was accessed last.
    empty_range = Area(ValidRange.SIZE)
    latest_unwritten_read = Area(UnwrittenRead.SIZE)
    # For each byte of a load, lane after lane, a shadow wave gets `(byte & ~replaced) ^ poison`.
    replaced = Area(16 * MAX_LANES)
    poison = Area(16 * MAX_LANES)
    lds_shadow = Area(MAX_LDS_BYTES)
    waves = Area(MAX_WAVES * MemoryWaveState.SIZE)
    report_counters = Area(REPORT_COUNTER_BYTES)
    scratch_shadow = Area(MAX_WORKGROUP_SIZE * MAX_SCRATCH_BYTES)

    def wave(self, index: U32) -> MemoryWaveState:
        return MemoryWaveState(self.waves + index * MemoryWaveState.SIZE)
