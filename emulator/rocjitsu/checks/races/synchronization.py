"""Native code that follows the atomics and fences by which waves order their accesses.

An atomic write *releases* a flag, and an atomic read *acquires* it. A set of flags has a bit for the hash of
each address, so two addresses may pass for one. That can hide a race, and cannot make one up.
"""

from rocjitsu.checks.races.state import ANY_FLAG, FLAG_BITS, GlobalHistory, RaceState, RaceWaveState
from rocjitsu.engine.instrumentation import CallbackFrame, ObservedAccess, callback_body, routine
from rocjitsu.ir.control import when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64, Mask, where
from rocjitsu.ir.vectors import every_lane, unpack_mask

_GOLDEN_RATIO = 0x9E37_79B1


def flag_of(access: ObservedAccess) -> U32:
    """The bit for the qword that an atomic accesses, or `ANY_FLAG` if its lanes access several."""
    lanes = access.lanes.bits
    qwords = (access.address.low.spread(lanes) + access.address.base.to(U32)) >> 3
    first = qwords[access.lanes.trailing_zeros() % lanes]
    is_one = every_lane((qwords == first) | ~unpack_mask(access.lanes))
    return where(is_one, (first * _GOLDEN_RATIO) >> (32 - FLAG_BITS), ANY_FLAG)


def release(frame: CallbackFrame, flag: U32, is_global: Mask) -> None:
    """Record an atomic write. Whoever acquires its flag also acquires those that this workgroup has."""
    state = RaceState(frame.plugin_state)
    wave, carried = state.wave(frame.wave_index), _carried_by(state, flag)
    wave.atomic_write_clock = _tick(state)
    wave.released |= _as_set(flag)
    with when((state.acquired & ~carried.load(U64)) != 0):
        carried.fetch_and_or(state.acquired)
    with when(is_global):
        point = state.release_point(state.workgroup)
        state.released |= _as_set(flag)
        point.before_atomic, point.before_fence, point.flags = (
            state.next_event,
            state.before_fence,
            state.released,
        )


@routine
def after_atomic_read(is_global: bool, is_polled: bool, may_be_pointer: bool) -> None:
    """Record an atomic read. An earlier callback could miss the write that the read goes on to see."""
    with callback_body(fields=0) as frame:
        state = RaceState(frame.plugin_state)
        wave = state.wave(frame.wave_index)
        _acquire(state, wave, is_global)
        # ROCm's `malloc` publishes new memory, of which no cache has a line, by its address alone.
        if may_be_pointer:
            state.fenced_clock = state.atomic_read_clock
        if is_polled:  # Any store of the workgroup so far may have been the atomic one that it waited for.
            wave.polling_clock = _tick(state)


@routine
def on_fence(releases: bool, acquires: bool) -> None:
    with callback_body(fields=0) as frame:
        state = RaceState(frame.plugin_state)
        if releases:
            state.before_fence = state.next_event
        if acquires:
            wave = state.wave(frame.wave_index)
            with when(wave.is_at_grid_barrier != 0, likely=False):
                wave.is_at_grid_barrier, wave.flag = 0, ANY_FLAG
                _acquire(state, wave, is_global=True)
            state.fenced_clock = state.atomic_read_clock


@routine
def on_signal_to_host() -> None:
    with callback_body(fields=0) as frame:
        state = RaceState(frame.plugin_state)
        GlobalHistory(state.global_history).host_clock = _tick(state)


@routine
def on_grid_barrier() -> None:
    """Global wave synchronization releases every flag. The fence that follows it acquires them."""
    with callback_body(fields=0) as frame:
        RaceState(frame.plugin_state).wave(frame.wave_index).is_at_grid_barrier = 1
        release(frame, U32(ANY_FLAG), is_global=Mask(True))


def _acquire(state: RaceState, wave: RaceWaveState, is_global: bool) -> None:
    state.acquired |= _as_set(wave.flag)
    for flag in (wave.flag, U32(ANY_FLAG)):
        state.acquired |= _carried_by(state, flag).load(U64, volatile=True)
    wave.atomic_read_clock = GlobalHistory(state.global_history).clock
    if is_global:
        state.atomic_read_clock = state.last_read_clock = wave.atomic_read_clock


def _tick(state: RaceState) -> U64:
    return (state.global_history + GlobalHistory.clock.offset).fetch_and_add(U64(1)) + 1


def _as_set(flag: U32) -> U64:
    return where(flag == ANY_FLAG, U64(-1), U64(1) << flag)


def _carried_by(state: RaceState, flag: U32) -> Pointer:
    return state.carried_flags + flag * 8
