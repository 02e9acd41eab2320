"""What the memory check's probes keep for each group."""

from enum import IntEnum

from rocjitsu.checks.memory.zones import Zone
from rocjitsu.checks.sites import TALLY_BYTES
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

AIMS = 256


class Complaint(IntEnum):
    OUTSIDE = 0
    UPDATES_UNWRITTEN = 1
    USES_UNWRITTEN = 2
    # These two are only requests: for the closely watched code, and for the ledger's latest table.
    WANTS_TWIN = 3
    WANTS_ZONES = 4


class Origin(Struct):
    """A read of bytes that were never written."""

    address = Field(U64)
    site = Field(U32)  # plus one, so that 0 is none
    size = Field(U32)
    wave = Field(U32)
    lane = Field(U32)


class WaveNotes(Struct):
    scratch = Area(Zone.SIZE)
    # Registers that the twin is to take over from the wave, once the instruction that sets them has run.
    adopted_at = Field(U32)
    adopted_count = Field(U32)
    adopted_lanes = Field(U64)
    origins = Area(MAX_LANES * Origin.SIZE)  # the latest of each lane
    twin = Area(WaveCopy.SIZE)


class Notes(Struct):
    zones = Field(Pointer)  # the ledger's table
    zone_count = Field(U64)
    changes = Field(Pointer)  # to the ledger's count of new allocations
    changes_seen = Field(U64)  # that the table has
    detours = Field(Pointer)  # for each site, its record in the closely watched code, once that is known
    scratch_bytes = Field(U32)  # for each lane
    state_bytes = Field(U32)  # of a wave, up to the last register that the kernel has
    only_copies = Field(U32)
    aims = Area(8 * AIMS)  # the zone that each site accessed last
    lds = Area(Zone.SIZE)
    unchecked = Area(Zone.SIZE)  # a stretch between the ledger's blocks
    nowhere = Area(Zone.SIZE)
    latest_origin = Area(Origin.SIZE)
    states = Area(16 * MAX_LANES)  # of the bytes that a load reads, laid out as in the staging area
    lds_shadow = Area(MAX_LDS_BYTES)
    waves = Area(MAX_WAVES * WaveNotes.SIZE)
    tallies = Area(TALLY_BYTES)
    scratch_shadow = Area(MAX_WORKGROUP_SIZE * MAX_SCRATCH_BYTES)

    def wave(self, index: U32) -> WaveNotes:
        return WaveNotes(self.waves + index * WaveNotes.SIZE)
