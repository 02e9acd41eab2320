"""The sync check's state for each resident workgroup, and what its callbacks tell the monitor."""

from enum import IntEnum

from rocjitsu.checks.common.reports import REPORT_COUNTER_BYTES
from rocjitsu.engine.instrumentation import MAX_WAVES
from rocjitsu.ir.memory import Area, Field, Struct
from rocjitsu.ir.values import U32, U64


class SyncReport(IntEnum):
    """The kinds of report."""

    DIFFERENT_BARRIERS = 0  # It comes with two arrivals.
    SKIPPED_BARRIER = 1  # It comes with the site of that barrier, and a lane that skipped it.
    PARTIAL_MATRIX = 2  # It comes with EXEC.


class SyncWaveState(Struct):
    """The sync check's state for one wave."""

    barriers = Field(U64)  # How many it has reached.
    lanes = Field(U64)  # EXEC at the last.
    site = Field(U32)  # Of the last.
    padding = Field(U32)


class SyncState(Struct):
    """The sync check's state for one resident workgroup. An *arrival* is `(site << 8) | wave`."""

    barriers = Field(U64)  # The most that any wave has reached.
    total = Field(U64)  # How many the first wave to end had reached, plus one.
    first_pc = Field(U32)  # The low half of the PC of the latest barrier, and the first arrival there.
    first_arrival = Field(U32)
    is_staggered = Field(U32)  # Whether some waves have run a barrier that is alone in its branch.
    # The first two arrivals that differed since then, or equal numbers.
    suspect = Field(U32)
    other_suspect = Field(U32)
    waves = Area(MAX_WAVES * SyncWaveState.SIZE)
    report_counters = Area(REPORT_COUNTER_BYTES)

    def wave(self, index: U32) -> SyncWaveState:
        return SyncWaveState(self.waves + index * SyncWaveState.SIZE)
