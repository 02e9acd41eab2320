"""What the race check remembers of earlier accesses.

Each memory instruction that a wave runs is an event. Each dword has a cell, which names the events
that last wrote it and read it. Both are of fixed size, so the oldest are forgotten; that can hide a
race, and never makes one up.
"""

import contextlib
import itertools
import mmap
from enum import IntEnum

from rocjitsu.checks.notes import NotePool
from rocjitsu.checks.sites import TALLY_BYTES
from rocjitsu.engine.instrumentation import MAX_LANES, MAX_LDS_BYTES, MAX_WAVES
from rocjitsu.ir.memory import Area, Field, Pointer, Struct
from rocjitsu.ir.values import U32, U64
from rocjitsu.memory.host import address_of, reserve

CELL_BITS = 24
GLOBAL_EVENTS = 1 << 22
LDS_EVENTS = 1 << 16
EVENTS_AT_ONCE = 256  # that a group reserves
WORKGROUPS = 1 << 18
LOGGED_READS = 4096
RECENT_READS = 16
LOCKS, LOCK_BYTES = 256, 64
_STAGGER = 0x540  # keeps arrays out of the same cache sets, and has room for an access past the LDS

# A mark is an event's number, above what tells apart the dwords that share a cell, above these.
BYTES = 0xF  # of the dword, that the event accessed
AGREED = 0x10  # several waves wrote the same value
TAG_SHIFT, EVENT_SHIFT = 5, 27


class Kind(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC_READ = 2
    ATOMIC_WRITE = 3
    ATOMIC_UPDATE = 4
    ATOMIC_EXCHANGE = 5


class Event(Struct):
    number = Field(U64)
    clock = Field(U64)
    workgroup = Field(U64)  # its number in the dispatch
    dispatch = Field(U32)
    barriers = Field(U32)  # that its wave had arrived at
    site = Field(U32)
    kind_and_wave = Field(U32)


class LoggedRead(Struct):
    event = Field(U64)
    lanes = Field(U64)
    size = Field(U32)
    offsets = Area(4 * MAX_LANES)


class Progress(Struct):
    """How far a workgroup has told others that it is, as the number of its next event."""

    signaled = Field(U64)  # at its last atomic write
    published = Field(U64)  # at the last fence before that


class Shared(Struct):
    clock = Field(U64)  # counts atomic writes
    padding = Area(64)
    events_reserved = Field(U64)
    locks = Area(LOCKS * LOCK_BYTES)  # the pages of cells share them
    progress = Area(WORKGROUPS * Progress.SIZE)
    events = Area(GLOBAL_EVENTS * Event.SIZE)
    # A cell is a mark in each of these two, and the value that was last written.
    writers = Area((8 << CELL_BITS) + _STAGGER)
    readers = Area((8 << CELL_BITS) + _STAGGER)
    values = Area(4 << CELL_BITS)


class WaveNotes(Struct):
    arrived = Field(U32)  # at barriers
    passed = Field(U32)
    signaled_at = Field(U64)  # the clock after its last atomic write
    observed_at = Field(U64)  # the clock at its last atomic read
    reads = Field(U32)
    recent_addresses = Area(8 * RECENT_READS)  # of the first lane of each
    recent_sites = Area(4 * RECENT_READS)


class Notes(Struct):
    shared = Field(Pointer)
    dispatch = Field(U32)
    across_x = Field(U32)  # workgroups
    across_y = Field(U32)
    guesses = Field(Pointer)  # a byte for each site: whether it loads what a compare-and-swap then expects
    conflicts = Field(U64)  # a bit for each pair of kinds
    first_event = Field(U64)  # of the dispatch
    next_event = Field(U64)
    first_lds_event = Field(U64)  # since the barrier that is numbered `epoch`
    epoch = Field(U32)
    logged = Field(U32)
    # The stretches of the LDS that hold all the writes since then, and all the logged reads.
    written_from = Field(U32)
    written_to = Field(U32)
    read_from = Field(U32)
    read_to = Field(U32)
    next_lds_event = Field(U64)
    workgroup = Field(U64)
    fenced = Field(U64)  # its next event, at its last fence
    observed_at = Field(U64)  # the clock at its last atomic read of global memory
    waves = Area(MAX_WAVES * WaveNotes.SIZE)
    lds_events = Area(LDS_EVENTS * Event.SIZE)
    log = Area(LOGGED_READS * LoggedRead.SIZE)
    lds_writers = Area(2 * MAX_LDS_BYTES + _STAGGER)
    lds_readers = Area(2 * MAX_LDS_BYTES + _STAGGER)
    lds_values = Area(MAX_LDS_BYTES + _STAGGER)
    tallies = Area(TALLY_BYTES)

    def wave(self, index: U32) -> WaveNotes:
        return WaveNotes(self.waves + index * WaveNotes.SIZE)


class History:
    """Serves all the dispatches of a run."""

    def __init__(self) -> None:
        self._memory = reserve(Shared.SIZE)
        with contextlib.suppress(OSError):
            self._memory.madvise(mmap.MADV_HUGEPAGE)
        self.address = address_of(self._memory)
        self.shared = Shared.at(self.address)
        self.shared.events_reserved = EVENTS_AT_ONCE  # so that an empty mark is older than any dispatch
        self.sheets = NotePool(Notes.SIZE)
        self.dispatches = itertools.count(1)
