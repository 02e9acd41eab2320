"""The race check's callbacks: at accesses, and at the barriers, fences and atomics that order them."""

from rocjitsu.checks.races.access_checks import check_for_races
from rocjitsu.checks.races.read_log import begin_epoch
from rocjitsu.checks.races.state import RECENT_READS, AccessKind, GlobalHistory, RaceState
from rocjitsu.engine.instrumentation import (
    CallbackFrame,
    DryRun,
    ObservedAccess,
    OpForm,
    callback_body,
    dry_run_fields,
    routine,
)
from rocjitsu.ir.control import when
from rocjitsu.ir.values import U32, U64, Mask
from rocjitsu.isa.traits import Direction, Space


@routine
def start_race_check() -> None:
    """Reset a new wave's state. Wave 0, which starts first, also resets its workgroup's."""
    with callback_body(fields=0) as frame:
        state = RaceState(frame.plugin_state)
        wave = state.wave(frame.wave_index)
        wave.barriers_reached = wave.barriers_passed = 0
        wave.atomic_write_clock = wave.atomic_read_clock = 0
        wave.recent_addresses.store(U64(0).spread(RECENT_READS))
        with when(frame.wave_index == 0):
            x, y, z = frame.workgroup_id
            row = z.to(U64) * state.workgroups_in_y.to(U64) + y.to(U64)
            state.workgroup = row * state.workgroups_in_x.to(U64) + x.to(U64)
            state.next_lds_event += 1  # No event has the number 0, which stands for an empty cell.
            state.before_fence = state.atomic_read_clock = 0
            begin_epoch(state, U32(0))


@routine
def on_barrier(signals: bool, awaits: bool) -> None:
    """Count a barrier, or either half of a split one."""
    with callback_body(fields=0) as frame:
        wave = RaceState(frame.plugin_state).wave(frame.wave_index)
        if signals:
            wave.barriers_reached += 1
        if awaits:
            wave.barriers_passed = wave.barriers_reached


@routine
def on_release_fence() -> None:
    with callback_body(fields=0) as frame:
        state = RaceState(frame.plugin_state)
        state.before_fence = state.next_event


@routine
def on_shared_access(form: OpForm, kind: AccessKind, is_flat: bool, releases: bool, is_copy: bool) -> None:
    """Check each access of an instruction. For a copy, `kind` is that of the end outside the LDS."""
    with callback_body(dry_run_fields(form)) as frame:

        def observe(access: ObservedAccess) -> None:
            space, own_kind = access.address.space, kind
            if space is Space.SCRATCH:
                return
            if is_copy and space is Space.LDS:
                own_kind = AccessKind.WRITE if access.direction is Direction.WRITE else AccessKind.READ
            may_be_lds, may_be_global = space is Space.LDS or is_flat, space is Space.GLOBAL
            options = (int(own_kind), may_be_lds, may_be_global, form.config.fast_paths)
            is_global = access.pass_to(frame, lambda shape: check_for_races(shape, *options)) != 0
            if releases:
                with when(access.lanes != 0):
                    _release(frame, is_global)

        # Stores of the same value do not race, so the check needs the values that a copy stores.
        DryRun(form, frame).observe_accesses(observe, really_loads=is_copy)


def _release(frame: CallbackFrame, is_global: Mask) -> None:
    """Record an atomic write."""
    state = RaceState(frame.plugin_state)
    clock = (state.global_history + GlobalHistory.clock.offset).fetch_and_add(U64(1)) + 1
    state.wave(frame.wave_index).atomic_write_clock = clock
    with when(is_global):
        point = state.release_point(state.workgroup)
        point.before_atomic, point.before_fence = state.next_event, state.before_fence


@routine
def after_atomic_read(is_global: bool) -> None:
    """Record an atomic read. An earlier callback could miss the write that the read goes on to see."""
    with callback_body(fields=0) as frame:
        state = RaceState(frame.plugin_state)
        clock = GlobalHistory(state.global_history).clock
        state.wave(frame.wave_index).atomic_read_clock = clock
        if is_global:
            state.atomic_read_clock = clock
