"""The native loop that takes workgroups from a dispatch, starts their waves and runs them in turn."""

from typing import NamedTuple

from rocjitsu.engine.handlers.threaded import call_record
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.state import (
    MAX_USER_SGPRS,
    WINDOWS,
    DispatchState,
    Exit,
    GroupState,
    WaveState,
    Window,
)
from rocjitsu.ir.control import count, either, forever, leave, parameter, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, U64, UNSIGNED, Mask, where
from rocjitsu.ir.vectors import clear_upper_halves
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics.wave import Membership, NamedBarrier

_TURN = 20_000  # instructions after which a wave yields to the others of its workgroup
_IDLE_ROUNDS = 32  # rounds in which every wave only slept, after which the group counts as asleep
_ID_BITS = 10


class Startup(NamedTuple):
    """Which registers a kernel's waves expect to be set. Their values may differ between dispatches."""

    lanes: int
    user_sgprs: int
    workgroup_ids: tuple[bool, bool, bool]
    workgroup_info: bool
    scratch_offset: bool
    workitem_dimensions: int
    ids_in_ttmps: bool
    named_barriers: int


@routine
def run_group(startup: Startup) -> None:
    """Run for about `budget` instructions. ENDED means that the dispatch has no more work for this group."""
    group, dispatch, budget = (
        GroupState(parameter(Pointer)),
        DispatchState(parameter(Pointer)),
        parameter(U64),
    )
    with when(group.serial != dispatch.serial):
        _adopt(group, dispatch)
        group.named_barrier_count = startup.named_barriers
    group.deadline = group.executed + budget
    idle_rounds = Variable(U32(0))
    with forever():
        with when(group.live == 0):
            _start_workgroup(group, dispatch, _claim(group, dispatch), startup)
        idle_rounds.value = where(_run_round(group, dispatch, budget.min(_TURN)), idle_rounds.value + 1, 0)
        with when(idle_rounds.value == _IDLE_ROUNDS):
            _return_to_python(U32(Exit.ASLEEP))


def _return_to_python(reason: U32) -> None:
    clear_upper_halves()
    leave(reason)


def _adopt(group: GroupState, dispatch: DispatchState) -> None:
    group.serial, group.jump_table = dispatch.serial, dispatch.jump_table
    group.regions, group.region_count = dispatch.regions, dispatch.region_count
    group.lds_bytes, group.scratch_bytes = dispatch.lds_bytes, dispatch.scratch_bytes
    # One group's counts are sample enough, and more would fight over the cache lines.
    group.heat = where(dispatch.heat.is_null(), group.ignored_heat, dispatch.heat)
    dispatch.heat = 0
    group.windows.store(U64(0).spread(WINDOWS * Window.SIZE // 8))


def _claim(group: GroupState, dispatch: DispatchState) -> U64:
    with when(group.next_workgroup == group.claimed_until):
        # Claims shrink towards the end, so that threads finish together.
        left = dispatch.workgroups - dispatch.unclaimed.min(dispatch.workgroups)
        claim = dispatch.claim.min((left >> dispatch.sharing) + 1)
        first = (dispatch.pointer + DispatchState.unclaimed.offset).fetch_and_add(claim)
        with when(first >= dispatch.workgroups):
            _return_to_python(U32(Exit.ENDED))
        group.next_workgroup, group.claimed_until = first, (first + claim).min(dispatch.workgroups)
    workgroup = group.next_workgroup
    group.next_workgroup = workgroup + 1
    group.started += 1
    return workgroup


def _coordinates(dispatch: DispatchState, workgroup: U64) -> list[U32]:
    across_x, across_y = dispatch.across_x.to(U64), dispatch.across_y.to(U64)

    def by_division() -> list[U32]:
        row = workgroup // across_x
        return [part.to(U32) for part in (workgroup % across_x, row % across_y, row // across_y)]

    return either(workgroup < across_x, lambda: [workgroup.to(U32), U32(0), U32(0)], by_division)


def _start_workgroup(group: GroupState, dispatch: DispatchState, workgroup: U64, startup: Startup) -> None:
    group.x, group.y, group.z = ids = _coordinates(dispatch, workgroup)
    grid = (dispatch.grid_x, dispatch.grid_y, dispatch.grid_z)
    whole = (dispatch.size_x, dispatch.size_y, dispatch.size_z)
    # The last one along an axis may be partial.
    sizes = [(extent - id * size).min(size) for extent, id, size in zip(grid, ids, whole, strict=True)]
    work_items = sizes[0] * sizes[1] * sizes[2]
    _number_work_items(group, sizes)

    waves = (work_items + (startup.lanes - 1)) // startup.lanes
    group.wave_count, group.live, group.at_barrier, group.turn = waves, waves, 0, 0
    if startup.named_barriers:
        group.named_barriers.store(U32(0).spread(startup.named_barriers * NamedBarrier.SIZE // 4))
    for index in count(waves):
        wave = group.wave(index)
        scratch_offset = index * dispatch.scratch_bytes * startup.lanes
        system = [id for id, wanted in zip(ids, startup.workgroup_ids, strict=True) if wanted]
        if startup.workgroup_info:
            system.append((index == 0).to(U32) << 31 | index << 6 | waves)
        if startup.scratch_offset:
            system.append(scratch_offset)
        _set_registers(wave, group, dispatch, system, index, work_items, startup)
        wave.index, wave.mode, wave.scratch = index, dispatch.mode, group.scratch + scratch_offset
        wave.resume, wave.stopped, wave.has_signaled = dispatch.entry, Exit.YIELDED, 0
        if startup.named_barriers:
            Membership(wave.membership).barrier = 0
        if startup.ids_in_ttmps:
            for ttmp, value in {7: ids[1] & 0xFFFF | ids[2] << 16, 8: index << 25, 9: ids[0]}.items():
                (wave.scalars + 4 * (Register.TTMP0 + ttmp)).store(value)


def _number_work_items(group: GroupState, sizes: list[U32]) -> None:
    """Pack the x, y and z of each work-item into a dword, unless that was done for this shape last time."""
    x, y, z = sizes
    shape = x.to(U64) | y.to(U64) << 16 | z.to(U64) << 32
    with when(group.shape != shape, likely=False):
        group.shape = shape
        for item in count(x * y * z):
            (group.work_items + item * 4).store(
                item % x | item // x % y << _ID_BITS | item // x // y << 2 * _ID_BITS
            )


def _set_registers(
    wave: WaveState,
    group: GroupState,
    dispatch: DispatchState,
    system: list[U32],
    index: U32,
    work_items: U32,
    startup: Startup,
) -> None:
    lanes = startup.lanes
    wave.scalars.store(
        dispatch.user_sgprs.load(U32, MAX_USER_SGPRS // (2 if startup.user_sgprs <= 16 else 1))
    )
    for register, value in enumerate(system, start=startup.user_sgprs):
        (wave.scalars + 4 * register).store(value)
    missing = lanes - (work_items - index * lanes).min(lanes)
    (wave.scalars + 4 * Register.EXEC).store((UNSIGNED[lanes](-1) >> missing).to(U64))
    packed = (group.work_items + index * 4 * lanes).load(U32, lanes)
    wave.vectors.store(packed & (1 << _ID_BITS * startup.workitem_dimensions) - 1)


def _run_round(group: GroupState, dispatch: DispatchState, turn: U64) -> Mask:
    """Give each wave that can run a turn, and say whether all of them only went to sleep."""
    only_slept = Variable(Mask(True))
    with forever() as loop:
        loop.stop_if(group.turn == group.wave_count)
        wave = group.wave(group.turn)
        with when(wave.stopped <= Exit.ASLEEP):
            with when((group.executed >= group.deadline) | (dispatch.is_stopping != 0), likely=False):
                _return_to_python(U32(Exit.YIELDED))
            group.yield_at = group.executed + turn
            reason = call_record(wave, group, wave.resume)
            with when(reason >= Exit.UNTRANSLATED, likely=False):
                _return_to_python(reason)
            wave.stopped = reason
            group.live -= (reason == Exit.ENDED).to(U32)
            group.at_barrier += (reason == Exit.AT_BARRIER).to(U32)
            only_slept.value &= reason == Exit.ASLEEP
        group.turn += 1
    group.turn = 0
    with when((group.at_barrier >= group.live) & (group.live != 0)):
        group.at_barrier = 0
        for index in count(group.wave_count):
            wave = group.wave(index)
            wave.stopped = where(wave.stopped == Exit.ENDED, wave.stopped, Exit.YIELDED)
            wave.has_signaled = 0
    return only_slept.value
