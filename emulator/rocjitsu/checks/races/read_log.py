"""A fast path for the LDS: reads are only logged, for as long as nothing near them is written.

Between two barriers, most kernels only read the LDS, or read one buffer and write another. Their
reads then never have to reach the shadow cells.
"""

from rocjitsu.checks.races.events import record_event
from rocjitsu.checks.races.state import (
    BYTE_MASK,
    EVENT_SHIFT,
    LOGGED_READS,
    AccessKind,
    LoggedRead,
    RaceState,
)
from rocjitsu.engine.instrumentation import MAX_LDS_BYTES, PassedAccess, routine
from rocjitsu.ir.control import count, forever, leave, parameter, set_bits, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, U64, Int, Mask, where
from rocjitsu.ir.vectors import highest, lowest, unpack_mask


def begin_epoch(state: RaceState, barriers_passed: U32) -> None:
    """Forget the workgroup's accesses to the LDS so far, since they happen before all that follow."""
    state.epoch, state.first_lds_event = barriers_passed, state.next_lds_event
    state.written_from, state.written_to = -1, 0
    _clear_log(state)


def try_to_defer(access: PassedAccess, chosen: Int, kind: AccessKind) -> Mask:
    """Log a read that no write of this epoch can overlap, and give whether the access was logged.

    Before any other kind of access, flush the log if a read in it may overlap that.
    """
    state, size = RaceState(access.frame.plugin_state), access.shape.size
    offsets = access.low_offsets.load(U32, access.shape.lanes) + access.base.to(U32)
    active = unpack_mask(chosen)
    start = lowest(where(active, offsets, -1)).min(MAX_LDS_BYTES)
    end = highest(where(active, offsets, 0)).min(MAX_LDS_BYTES) + size
    if kind is not AccessKind.READ:
        state.written_from, state.written_to = state.written_from.min(start), state.written_to.max(end)
        with when((start < state.read_to) & (state.read_from < end)):
            flush_read_log().call(U32, state.pointer)
        return Mask(False)
    can_defer = (end <= state.written_from) | (state.written_to <= start)
    with when(can_defer):
        with when(state.logged_reads == LOGGED_READS, likely=False):
            flush_read_log().call(U32, state.pointer)
        read = LoggedRead(state.read_log + state.logged_reads * LoggedRead.SIZE)
        read.event = record_event(access.frame, kind, in_lds=True)
        read.lanes, read.size = chosen.to(U64), size
        read.offsets.store(offsets)
        state.logged_reads += 1
        state.read_from, state.read_to = state.read_from.min(start), state.read_to.max(end)
    return can_defer


@routine
def flush_read_log() -> None:
    """Enter the logged reads in the shadow cells. A cell keeps its first reader of the epoch."""
    state = RaceState(parameter(Pointer))
    for index in count(state.logged_reads):
        read = LoggedRead(state.read_log + index * LoggedRead.SIZE)
        for lane in set_bits(read.lanes):
            at = Variable(read.offsets.element_at(U32, lane).min(MAX_LDS_BYTES))
            end = at.value + read.size
            with forever() as loop:
                loop.stop_if(at.value >= end)
                remaining = (U32(1) << (end - at.value).min(4)) - 1
                used = (remaining << (at.value % 4)) & BYTE_MASK
                cell = state.lds_readers + (at.value // 4) * 8
                word, old = (read.event << EVENT_SHIFT) | used.to(U64), cell.load(U64)
                old_event = old >> EVENT_SHIFT
                kept = where(old_event == read.event, old | word, old)
                cell.store(where(old_event < state.first_lds_event, word, kept))
                at.value = (at.value | 3) + 1  # On to the next dword.
    _clear_log(state)
    leave(U32(0))


def _clear_log(state: RaceState) -> None:
    state.logged_reads, state.read_from, state.read_to = 0, -1, 0
