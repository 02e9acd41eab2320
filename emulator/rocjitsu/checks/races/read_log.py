"""A shortcut for the LDS: reads are only logged, for as long as nothing near them is written.

Between two barriers, most kernels only read the LDS, or read one buffer and write another. Their
reads then never have to reach the cells.
"""

from rocjitsu.checks.races.events import record_event
from rocjitsu.checks.races.history import BYTES, EVENT_SHIFT, LOGGED_READS, Kind, LoggedRead, Notes
from rocjitsu.engine.instrumentation import MAX_LDS_BYTES, PassedAccess, routine
from rocjitsu.ir.control import count, forever, leave, parameter, set_bits, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, U64, Int, Mask, where
from rocjitsu.ir.vectors import highest, lowest, unpack_mask


def begin_epoch(notes: Notes, barriers: U32) -> None:
    """All that the workgroup has done to the LDS so far comes before all that it will do."""
    notes.epoch, notes.first_lds_event = barriers, notes.next_lds_event
    notes.written_from, notes.written_to = -1, 0
    _empty(notes)


def _empty(notes: Notes) -> None:
    notes.logged, notes.read_from, notes.read_to = 0, -1, 0


@routine
def replay_reads() -> None:
    notes = Notes(parameter(Pointer))
    for index in count(notes.logged):
        read = LoggedRead(notes.log + index * LoggedRead.SIZE)
        for lane in set_bits(read.lanes):
            at = Variable(read.offsets.element_at(U32, lane).min(MAX_LDS_BYTES))
            end = at.value + read.size
            with forever() as loop:
                loop.stop_if(at.value >= end)
                used = (U32(1) << (end - at.value).min(4)) - 1 << at.value % 4 & BYTES
                cell, mark = notes.lds_readers + at.value // 4 * 8, read.event << EVENT_SHIFT | used.to(U64)
                earlier = cell.load(U64) >> EVENT_SHIFT
                kept = where(earlier == read.event, cell.load(U64) | mark, cell.load(U64))
                cell.store(where(earlier < notes.first_lds_event, mark, kept))
                at.value = (at.value | 3) + 1
    _empty(notes)
    leave(U32(0))


def is_logged(access: PassedAccess, chosen: Int, kind: Kind) -> Mask:
    """Log an access if it can wait. If not, make sure that the cells know of all that it may meet."""
    notes, size = Notes(access.frame.plugin_state), access.shape.size
    offsets = access.low_offsets.load(U32, access.shape.lanes) + access.base.to(U32)
    active = unpack_mask(chosen)
    start = lowest(where(active, offsets, -1))
    end = highest(where(active, offsets, 0)).min(MAX_LDS_BYTES) + size
    start = start.min(MAX_LDS_BYTES)
    if kind is not Kind.READ:
        notes.written_from, notes.written_to = notes.written_from.min(start), notes.written_to.max(end)
        with when((start < notes.read_to) & (notes.read_from < end)):
            replay_reads().call(U32, notes.pointer)
        return Mask(False)
    can_wait = (end <= notes.written_from) | (notes.written_to <= start)
    with when(can_wait):
        with when(notes.logged == LOGGED_READS, likely=False):
            replay_reads().call(U32, notes.pointer)
        read = LoggedRead(notes.log + notes.logged * LoggedRead.SIZE)
        read.event, read.lanes, read.size = (
            record_event(access.frame, kind, in_lds=True),
            chosen.to(U64),
            size,
        )
        read.offsets.store(offsets)
        notes.logged += 1
        notes.read_from, notes.read_to = notes.read_from.min(start), notes.read_to.max(end)
    return can_wait
