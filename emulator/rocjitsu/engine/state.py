"""The memory that native code runs in: dispatches, resident workgroups, waves and translated code."""

from enum import IntEnum

from rocjitsu.ir.memory import Area, Field, Pointer, Struct
from rocjitsu.ir.values import U32, U64
from rocjitsu.isa.semantics.wave import Membership, NamedBarrier

MAX_LANES = 64
MAX_WORKGROUP_SIZE = 1024
MAX_WAVES = MAX_WORKGROUP_SIZE // 32
MAX_LDS_BYTES = 320 << 10
MAX_USER_SGPRS = 32
MAX_NAMED_BARRIERS = 16
SCALAR_REGISTERS = 128
VECTOR_REGISTERS = 1024
FIRST_AGPR = 256
REGISTER_BYTES = 4 * MAX_LANES
# An operand may start at the last register, so there is room for the longest one after that.
_LONGEST_OPERAND = 32

WINDOWS = 128
MOST_WISHES = 96
MAX_WATCHERS = 8
JUMP_BUCKETS = 256
HEAT_BYTES = 16 << 10
# Where the buffer instructions of gfx90a find their workgroup's scratch: above what a process can map.
SCRATCH_BUFFER = 0xF000 << 32


class Exit(IntEnum):
    """Why a wave, or a whole group, stopped running."""

    YIELDED = 0
    ASLEEP = 1
    AT_BARRIER = 2
    ENDED = 3
    UNTRANSLATED = 4  # this and the following need Python
    FAULTED = 5
    TRAPPED = 6
    ILLEGAL = 7


class Request(IntEnum):
    """What native code can ask of Python in the middle of an instruction."""

    READ = 0
    WRITE = 1
    COMPARE_AND_SWAP = 2
    REFRESH_REGIONS = 3
    MISALIGNED = 4
    INTERRUPT = 5
    CLOCK = 6
    SYNCHRONIZE = 7
    WATCH = 8
    CYCLES = 9
    LOCATE = 10


class Window(Struct):
    """A remembered region of GPU addresses. It has the layout of a row of the address space's table."""

    start = Field(U64)
    readable = Field(U64)  # its size
    backing = Field(Pointer)
    writable = Field(U64)  # its size, or 0


class Record(Struct):
    """One translated instruction. A dword for each of its operands and numbers follows."""

    handler = Field(Pointer)


class AccessRecord(Struct):
    """The record of a load or a store that can be tuned to the pattern of its addresses."""

    handler = Field(Pointer)
    general = Field(Pointer)  # the handler that it had at first
    sighting = Field(U32)  # a pattern's digits, and the votes for it
    window = Field(U32)  # its offset among the group's


class LastRecord(Struct):
    """The record that ends a block, and so says where to go on."""

    handler = Field(Pointer)
    taken = Field(Pointer)
    onward = Field(Pointer)
    next_pc = Field(U64)
    instructions = Field(U64)  # in the whole block
    counters = Field(U64)  # where in the heat it counts its runs: with all lanes active, and with fewer


class Stub(Struct):
    """The record that stands for a block until it is translated."""

    handler = Field(Pointer)
    pc = Field(U64)


class JumpTarget(Struct):
    """An entry of the hash table in which computed jumps look up their block."""

    next = Field(Pointer)
    pc = Field(U64)
    record = Field(Pointer)
    mode = Field(U32)


class DispatchState(Struct):
    serial = Field(U64)
    workgroups = Field(U64)
    claim = Field(U64)  # the most workgroups that a group takes at once
    sharing = Field(U64)  # and it takes no more than what is left, halved this many times
    regions = Field(Pointer)
    region_count = Field(U64)
    entry = Field(Pointer)
    jump_table = Field(Pointer)
    heat = Field(Pointer)
    grid_x = Field(U32)
    grid_y = Field(U32)
    grid_z = Field(U32)
    size_x = Field(U32)
    size_y = Field(U32)
    size_z = Field(U32)
    across_x = Field(U32)  # workgroups
    across_y = Field(U32)
    lds_bytes = Field(U32)
    scratch_bytes = Field(U32)  # for each lane
    mode = Field(U32)
    is_stopping = Field(U32)  # any thread may set this at any time
    most_residents = Field(U32)  # the most workgroups that it has had at once
    user_sgprs = Area(4 * MAX_USER_SGPRS)
    padding = Area(64)
    unclaimed = Field(U64)  # the first workgroup that no group has taken; far from what is only read


class WaveState(Struct):
    scalars = Area(4 * (SCALAR_REGISTERS + _LONGEST_OPERAND))
    scc = Field(U32)
    mode = Field(U32)
    index = Field(U32)
    stopped = Field(U32)  # an `Exit`
    has_signaled = Field(U32)  # a split barrier that is not complete yet
    is_ahead = Field(U32)  # it has stored, or passed a barrier, since it last let the others run
    resume = Field(Pointer)  # the record to run next, or the one at fault
    wanted_pc = Field(U64)
    scratch = Field(Pointer)  # lanes are interleaved dword by dword, as on the hardware
    last_loads = Area(8 * WINDOWS)  # a host address for each window
    membership = Area(Membership.SIZE)
    vectors = Area(REGISTER_BYTES * (VECTOR_REGISTERS + _LONGEST_OPERAND))
    # Keeps the same register of different waves out of the same cache set.
    stagger = Area(0x240)


class GroupState(Struct):
    """A place for one resident workgroup after another. Only one thread at a time runs it."""

    executed = Field(U64)
    yield_at = Field(U64)  # the value of `executed` that ends a wave's turn
    deadline = Field(U64)  # and the one that ends the group's slice
    serve = Field(Pointer)  # the Python that answers requests
    serial = Field(U64)  # of the dispatch that it last ran
    regions = Field(Pointer)
    region_count = Field(U64)
    jump_table = Field(Pointer)
    heat = Field(Pointer)
    scratch = Field(Pointer)
    next_workgroup = Field(U64)
    claimed_until = Field(U64)
    started = Field(U64)  # workgroups of this dispatch
    shape = Field(U64)  # what `work_items` were computed for
    answer = Field(U64)
    lds_bytes = Field(U32)
    scratch_bytes = Field(U32)
    x = Field(U32)
    y = Field(U32)
    z = Field(U32)
    wave_count = Field(U32)
    live = Field(U32)
    at_barrier = Field(U32)
    named_barrier_count = Field(U32)
    turn = Field(U32)  # the wave that runs next, or that needs Python
    until_sighting = Field(U32)  # accesses; signed
    wished = Field(U32)

    notes = Area(8 * MAX_WATCHERS)  # a pointer for each
    windows = Area(WINDOWS * Window.SIZE)
    wishes = Area(8 * MOST_WISHES)  # addresses of lines that are worth prefetching
    # A memory instruction's addresses and data, lane after lane, on their way to or from a routine.
    low = Area(4 * MAX_LANES)
    high = Area(4 * MAX_LANES)
    addresses = Area(8 * MAX_LANES)
    staging = Area(32 << 10)

    work_items = Area(4 * MAX_WORKGROUP_SIZE)
    named_barriers = Area(MAX_NAMED_BARRIERS * NamedBarrier.SIZE)
    ignored_heat = Area(HEAT_BYTES)
    lds = Area(MAX_LDS_BYTES)
    waves = Area(MAX_WAVES * WaveState.SIZE)

    def wave(self, index: U32) -> WaveState:
        return WaveState(self.waves + index * WaveState.SIZE)
