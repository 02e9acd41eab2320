"""Holds some bytes of an access against the earlier accesses that their cells name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rocjitsu.checks.races.events import Relation, event_at, record_event, relate
from rocjitsu.checks.races.history import (
    AGREED,
    BYTES,
    CELL_BITS,
    EVENT_SHIFT,
    LOCK_BYTES,
    LOCKS,
    TAG_SHIFT,
    Kind,
    Notes,
    Shared,
)
from rocjitsu.checks.sites import complain
from rocjitsu.engine.instrumentation import MAX_LDS_BYTES, CallbackFrame
from rocjitsu.ir.control import either, forever, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U8, U32, U64, Mask, where
from rocjitsu.ir.vectors import every_lane
from rocjitsu.isa.apertures import LDS_APERTURE

_PAGE = 4096  # the cells of a page follow each other
_SCATTER = 0x9E3779B1 * _PAGE // 4  # keeps arrays that lie a power of two apart out of each other's cells
_READS = (Kind.READ, Kind.ATOMIC_READ)
_TAG = (1 << EVENT_SHIFT) - (1 << TAG_SHIFT)


class Cells(NamedTuple):
    """Those from some address on."""

    writers: Pointer
    readers: Pointer
    values: Pointer
    tag: U64
    lock: Pointer | None  # the LDS needs none

    @classmethod
    def at(cls, notes: Notes, address: U64, in_lds: bool) -> "Cells":
        if in_lds:
            index = (address - LDS_APERTURE).min(MAX_LDS_BYTES) // 4
            arrays, tag, lock = (notes.lds_writers, notes.lds_readers, notes.lds_values), U64(0), None
        else:
            shared, above = Shared(notes.shared), address >> CELL_BITS + 2
            index = (address // 4 + above * _SCATTER) % (1 << CELL_BITS)
            arrays, tag = (shared.writers, shared.readers, shared.values), above << TAG_SHIFT & _TAG
            lock = shared.locks + index // (_PAGE // 4) % LOCKS * LOCK_BYTES
        writers, readers, values = arrays
        return cls(writers + index * 8, readers + index * 8, values + (index * 4 + address % 4), tag, lock)


class _Relations:
    """Neighbouring dwords mostly have the same history, so the last answer is kept."""

    def __init__(self, frame: CallbackFrame, kind: Kind, in_lds: bool) -> None:
        self._arguments, self._kind, self._in_lds = (frame.plugin_state, frame.wave_index), kind, in_lds
        self._number, self._relation = Variable(U64(0)), Variable(U32(Relation.BEFORE))

    def to(self, mark: U64) -> U32:
        number = mark >> EVENT_SHIFT
        with when((number != 0) & (number != self._number.value)):
            self._number.value = number
            self._relation.value = relate(self._in_lds).call(U32, *self._arguments, number, U32(self._kind))
        return where(number != 0, self._relation.value, Relation.BEFORE)


class Visitor:
    """Visits the cells of one event, and remembers the first race that it meets."""

    def __init__(self, frame: CallbackFrame, kind: Kind, in_lds: bool) -> None:
        self._probe, self._kind, self._in_lds = frame, kind, in_lds
        self._notes = notes = Notes(frame.plugin_state)
        self._oldest = (notes.first_lds_event if in_lds else notes.first_event) << EVENT_SHIFT
        self._stamp = record_event(frame, kind, in_lds) << EVENT_SHIFT
        self._writers, self._readers = _Relations(frame, kind, in_lds), _Relations(frame, kind, in_lds)
        self._rival, self._rival_lane, self._rival_at = Variable(U64(0)), Variable(U32(0)), Variable(U64(0))

    def report(self, size: int) -> None:
        with when(self._rival.value != 0, likely=False):
            details = self._rival.value >> EVENT_SHIFT << 16 | self._rival_lane.value.to(U64) << 8 | size
            complain(self._probe, self._notes.tallies, int(self._in_lds), details, self._rival_at.value)

    def visit(self, lane: U32, address: U64, staged: Pointer, size: int) -> None:
        """Up to a dword, which is aligned."""
        cells = Cells.at(self._notes, address, self._in_lds)
        with self._alone_with(cells):
            writer, reader = self._marks(cells, 0)
            rival = self._meet(cells, writer, reader, U64((1 << size) - 1) << address % 4, staged, size)
        with when((rival != 0) & (self._rival.value == 0), likely=False):
            self._rival.value, self._rival_lane.value, self._rival_at.value = rival, lane, address

    def visit_together(self, address: U64, staged: Pointer, size: int) -> Mask:
        """The shortcut for several dwords with one history and no race. Give whether it applied."""
        cells = Cells.at(self._notes, address, self._in_lds)

        def attempt() -> list[Mask]:
            with self._alone_with(cells):
                writers, readers = self._marks(cells, size // 4)
                writer, reader = writers[0], readers[0]
                return either(
                    every_lane((writers == writer) & (readers == reader)),
                    lambda: [self._meet(cells, writer, reader, U64(BYTES), staged, size) == 0],
                    lambda: [Mask(False)],
                    likely=True,
                )

        in_a_row = (address % 4 == 0) & (address % _PAGE <= _PAGE - size)
        return either(in_a_row, attempt, lambda: [Mask(False)], likely=True)[0]

    @contextmanager
    def _alone_with(self, cells: Cells) -> Iterator[None]:
        """Two threads that looked at the same moment would each miss the mark that the other then left."""
        if cells.lock is None:
            yield
            return
        leaves_a_mark = Mask(True)
        if self._kind in _READS:  # many threads may be reading the same data
            leaves_a_mark = self._readers.to(self._marks(cells, 0)[1]) == Relation.BEFORE
        with when(leaves_a_mark), forever() as loop:
            loop.stop_if(cells.lock.compare_and_swap(U32(0), U32(1)) == 0)
        yield
        with when(leaves_a_mark):
            cells.lock.release()

    def _marks(self, cells: Cells, count: int) -> list[U64]:
        """Those of writers and of readers, with 0 for any that has no bearing."""
        marks = (array.load(U64, count, volatile=True) for array in (cells.writers, cells.readers))
        return [where((mark >= self._oldest) & (mark & _TAG == cells.tag), mark, 0) for mark in marks]

    def _meet(self, cells: Cells, writer: U64, reader: U64, used: U64, staged: Pointer, size: int) -> U64:
        """Leave this event's mark, and give that of a rival or 0. With a rival, only one dword changes."""
        mark, count = self._stamp | cells.tag | used, size // 4 if size > 4 else 0
        to_writer, to_reader = self._writers.to(writer), self._readers.to(reader)
        meets_writer = (to_writer == Relation.IN_CONFLICT) & (writer & used != 0)
        meets_reader = (to_reader == Relation.IN_CONFLICT) & (reader & used != 0)

        def merged(earlier: U64) -> U64:
            """Lanes of one instruction may each have their own bytes of a dword."""
            return (
                where(earlier >> TAG_SHIFT == mark >> TAG_SHIFT, earlier | mark, mark) if size < 4 else mark
            )

        if self._kind in _READS:
            # Waves run one after another, so the first reader is the least likely to be the next writer.
            with when(to_reader == Relation.BEFORE):
                cells.readers.store(merged(reader).spread(count))
            return where(meets_writer & (writer & AGREED == 0), writer, 0)

        agrees = Mask(False)
        if self._kind is Kind.WRITE:
            (agrees,) = either(
                meets_writer,
                lambda: [self._agrees(cells, writer, used, staged, size)],
                lambda: [agrees],
                likely=False,
            )
        rival = where(~agrees, where(meets_writer, writer, where(meets_reader, reader, 0)), 0)
        with when((rival == 0) | (count == 0)):
            if self._kind is Kind.WRITE:
                cells.values.store(staged.load(U8, size), volatile=True)
            else:  # later atomics have no quarrel with this one, but may with a store before it
                with when((to_reader == Relation.BEFORE) & (writer != 0) & self._is_store(writer)):
                    cells.readers.store(writer.spread(count))
            cells.writers.store(
                where(agrees, mark | writer & BYTES | AGREED, merged(writer)).spread(count), volatile=True
            )
        return rival

    def _agrees(self, cells: Cells, writer: U64, used: U64, staged: Pointer, size: int) -> Mask:
        """Whether the earlier writer stored the same."""
        is_same = every_lane(cells.values.load(U8, size, volatile=True) == staged.load(U8, size))
        return is_same & (writer & used == used) & self._is_store(writer)

    def _is_store(self, mark: U64) -> Mask:
        return event_at(self._notes, mark >> EVENT_SHIFT, self._in_lds).kind_and_wave >> 8 == Kind.WRITE
