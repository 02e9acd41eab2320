"""Records events, and says which of two comes first."""

from enum import IntEnum

from rocjitsu.checks.races.history import (
    EVENTS_AT_ONCE,
    GLOBAL_EVENTS,
    LDS_EVENTS,
    WORKGROUPS,
    Event,
    Kind,
    Notes,
    Progress,
    Shared,
)
from rocjitsu.checks.sites import SITE
from rocjitsu.engine.instrumentation import CallbackFrame, routine
from rocjitsu.ir.control import either, leave, parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64, Mask, where


class Relation(IntEnum):
    """What an earlier event is to this one."""

    BEFORE = 0
    ALONGSIDE = 1
    IN_CONFLICT = 2


def event_at(notes: Notes, number: U64, in_lds: bool) -> Event:
    if in_lds:
        return Event(notes.lds_events + number % LDS_EVENTS * Event.SIZE)
    return Event(Shared(notes.shared).events + number % GLOBAL_EVENTS * Event.SIZE)


def progress_of(notes: Notes, workgroup: U64) -> Progress:
    return Progress(Shared(notes.shared).progress + workgroup % WORKGROUPS * Progress.SIZE)


def record_event(frame: CallbackFrame, kind: Kind, in_lds: bool) -> U64:
    notes = Notes(frame.plugin_state)
    if in_lds:
        number = notes.next_lds_event
        notes.next_lds_event = number + 1
    else:
        with when(notes.next_event % EVENTS_AT_ONCE == 0, likely=False):
            notes.next_event = (notes.shared + Shared.events_reserved.offset).fetch_and_add(
                U64(EVENTS_AT_ONCE)
            )
        number = notes.next_event
        notes.next_event = number + 1
    event = event_at(notes, number, in_lds)
    event.number, event.clock, event.dispatch = number, Shared(notes.shared).clock, notes.dispatch
    event.workgroup, event.barriers = notes.workgroup, notes.wave(frame.wave_index).arrived
    event.site, event.kind_and_wave = frame.field(SITE), frame.wave_index | kind << 8
    return number


@routine
def relate(in_lds: bool) -> None:
    """The `Relation` of an earlier event to an access of some kind by this wave."""
    notes, wave = Notes(parameter(Pointer)), parameter(U32)
    number, kind = parameter(U64), parameter(U32)
    event, own = event_at(notes, number, in_lds), notes.wave(wave)
    its_kind, its_wave = event.kind_and_wave >> 8, event.kind_and_wave & 0xFF
    with when((event.number != number) | (event.dispatch != notes.dispatch)):
        leave(U32(Relation.BEFORE))

    def within_the_workgroup() -> list[Mask]:
        by_atomics = (notes.wave(its_wave).signaled_at > event.clock) & (own.observed_at > event.clock)
        return [(its_wave == wave) | (event.barriers < own.passed) | by_atomics]

    def between_workgroups() -> list[Mask]:
        progress = progress_of(notes, event.workgroup)
        told = where((its_kind == Kind.WRITE) & (kind == Kind.READ), progress.published, progress.signaled)
        return [(notes.observed_at > event.clock) & (told > number)]

    (is_before,) = either(event.workgroup == notes.workgroup, within_the_workgroup, between_workgroups)
    conflicts = notes.conflicts.bit(its_kind * len(Kind) + kind)
    unordered = where(conflicts, U32(Relation.IN_CONFLICT), Relation.ALONGSIDE)
    leave(where(is_before, U32(Relation.BEFORE), unordered))
