"""The native code that holds an access against the earlier ones to the same bytes."""

from collections.abc import Callable

from rocjitsu.checks.onlooker import SITE, Examined
from rocjitsu.checks.races.history import (
    AGREED,
    BYTES,
    CELL_BITS,
    EVENT_SHIFT,
    EVENTS_AT_ONCE,
    GLOBAL_EVENTS,
    LDS_EVENTS,
    TAG_SHIFT,
    WORKGROUPS,
    Cell,
    Event,
    Kind,
    Notes,
    Progress,
    Shared,
)
from rocjitsu.checks.sites import complain
from rocjitsu.engine.handlers.regions import in_aperture
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.state import MAX_LDS_BYTES, SCRATCH_BUFFER, WaveState
from rocjitsu.ir.control import count, either, leave, parameter, set_bits, when
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U8, U32, U64, Int, Mask, where
from rocjitsu.ir.vectors import every_lane, join, pack_mask
from rocjitsu.isa.apertures import LDS_APERTURE

_SCATTER = 0x9E3779B1 << 10  # keeps arrays that lie a power of two apart out of each other's cells
_TAG = (1 << EVENT_SHIFT) - (1 << TAG_SHIFT)
# What an earlier event is to this one.
_BEFORE, _ALONGSIDE, _IN_CONFLICT = range(3)


def event_at(notes: Notes, number: U64, in_lds: bool) -> Event:
    if in_lds:
        return Event(notes.lds_events + number % LDS_EVENTS * Event.SIZE)
    return Event(Shared(notes.shared).events + number % GLOBAL_EVENTS * Event.SIZE)


def progress_of(notes: Notes, workgroup: U64) -> Progress:
    return Progress(Shared(notes.shared).progress + workgroup % WORKGROUPS * Progress.SIZE)


@routine
def relate(in_lds: bool) -> None:
    """What an earlier event is to an access of some kind by this wave."""
    notes, state = Notes(parameter(Pointer)), WaveState(parameter(Pointer))
    number, kind = parameter(U64), parameter(U32)
    event, own = event_at(notes, number, in_lds), notes.wave(state.index)
    its_kind, its_wave = event.kind_and_wave >> 8, event.kind_and_wave & 0xFF
    with when((event.number != number) | (event.dispatch != notes.dispatch)):
        leave(U32(_BEFORE))

    def within_the_workgroup() -> list[Mask]:
        by_atomics = (notes.wave(its_wave).signaled_at > event.clock) & (own.observed_at > event.clock)
        return [(its_wave == state.index) | (event.barriers < own.passed) | by_atomics]

    def between_workgroups() -> list[Mask]:
        progress = progress_of(notes, event.workgroup)
        told = where(its_kind == Kind.WRITE, progress.published, progress.signaled)
        return [(told > number) & (notes.observed_at > event.clock)]

    (is_before,) = either(event.workgroup == notes.workgroup, within_the_workgroup, between_workgroups)
    conflicts = notes.conflicts.bit(its_kind * len(Kind) + kind)
    leave(where(is_before, U32(_BEFORE), where(conflicts, U32(_IN_CONFLICT), _ALONGSIDE)))


class _Relations:
    """Neighbouring dwords mostly have the same history, so the last answer is kept."""

    def __init__(self, examination: "_Examination") -> None:
        self._examination = examination
        self._number, self._relation = Variable(U64(0)), Variable(U32(_BEFORE))

    def to(self, mark: U64, tag: U64) -> U32:
        of = self._examination
        number = where((mark >> EVENT_SHIFT >= of.first_event) & (mark & _TAG == tag), mark >> EVENT_SHIFT, 0)
        with when((number != self._number.value) & (number != 0)):
            arguments = (of.notes.pointer, of.access.probe.state.pointer, number, U32(of.kind))
            self._number.value, self._relation.value = number, relate(of.in_lds).call(U32, *arguments)
        return where(number != 0, self._relation.value, _BEFORE)


class _Examination:
    def __init__(self, access: Examined, kind: Kind, in_lds: bool) -> None:
        self.access, self.kind, self.in_lds = access, kind, in_lds
        self.notes = notes = Notes(access.probe.notes)
        self.first_event = notes.first_lds_event if in_lds else notes.first_event
        shared = Shared(notes.shared)
        self._cells = notes.lds_cells if in_lds else shared.cells
        self._values = notes.lds_values if in_lds else shared.values
        self._stamp = self._record_event() << EVENT_SHIFT
        self._writers, self._readers = _Relations(self), _Relations(self)
        self._rival, self._rival_lane, self._rival_at = Variable(U64(0)), Variable(U32(0)), Variable(U64(0))

    def _record_event(self) -> U64:
        notes, probe = self.notes, self.access.probe
        if self.in_lds:
            number = notes.next_lds_event
            notes.next_lds_event = number + 1
        else:
            with when(notes.next_event % EVENTS_AT_ONCE == 0, likely=False):
                reserved = notes.shared + Shared.events_reserved.offset
                notes.next_event = reserved.fetch_and_add(U64(EVENTS_AT_ONCE))
            number = notes.next_event
            notes.next_event = number + 1
        event = event_at(notes, number, self.in_lds)
        event.number, event.clock, event.dispatch = number, Shared(notes.shared).clock, notes.dispatch
        event.workgroup, event.barriers = notes.workgroup, notes.wave(probe.state.index).arrived
        event.site, event.kind_and_wave = probe.field(SITE), probe.state.index | self.kind << 8
        return number

    def run(self, chosen: Int) -> None:
        size = self.access.shape.size
        for lane in set_bits(chosen):
            address = self.access.address(lane)
            piece = min(size, 4)

            def by(step: int, lane: U32 = lane, address: U64 = address) -> Callable[[], None]:
                def walk() -> None:
                    for at in count(size, step):
                        self._visit(lane, address + at.to(U64), self.access.staged(lane) + at, step)

                return walk

            either(address % piece == 0, by(piece), by(1), likely=True)
        with when(self._rival.value != 0, likely=False):
            rival = self._rival.value >> EVENT_SHIFT << 16 | self._rival_lane.value.to(U64) << 8 | size
            complain(self.access.probe, self.notes.tallies, int(self.in_lds), rival, self._rival_at.value)

    def _visit(self, lane: U32, address: U64, staged: Pointer, size: int) -> None:
        """Up to a dword, which is aligned."""
        if self.in_lds:
            index, tag = ((address - LDS_APERTURE) // 4).min(MAX_LDS_BYTES // 4 - 1), U64(0)
        else:
            above = address >> CELL_BITS + 2
            index, tag = (address // 4 + above * _SCATTER) % (1 << CELL_BITS), above << TAG_SHIFT & _TAG
        cell, used = Cell(self._cells + index * Cell.SIZE), U64((1 << size) - 1) << address % 4
        writer, reader, mark = cell.writer, cell.reader, self._stamp | tag | used

        def meets(earlier: U64, relation: U32) -> Mask:
            return (relation == _IN_CONFLICT) & (earlier & used != 0)

        def note_rival(is_race: Mask, earlier: U64) -> None:
            with when(is_race & (self._rival.value == 0), likely=False):
                self._rival.value, self._rival_lane.value, self._rival_at.value = earlier, lane, address

        def merged(earlier: U64) -> U64:
            """Lanes of one instruction may each have their own bytes of a dword."""
            return (
                where(earlier >> TAG_SHIFT == mark >> TAG_SHIFT, earlier | mark, mark) if size < 4 else mark
            )

        to_writer = self._writers.to(writer, tag)
        if self.kind in (Kind.READ, Kind.ATOMIC_READ):
            note_rival(meets(writer, to_writer) & (writer & AGREED == 0), writer)
            # Waves run one after another, so the first reader is the least likely to be the next writer.
            with when(self._readers.to(reader, tag) == _BEFORE):
                cell.reader = merged(reader)
            return
        agrees = Mask(False)
        if self.kind is Kind.WRITE:
            value, stored = self._values + (index * 4 + address % 4), staged.load(U8, size)
            is_same = every_lane(value.load(U8, size) == stored) | (
                cell.pointer.load(U64, volatile=True) != writer
            )
            agrees = meets(writer, to_writer) & is_same & (writer & used == used) & self._is_store(writer)
            value.store(stored, volatile=True)
        note_rival(meets(writer, to_writer) & ~agrees, writer)
        to_reader = self._readers.to(reader, tag)
        note_rival(meets(reader, to_reader) & ~agrees, reader)
        if self.kind is not Kind.WRITE:  # later atomics have no quarrel with this one, but may with a store
            cell.reader = where((to_reader == _BEFORE) & self._is_store(writer), writer, reader)
        cell.pointer.store(where(agrees, mark | writer & BYTES | AGREED, merged(writer)), volatile=True)

    def _is_store(self, mark: U64) -> Mask:
        return event_at(self.notes, mark >> EVENT_SHIFT, self.in_lds).kind_and_wave >> 8 == Kind.WRITE


@routine
def examine(shape: tuple[int, bool, int], kind: int, may_be_lds: bool, may_be_global: bool) -> None:
    """Give whether the access was to global memory."""
    current().optimized = True
    access = Examined.parameters(shape)
    in_lds, in_global = Variable(access.chosen), Variable(access.chosen)
    if may_be_global:  # or scratch, which is each lane's own
        lanes = access.shape.lanes
        lows = access.probe.group.low.load(U32, lanes)
        offsets = join(lows, access.probe.group.high.load(U32, lanes)) if access.shape.far else lows.to(U64)
        in_lds.value &= pack_mask(in_aperture(offsets + access.base, LDS_APERTURE))
        in_global.value &= pack_mask(offsets + access.base < SCRATCH_BUFFER)
    if may_be_lds:
        with when(in_lds.value != 0):
            _Examination(access, Kind(kind), in_lds=True).run(in_lds.value)
    if not may_be_global:
        leave(U32(0))
        return
    with when(in_global.value != 0):
        _Examination(access, Kind(kind), in_lds=False).run(in_global.value)
    leave((in_global.value != 0).to(U32))
