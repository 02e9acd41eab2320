"""Native code that finds the zone of an address, and works on whole shadows."""

from rocjitsu.checks.memory.notes import Complaint, Notes
from rocjitsu.checks.memory.zones import Byte, Zone
from rocjitsu.engine.instrumentation import (
    SCRATCH_BUFFER,
    CallbackFrame,
    RegionRow,
    in_aperture,
    routine,
    rows_up_to,
)
from rocjitsu.ir.control import count, either, forever, leave, parameter, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U8, U32, U64, Mask, where
from rocjitsu.ir.vectors import every_lane
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE

_STRIDE = 64  # bytes of shadow that are compared or filled at once


def fill(shadow: Pointer, size: U32, byte: int) -> None:
    """It may fill a little more."""
    for at in count(size, _STRIDE):
        (shadow + at).store(U8(byte).spread(_STRIDE))


def holds(zone: Zone, address: U64, size: int, limit: U64) -> Mask:
    offset = address - zone.start
    return (offset < limit) & (offset + size <= limit)


@routine
def find_zone() -> None:
    """The zone that an address is in, or is just outside."""
    frame, address = CallbackFrame.parameters(), parameter(U64)
    notes = Notes(frame.plugin_state)
    gap = Zone(notes.unchecked)
    with when(in_aperture(address, LDS_APERTURE)):
        leave(notes.lds)
    with when(in_aperture(address, SCRATCH_APERTURE)):
        leave(notes.wave(frame.wave_index).scratch)
    with when(address >= SCRATCH_BUFFER):
        leave(notes.nowhere)
    with when(notes.changes.load(U64) != notes.changes_seen, likely=False):
        frame.ask(Complaint.WANTS_ZONES)
    with when(holds(gap, address, 1, gap.size)):
        leave(gap.pointer)
    index = rows_up_to(notes.zones, notes.zone_count, address)
    gap_start = Variable(U64(0))
    with when(index != 0):
        row = RegionRow(notes.zones + (index - 1) * RegionRow.SIZE)
        with when(address - row.start < row.size):
            leave(where(row.writable != 0, row.backing, notes.nowhere))
        gap_start.value = row.start + row.size
    following = RegionRow(notes.zones + index * RegionRow.SIZE)
    (gap_end,) = either(index == notes.zone_count, lambda: [U64(SCRATCH_BUFFER)], lambda: [following.start])
    gap.start, gap.size, gap.clean = gap_start.value, gap_end - gap_start.value, gap_end - gap_start.value
    leave(gap.pointer)


@routine
def extend_clean() -> None:
    zone = Zone(parameter(Pointer))
    shadow, size, clean = zone.shadow, zone.size, Variable(zone.clean)
    with when(shadow.is_null()):
        leave(U32(0))
    for step in (_STRIDE, 1):
        with forever() as loop:
            loop.stop_if(clean.value + step > size)
            loop.stop_if(~every_lane((shadow + clean.value).load(U8, step) == Byte.WRITTEN))
            clean.value += step
    zone.clean = clean.value
    leave(U32(0))
