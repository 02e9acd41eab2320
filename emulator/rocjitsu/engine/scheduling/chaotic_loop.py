"""The native loop of `--chaos`, which takes workgroups and waves in a random order.

It runs the usual handlers. Those yield at a load or store if a flag of the wave says so, and here chance sets
the flags. Since the same wave may well go on afterwards, a yield no longer lets the others catch up.
"""

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import ALL_BARRIERS, DispatchState, StopReason, WorkgroupState
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.scheduling.wave_loop import (
    IDLE_ROUNDS,
    WaveStartup,
    begin_slice,
    claim_workgroup,
    return_to_python,
    start_workgroup,
)
from rocjitsu.ir.control import count, forever, when
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import U32, U64, where

_TURN_BITS = 14  # a turn has at most 2 ** _TURN_BITS instructions
_TURN_COST = 4  # instructions count only at a block's end, and a slice must be able to end within one
_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


@routine
def run_workgroups_chaotically(startup: WaveStartup, has_prologue: bool) -> None:
    """Like `run_workgroups`. `has_prologue` says whether waves start with callbacks."""
    resident, dispatch, budget = begin_slice(startup)
    sleeps = Variable(U32(0))  # turns in a row that ended in one
    with forever():
        with when(resident.live == 0):
            _start_next(resident, dispatch, startup, has_prologue)
        with when((resident.executed >= resident.deadline) | (dispatch.is_stopping != 0)):
            return_to_python(U32(StopReason.YIELDED))
        asleep = _take_turn(resident, dispatch, budget, sleeps.value) == StopReason.ASLEEP
        sleeps.value = where(asleep, sleeps.value + 1, 0)
        with when(sleeps.value == resident.wave_count * IDLE_ROUNDS):
            return_to_python(U32(StopReason.ASLEEP))
        with when(~asleep):
            resident.deadline -= resident.deadline.min(_TURN_COST)
        _complete_barriers(resident)


def _mix(bits: U64) -> U64:
    """The output function of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def _random_below(resident: WorkgroupState, limit: U32 | int) -> U32:
    resident.chaos_state += _GOLDEN_GAMMA
    return _mix(resident.chaos_state).to(U32) % limit


def _shuffled(dispatch: DispatchState, position: U64) -> U64:
    """The workgroup that starts at a position. The stride is coprime with the size of every window."""
    within = position % dispatch.shuffle_window
    first = position - within
    offset = _mix(dispatch.chaos_seed + first) >> 32
    size = dispatch.shuffle_window.min(dispatch.workgroups - first)
    return first + (within * dispatch.shuffle_stride + offset) % size


def _start_next(
    resident: WorkgroupState, dispatch: DispatchState, startup: WaveStartup, has_prologue: bool
) -> None:
    workgroup = _shuffled(dispatch, claim_workgroup(resident, dispatch))
    start_workgroup(resident, dispatch, workgroup, startup)
    if has_prologue:  # checks rely on its running in order; a turn of no length ends right after it
        for index in count(resident.wave_count):
            _run_wave(resident, index, U64(0))
    resident.chaos_state = _mix(dispatch.chaos_seed - workgroup)
    resident.current_wave = _random_below(resident, resident.wave_count)


def _take_turn(resident: WorkgroupState, dispatch: DispatchState, budget: U64, sleeps: U32) -> U32:
    """Run some wave for a while. After a sleep the next one has a whole turn, to show if it sleeps too."""
    is_random, waves = sleeps == 0, resident.wave_count
    stays = _random_below(resident, dispatch.mean_turns_in_a_row) != 0
    drawn = where(stays, resident.current_wave, _random_below(resident, waves))
    index = _first_runnable(resident, where(is_random, drawn, (resident.current_wave + 1) % waves))
    wave = resident.wave(index)
    wave.is_ahead = where(is_random, _random_below(resident, 2), 0)
    wave.yields_before_store = where(is_random, _random_below(resident, 2), 0)
    turn_bits = where(is_random, _random_below(resident, _TURN_BITS + 1), _TURN_BITS)
    return _run_wave(resident, index, budget.min(U64(1) << turn_bits))


def _first_runnable(resident: WorkgroupState, start: U32) -> U32:
    """There is always one, since no barrier holds up the wave that has reached the fewest."""
    index = Variable(start)
    with forever() as loop:
        loop.stop_if(resident.wave(index.value).awaited <= resident.barriers)
        index.value = (index.value + 1) % resident.wave_count
    return index.value


def _run_wave(resident: WorkgroupState, index: U32, turn: U64) -> U32:
    wave = resident.wave(index)
    resident.current_wave, resident.yield_at = index, resident.executed + turn
    reason = HandlerFrame(wave, resident, wave.resume).run_until_stopped()
    with when(reason >= StopReason.NEEDS_BLOCK, likely=False):
        return_to_python(reason)
    return reason


def _complete_barriers(resident: WorkgroupState) -> None:
    fewest = Variable(U64(ALL_BARRIERS))
    for index in count(resident.wave_count):
        fewest.value = fewest.value.min(resident.wave(index).arrivals)
    resident.barriers = fewest.value
