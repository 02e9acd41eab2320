"""Native code that records access events, and says whether one happens before another."""

from enum import IntEnum

from rocjitsu.checks.common.sites import SITE
from rocjitsu.checks.races.state import EVENTS_PER_RESERVATION, AccessKind, GlobalHistory, RaceState
from rocjitsu.engine.instrumentation import CallbackFrame, routine
from rocjitsu.ir.control import either, leave, parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64, Mask, where


class EventOrder(IntEnum):
    """How an earlier event stands to the current one."""

    HAPPENS_BEFORE = 0  # Or it is forgotten.
    CONCURRENT = 1  # Nothing orders them, and their kinds need no order.
    CONFLICTING = 2  # Nothing orders them, so they race if they share a byte.


def record_event(frame: CallbackFrame, kind: AccessKind, in_lds: bool) -> U64:
    """Record the access of the callback's site, and give the event's number."""
    state = RaceState(frame.plugin_state)
    if in_lds:
        number = state.next_lds_event
        state.next_lds_event = number + 1
    else:
        with when(state.next_event % EVENTS_PER_RESERVATION == 0, likely=False):
            reserved = state.global_history + GlobalHistory.events_reserved.offset
            state.next_event = reserved.fetch_and_add(U64(EVENTS_PER_RESERVATION))
        number = state.next_event
        state.next_event = number + 1
    event, clock = state.event(number, in_lds), GlobalHistory(state.global_history).clock
    event.number, event.clock, event.dispatch = number, clock, state.dispatch
    event.workgroup, event.barriers = state.workgroup, state.wave(frame.wave_index).barriers_reached
    event.site, event.kind_and_wave = frame.field(SITE), frame.wave_index | (kind << 8)
    return number


@routine
def order_of_event(in_lds: bool) -> None:
    """Give the `EventOrder` of an earlier event to an access of some kind that a wave is making."""
    state, index = RaceState(parameter(Pointer)), parameter(U32)
    number, kind = parameter(U64), parameter(U32)
    earlier, wave = state.event(number, in_lds), state.wave(index)
    earlier_kind, earlier_wave = earlier.kind_and_wave >> 8, earlier.kind_and_wave & 0xFF
    with when((earlier.number != number) | (earlier.dispatch != state.dispatch)):
        leave(U32(EventOrder.HAPPENS_BEFORE))

    def within_the_workgroup() -> list[Mask]:
        has_released = state.wave(earlier_wave).atomic_write_clock > earlier.clock
        by_atomics = has_released & (wave.atomic_read_clock > earlier.clock)
        return [(earlier_wave == index) | (earlier.barriers < wave.barriers_passed) | by_atomics]

    def between_workgroups() -> list[Mask]:
        point = state.release_point(earlier.workgroup)
        needs_fence = (earlier_kind == AccessKind.WRITE) & (kind == AccessKind.READ)
        released = where(needs_fence, point.before_fence, point.before_atomic)
        return [(state.atomic_read_clock > earlier.clock) & (released > number)]

    (is_before,) = either(earlier.workgroup == state.workgroup, within_the_workgroup, between_workgroups)
    conflicts = state.conflicts.bit(earlier_kind * len(AccessKind) + kind)
    unordered = where(conflicts, U32(EventOrder.CONFLICTING), EventOrder.CONCURRENT)
    leave(where(is_before, U32(EventOrder.HAPPENS_BEFORE), unordered))
