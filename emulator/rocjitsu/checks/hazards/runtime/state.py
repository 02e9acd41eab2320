"""The structures that the hazard check's callbacks share with Python."""

from enum import IntEnum

from rocjitsu.checks.common.sites import MAX_SITES
from rocjitsu.checks.hazards.runtime.barrier_state import BarrierState
from rocjitsu.engine.instrumentation import MAX_LDS_BYTES, MAX_WAVES
from rocjitsu.ir.memory import Area, Field, Pointer, Struct
from rocjitsu.ir.values import U32

MAX_TRANSITIONS = 1 << 19
# A transition is in the bucket `(block * HASH_MULTIPLIER + state) % BUCKETS` of a chained hash table.
BUCKETS, HASH_MULTIPLIER = 4096, 1021
# The tag of a load to the LDS is `(number << WAVE_BITS) | wave`. Each wave numbers its own loads.
WAVE_BITS = 5
LOAD_NUMBER_MASK = (1 << (32 - WAVE_BITS)) - 1


class HazardRequest(IntEnum):
    """What callbacks ask of the monitor."""

    TRANSITION = 0  # The table has none for the wave's state and a block, whose number follows.
    FIRST_COUNT = 1  # A hazard counter is still zero. Its index follows, and for a read of the LDS the tag.
    FIRST_AFTER_BARRIER = 2  # The same for an access that conflicts with one in flight, with the conflict.


class NativeTransition(Struct):
    """What the rules make of one block that is entered in one state. Blocks and states are numbered."""

    next = Field(Pointer)  # The next in its bucket.
    block = Field(U32)
    state_before = Field(U32)
    state_after = Field(U32)
    counter = Field(U32)  # The index of its hazard counter, or 0 if it has no hazards.
    lds_loads = Field(U32)  # How many loads to the LDS are outstanding at the block's end.
    lds_loads_at_reads = Field(Pointer)  # The same at each of the block's reads of the LDS, as dwords.


class HazardWaveState(Struct):
    """The hazard check's state for one wave."""

    transition = Field(Pointer)  # Through the block that the wave is in, or has just left.
    state = Field(U32)  # The number of its `ScoreboardState` after that block.
    lds_loads = Field(U32)  # Its latest this many loads to the LDS are outstanding after that block.
    lds_loads_issued = Field(U32)
    padding = Field(U32)


class HazardState(Struct):
    """The hazard check's state for one resident workgroup."""

    buckets = Field(Pointer)
    has_loaded_to_lds = Field(U32)  # In this dispatch.
    own_lds_loads = Field(U32)  # How many the running wave has outstanding at the read that is being checked.
    waves = Area(MAX_WAVES * HazardWaveState.SIZE)
    lds_tags = Area(MAX_LDS_BYTES)  # For each dword, the tag of the last load to it.
    hazard_counters = Area(8 * (MAX_SITES + MAX_TRANSITIONS))  # For sites, then for transitions.
    barriers = Area(BarrierState.SIZE)

    def wave(self, index: U32) -> HazardWaveState:
        return HazardWaveState(self.waves + index * HazardWaveState.SIZE)
