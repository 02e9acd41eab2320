"""The structures that the callbacks for barriers share with Python."""

from rocjitsu.engine.instrumentation import MAX_LDS_BYTES, MAX_WAVES
from rocjitsu.ir.memory import Area, Field, Pointer, Struct
from rocjitsu.ir.values import U32
from rocjitsu.isa.traits import Direction

DIRECTIONS = tuple(Direction)  # Native code knows a direction by its index here.
# A tag is `(number << BYTE_BITS) | bytes`, with a bit for each byte of the dword that was accessed.
BYTE_BITS = 4
NUMBER_MASK = (1 << (32 - BYTE_BITS)) - 1
KEPT_ARRIVALS = 4  # With split barriers, a wave can arrive two barriers ahead of one that another has passed.


class Arrival(Struct):
    """What a wave had in flight when it signalled a barrier."""

    barrier = Field(U32)  # Barriers are numbered from 1.
    site = Field(U32)
    issued = Field(U32)
    in_flight = Field(U32)


class BarrierWaveState(Struct):
    """The state of one wave."""

    issued = Field(U32)  # The number of its latest LDS instruction, up to its next branch or barrier.
    in_flight = Field(U32)  # How many of its latest are in flight there.
    passed = Field(U32)  # How many barriers it has passed.
    loaded_after = Field(U32)  # The value of `passed` at its latest load or atomic.
    stored_after = Field(U32)  # The value of `passed` at its latest store or atomic.
    latest_tagged = Area(4 * len(DIRECTIONS))  # For each direction, the number of an instruction.
    arrivals = Area(KEPT_ARRIVALS * Arrival.SIZE)

    def arrival(self, barrier: U32) -> Arrival:
        return Arrival(self.arrivals + (barrier % KEPT_ARRIVALS) * Arrival.SIZE)


class BarrierState(Struct):
    """The state of one resident workgroup."""

    # What a callback tells the routine that it passes an access to.
    direction = Field(U32)
    number = Field(U32)

    exposing_waves = Area(4 * KEPT_ARRIVALS * len(DIRECTIONS))
    waves = Area(MAX_WAVES * BarrierWaveState.SIZE)
    lds_tags = Area(MAX_WAVES * len(DIRECTIONS) * MAX_LDS_BYTES)

    def wave(self, index: U32) -> BarrierWaveState:
        return BarrierWaveState(self.waves + index * BarrierWaveState.SIZE)

    def exposing(self, barrier: U32, direction: int) -> Pointer:
        """The mask of the waves that had an access of this direction in flight at a barrier."""
        return self.exposing_waves + ((barrier % KEPT_ARRIVALS) * len(DIRECTIONS) + direction) * 4

    def tags(self, wave: U32, direction: U32 | int) -> Pointer:
        """For each dword of the LDS, the tag of a wave's latest tagged access in a direction."""
        return self.lds_tags + (wave * len(DIRECTIONS) + direction) * MAX_LDS_BYTES
