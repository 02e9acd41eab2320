"""Finds LDS accesses that are still in flight at a barrier, and that another wave then conflicts with.

No target waits for them at the barrier, and the LDS may serve the other wave first. Each wave numbers its
LDS instructions, and tags the dwords of those that may last until a barrier. At the barrier it notes which
numbers are in flight, and until the next one the other waves look for those among its tags.
"""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from rocjitsu.checks.common.sites import SITE
from rocjitsu.checks.hazards.runtime.barrier_state import (
    BYTE_BITS,
    DIRECTIONS,
    KEPT_ARRIVALS,
    NUMBER_MASK,
    BarrierState,
)
from rocjitsu.checks.hazards.runtime.callbacks import count_hazard
from rocjitsu.checks.hazards.runtime.state import WAVE_BITS, HazardRequest, HazardState
from rocjitsu.engine.instrumentation import (
    CallbackFrame,
    DryRun,
    ObservedAccess,
    OpForm,
    PassedAccess,
    callback_body,
    dry_run_fields,
    routine,
)
from rocjitsu.ir.control import leave, set_bits, when
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import U32, U64, where
from rocjitsu.isa.apertures import LDS_APERTURE
from rocjitsu.isa.traits import Direction

_READ, _WRITE = DIRECTIONS.index(Direction.READ), DIRECTIONS.index(Direction.WRITE)


def _state_of(frame: CallbackFrame) -> BarrierState:
    return BarrierState(HazardState(frame.plugin_state).barriers)


@routine
def start_counting_barriers() -> None:
    with callback_body(fields=0) as frame:
        wave = _state_of(frame).wave(frame.wave_index)
        wave.in_flight = wave.passed = wave.loaded_after = wave.stored_after = 0
        for barrier in range(KEPT_ARRIVALS):
            arrival = wave.arrival(U32(barrier))
            arrival.barrier = arrival.in_flight = 0


@routine
def count_lds_instructions() -> None:
    """The fields say how many come before the next branch or barrier, and how many its waits leave."""
    with callback_body(fields=2) as frame:
        wave = _state_of(frame).wave(frame.wave_index)
        wave.issued += frame.field(0)
        wave.in_flight = (wave.in_flight + frame.field(0)).min(frame.field(1))


@routine
def note_lds_in_flight(signals: bool, awaits: bool) -> None:
    """Note what is in flight if the wave signals, and count the barrier if it awaits it."""
    with callback_body(fields=1) as frame:
        state = _state_of(frame)
        wave = state.wave(frame.wave_index)
        barrier = wave.passed + 1
        if signals:
            arrival, own_bit = wave.arrival(barrier), U32(1) << frame.wave_index
            arrival.barrier, arrival.site = barrier, frame.field(SITE)
            arrival.issued, arrival.in_flight = wave.issued, wave.in_flight
            for direction in range(len(DIRECTIONS)):
                is_exposing = wave.issued - wave.latest_tagged.element_at(U32, direction) < wave.in_flight
                waves = state.exposing(barrier, direction)
                waves.store((waves.load(U32) & ~own_bit) | where(is_exposing, own_bit, 0))
        if awaits:
            wave.passed = barrier


@routine
def match_with_lds_in_flight(form: OpForm, direction: int) -> None:
    """Count a hazard if an access conflicts with one in flight, and tag it if it may stay in flight itself.

    Two extra fields say whether it may, and how many LDS instructions follow it in `count_lds_instructions`.
    """
    fields = dry_run_fields(form)
    with callback_body(fields + 2) as frame:
        state, lingers = _state_of(frame), frame.field(fields) != 0
        wave = state.wave(frame.wave_index)
        others = reduce(or_, (_exposing_others(frame, each) for each in _conflicting(direction)))
        with when(lingers | (others != 0), likely=False):
            state.direction, state.number = direction, 0
            with when(lingers):
                state.number = wave.issued - frame.field(fields + 1)
                (wave.latest_tagged + 4 * direction).store(state.number)
            conflict = Variable(U32(0))

            def observe(access: ObservedAccess) -> None:
                found = access._replace(dwords=()).pass_to(frame, match_and_tag_lds)
                conflict.value = conflict.value.max(found)

            DryRun(form, frame).observe_accesses(observe)
            with when(conflict.value != 0):
                count_hazard(frame, HazardRequest.FIRST_AFTER_BARRIER, frame.field(SITE), conflict.value)
        if direction != _WRITE:
            wave.loaded_after = wave.passed
        if direction != _READ:
            wave.stored_after = wave.passed


@routine
def match_and_tag_lds(shape: tuple[int, bool, int]) -> None:
    """Tag an access unless its number is 0. Give 0, or say what it conflicts with.

    From the highest bits down, that has the barrier's site, 1 plus the direction in two bits, and the wave.
    """
    access = PassedAccess.parameters(shape)
    frame, state = access.frame, _state_of(access.frame)
    with when(state.number != 0):
        own_tags, number = state.tags(frame.wave_index, state.direction), state.number << BYTE_BITS
        for offset, byte_mask in _dwords_of(access):
            (own_tags + offset).store(number | byte_mask)
    wave = state.wave(frame.wave_index)
    for direction in range(len(DIRECTIONS)):
        is_conflicting = (state.direction != direction) | (state.direction == _WRITE)
        for index in set_bits(where(is_conflicting, _exposing_others(frame, direction), 0)):
            other = state.wave(index)
            arrival, tags = other.arrival(wave.passed), state.tags(index, direction)
            # A store of the other wave and then a load of this one may be a signal that it is done.
            may_be_ordered = (other.stored_after == wave.passed) & (wave.loaded_after == wave.passed)
            with when((arrival.barrier == wave.passed) & ~may_be_ordered):
                for offset, byte_mask in _dwords_of(access):
                    tag = (tags + offset).load(U32)
                    age = (arrival.issued - (tag >> BYTE_BITS)) & NUMBER_MASK
                    with when((age < arrival.in_flight) & ((tag & byte_mask) != 0), likely=False):
                        leave((((arrival.site << 2) | (direction + 1)) << WAVE_BITS) | index)
    leave(U32(0))


def conflict_details(conflict: int) -> tuple[int, Direction, int]:
    """The barrier's site, the direction and the wave in a result of `match_and_tag_lds`."""
    rest, wave = divmod(conflict, 1 << WAVE_BITS)
    site, direction = divmod(rest, 4)
    return site, DIRECTIONS[direction - 1], wave


def _conflicting(direction: int) -> list[int]:
    """Two loads do not conflict, and nor do two atomics."""
    return [each for each in range(len(DIRECTIONS)) if each != direction or each == _WRITE]


def _exposing_others(frame: CallbackFrame, direction: int) -> U32:
    """The other waves that may have had an access in flight at the barrier that this one passed last."""
    state = _state_of(frame)
    existing = ((U64(1) << frame.wave_count) - 1).to(U32)
    exposing = state.exposing(state.wave(frame.wave_index).passed, direction).load(U32)
    return exposing & existing & ~(U32(1) << frame.wave_index)


def _dwords_of(access: PassedAccess) -> Iterator[tuple[U32, U32]]:
    """A loop over the offsets of an access's dwords, each with the mask of the bytes that it touches.

    It leaves out lanes that are misaligned, or that reach beyond the LDS and so touch nothing.
    """
    size = access.shape.size
    for lane in set_bits(access.chosen):
        start = access.address(lane) - LDS_APERTURE
        with when((start + size <= access.frame.lds_bytes.to(U64)) & (start % min(size, 4) == 0)):
            offset = start.to(U32)
            for each in range(0, size, 4):
                yield (offset & ~3) + each, U32((1 << min(size, 4)) - 1) << (offset % 4)
