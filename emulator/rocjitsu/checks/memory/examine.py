"""The native code that holds an access to its zone, and keeps the zone's shadow."""

from collections.abc import Callable
from functools import reduce
from operator import and_

from rocjitsu.checks.memory.notes import AIMS, Complaint, Notes, Origin
from rocjitsu.checks.memory.shadows import extend_clean, find_zone, holds
from rocjitsu.checks.memory.zones import Byte, Zone
from rocjitsu.checks.sites import SITE, complain
from rocjitsu.engine.instrumentation import SCRATCH_BUFFER, PassedAccess, in_aperture, routine
from rocjitsu.ir.control import either, leave, set_bits, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import I32, U8, U32, U64, UNSIGNED, Int, Mask, where
from rocjitsu.ir.vectors import any_lane, every_lane, unpack_mask
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE
from rocjitsu.isa.traits import Direction

# A read outside the LDS gives zeros, and rocBLAS's hand-written kernels clear registers by reading here.
_SOURCE_OF_ZEROS = LDS_APERTURE + 0xF0_0000


class _Examination:
    def __init__(self, shape: tuple[int, bool, int], direction: Direction) -> None:
        self.access = access = PassedAccess.parameters(shape)
        self.direction, self.size = direction, access.shape.size
        self.notes = Notes(access.frame.plugin_state)
        self.aim = self.notes.aims + access.frame.field(SITE) % AIMS * 8

    def zone_at(self, address: U64) -> Zone:
        def find() -> list[Pointer]:
            frame, notes = self.access.frame, self.notes
            found = find_zone().call(Pointer, *frame.arguments, address)
            # The next wave has other scratch, and a new allocation may appear in a gap.
            is_fleeting = found.address == notes.wave(frame.wave_index).scratch.address
            is_fleeting |= found.address == notes.unchecked.address
            self.aim.store(where(is_fleeting, notes.nowhere, found))
            return [found]

        last = Zone(self.aim.load(Pointer))
        (zone,) = either(holds(last, address, 1, last.size), lambda: [last.pointer], find, likely=True)
        return Zone(zone)

    def leave_if_all_is_well(self) -> None:
        """The shortcut: all lanes are in one zone, and read nothing unwritten."""
        access, size = self.access, self.size
        first = access.chosen.trailing_zeros().to(U32)
        lows, idle = access.low_offsets.load(U32, access.shape.lanes), ~unpack_mask(access.chosen)
        address = access.address(first)
        zone = self.zone_at(address)
        base = address - access.low_offsets.element_at(U32, first).to(U64)
        near = Mask(True)
        if access.shape.far:
            near = access.high_offsets.load(U32, access.shape.lanes) == access.high_offsets.element_at(
                U32, first
            )

        def all_within(limit: U64) -> Mask:
            # The first lane is inside, so both ends are at a known side of it.
            below = (address - zone.start).min(address - base).to(U32)
            lowest = (address - base).to(U32) - below
            room = (zone.start + limit - size - address).min(0xFFFF_FFFF - (address - base)).to(U32)
            inside = (lows - lowest <= below + room) & near
            return holds(zone, address, size, limit) & every_lane(inside | idle)

        with when(all_within(zone.clean), likely=True):
            leave(U32(0))
        shadow = zone.shadow
        with when(all_within(zone.size) & ~shadow.is_null() & (zone.lane_stride == 0)):
            origin = shadow + (base - zone.start)
            is_well = (
                self._mark_all(origin) if self.direction is Direction.WRITE else self._all_written(origin)
            )
            with when(is_well):
                with when((shadow + zone.clean).load(U8) == Byte.WRITTEN):
                    extend_clean().call(U32, zone.pointer)
                leave(U32(0))

    def _for_each_lane(self, origin: Pointer, act: Callable[[list[Pointer]], None]) -> None:
        access = self.access

        def shadow(lane: U32 | int) -> Pointer:
            return origin + (access.low_offsets + lane * 4).load(U32, volatile=True)

        def some() -> None:
            for lane in set_bits(access.chosen):
                act([shadow(lane)])

        either(access.chosen == -1, lambda: act([shadow(n) for n in range(access.shape.lanes)]), some)

    def _mark_all(self, origin: Pointer) -> Mask:
        def mark(shadows: list[Pointer]) -> None:
            for shadow in shadows:
                shadow.store(U8(Byte.WRITTEN).spread(self.size))

        self._for_each_lane(origin, mark)
        return Mask(True)

    def _all_written(self, origin: Pointer) -> Mask:
        kind: type[Int] = UNSIGNED[8 * min(self.size, 4)]
        dwords = self.size // 4 if self.size > 4 else 0
        written = kind(int.from_bytes(bytes([Byte.WRITTEN]) * 4)).spread(dwords)
        common = Variable(written)

        def gather(shadows: list[Pointer]) -> None:
            common.value = reduce(and_, [shadow.load(kind, dwords) for shadow in shadows], common.value)

        self._for_each_lane(origin, gather)
        return every_lane(common.value == written)

    def each_lane(self, act: Callable[[U32, U64, Zone, Pointer], None], slack: int = 0) -> None:
        """Complain of lanes outside their zone, and `act` on those whose zone has a shadow."""
        has_complained = Variable(Mask(False))
        for lane in set_bits(self.access.chosen):
            address = self._as_the_lane_sees(self.access.address(lane))
            zone = self.zone_at(address)
            shadow = zone.shadow
            with when(holds(zone, address, self.size, zone.size) & ~shadow.is_null()):
                act(lane, address, zone, shadow + (address - zone.start + zone.lane_stride * lane.to(U64)))
            is_meant = (address == _SOURCE_OF_ZEROS) & (self.direction is Direction.READ)
            with when(
                ~(holds(zone, address, self.size - slack, zone.size) | is_meant | has_complained.value)
            ):
                has_complained.value = Mask(True)
                self.complain(Complaint.OUTSIDE, lane, address)

    def _as_the_lane_sees(self, address: U64) -> U64:
        """gfx90a also reaches scratch as the workgroup's buffer, in which the lanes' dwords take turns."""
        frame, lanes = self.access.frame, self.access.shape.lanes
        in_wave = (address.to(U32) - frame.wave_index * frame.scratch_bytes * lanes).view(I32)
        offset = (in_wave >> (4 * lanes).bit_length() - 1 << 2 | in_wave & 3).view(U32)
        return where(in_aperture(address, SCRATCH_BUFFER), offset.to(U64) + SCRATCH_APERTURE, address)

    def complain(self, complaint: Complaint, lane: U32, address: U64) -> None:
        complain(self.access.frame, self.notes.tallies, complaint, lane | self.size << 8, address)

    def unwritten(self, zone: Zone, address: U64, shadow: Pointer) -> Mask:
        """For each byte."""
        is_clean = holds(zone, address, self.size, zone.clean)
        return (shadow.load(U8, self.size) != Byte.WRITTEN) & ~is_clean


@routine
def examine_read(shape: tuple[int, bool, int], is_scalar: bool, fast_paths: bool) -> None:
    """Give 1 if some byte is unwritten, and then leave 0xFF for each such in the notes' `states`."""
    examination = _Examination(shape, Direction.READ)
    access, notes, size = examination.access, examination.notes, examination.size
    with when(access.chosen == 0):
        leave(U32(0))
    if fast_paths:
        examination.leave_if_all_is_well()
    is_doubtful = Variable(U32(0))
    notes.states.store(U8(0).spread(size if is_scalar else size * access.shape.lanes))

    def read(lane: U32, address: U64, zone: Zone, shadow: Pointer) -> None:
        unwritten = examination.unwritten(zone, address, shadow)
        with when(any_lane(unwritten)):
            is_doubtful.value = U32(1)
            (notes.states + lane * size).store(where(unwritten, U8(0xFF), 0))
            own = Origin(notes.wave(access.frame.wave_index).origins + lane * Origin.SIZE)
            with when(any_lane(shadow.load(U8, size) == Byte.NEVER_WRITTEN)):
                for origin in (own, Origin(notes.latest_origin)):
                    origin.address, origin.site, origin.size = address, access.frame.field(SITE) + 1, size
                    origin.wave, origin.lane = access.frame.wave_index, lane

    # For the scalar unit, compilers round bytes up to a dword, and three dwords up to four.
    examination.each_lane(read, slack=0 if not is_scalar else 4 if size == 16 else 3)
    leave(is_doubtful.value)


@routine
def examine_write(shape: tuple[int, bool, int], may_be_tainted: bool, fast_paths: bool) -> None:
    """If it may be tainted, the staged bytes that are not zero are. Give 1 + a lane that lets one escape."""
    examination = _Examination(shape, Direction.WRITE)
    access, notes, size = examination.access, examination.notes, examination.size
    with when(access.chosen == 0):
        leave(U32(0))
    if fast_paths and not may_be_tainted:
        examination.leave_if_all_is_well()
    escaping = Variable(U32(0))

    def tainted(lane: U32) -> Mask:
        return (access.staged(lane).load(U8, size) != 0) if may_be_tainted else Mask(False).spread(size)

    def is_private(address: U64) -> Mask:
        return address >= SCRATCH_BUFFER

    def write(lane: U32, address: U64, zone: Zone, shadow: Pointer) -> None:
        # A use of memory that a copy has filled from unwritten memory is blamed on the load from the copy.
        elsewhere = where(notes.only_copies != 0, U8(Byte.NEVER_WRITTEN), Byte.WRITTEN)
        state = where(is_private(address), U8(Byte.TAINTED), elsewhere)
        shadow.store(where(tainted(lane), state, Byte.WRITTEN))
        with when(any_lane(tainted(lane)) & (state != Byte.WRITTEN)):
            zone.clean = zone.clean.min(address - zone.start)

    examination.each_lane(write)
    if may_be_tainted:
        for lane in set_bits(access.chosen):
            escapes = any_lane(tainted(lane)) & ~is_private(access.address(lane)) & (notes.only_copies == 0)
            escaping.value = where(escapes & (escaping.value == 0), lane + 1, escaping.value)
    leave(escaping.value)


@routine
def examine_update(shape: tuple[int, bool, int], is_swap: bool, fast_paths: bool) -> None:
    examination = _Examination(shape, Direction.UPDATE)
    with when(examination.access.chosen == 0):
        leave(U32(0))
    if fast_paths:
        examination.leave_if_all_is_well()
    has_complained = Variable(Mask(is_swap))

    def update(lane: U32, address: U64, zone: Zone, shadow: Pointer) -> None:
        with when(any_lane(examination.unwritten(zone, address, shadow)) & ~has_complained.value):
            has_complained.value = Mask(True)
            examination.complain(Complaint.UPDATES_UNWRITTEN, lane, address)
        shadow.store(U8(Byte.WRITTEN).spread(examination.size))

    examination.each_lane(update)
    leave(U32(0))
