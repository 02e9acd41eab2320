"""The probes of the race check: at accesses, and at whatever orders them."""

from rocjitsu.checks.races.events import progress_of
from rocjitsu.checks.races.examine import examine
from rocjitsu.checks.races.history import RECENT_READS, Kind, Notes, Shared
from rocjitsu.checks.races.read_log import begin_epoch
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
from rocjitsu.isa.semantics.wave import Space
from rocjitsu.isa.traits import Direction


@routine
def start_wave_for_races() -> None:
    with callback_body(fields=0) as frame:
        notes = Notes(frame.plugin_state)
        own = notes.wave(frame.wave_index)
        own.arrived, own.passed, own.signaled_at, own.observed_at = 0, 0, 0, 0
        own.recent_addresses.store(U64(0).spread(RECENT_READS))
        with when(frame.wave_index == 0):  # which runs first
            x, y, z = frame.workgroup_id
            row = z.to(U64) * notes.across_y.to(U64) + y.to(U64)
            notes.workgroup = row * notes.across_x.to(U64) + x.to(U64)
            notes.next_lds_event += 1
            notes.fenced, notes.observed_at = 0, 0
            begin_epoch(notes, U32(0))


@routine
def count_barrier(arrives: bool, waits: bool) -> None:
    with callback_body(fields=0) as frame:
        own = Notes(frame.plugin_state).wave(frame.wave_index)
        if arrives:
            own.arrived += 1
        if waits:
            own.passed = own.arrived


@routine
def note_fence() -> None:
    with callback_body(fields=0) as frame:
        notes = Notes(frame.plugin_state)
        notes.fenced = notes.next_event


def _signal(frame: CallbackFrame, is_global: Mask) -> None:
    notes = Notes(frame.plugin_state)
    clock = (notes.shared + Shared.clock.offset).fetch_and_add(U64(1)) + 1
    notes.wave(frame.wave_index).signaled_at = clock
    with when(is_global):
        progress = progress_of(notes, notes.workgroup)
        progress.signaled, progress.published = notes.next_event, notes.fenced


@routine
def check_for_races(form: OpForm, kind: int, is_flat: bool, signals: bool, is_copy: bool) -> None:
    with callback_body(dry_run_fields(form)) as frame:

        def see(access: ObservedAccess) -> None:
            space = access.address.space
            if space is Space.SCRATCH:
                return
            how = Kind(kind)
            if is_copy and space is Space.LDS:  # the instruction's kind is that of its other end
                how = Kind.WRITE if access.direction is Direction.WRITE else Kind.READ
            spaces = (space is Space.LDS or is_flat, space is Space.GLOBAL, form.config.fast_paths)
            is_global = access.pass_to(frame, lambda shape: examine(shape, int(how), *spaces)) != 0
            if signals:
                with when(access.lanes != 0):
                    _signal(frame, is_global)

        DryRun(form, frame).observe_accesses(see, really_loads=is_copy)


@routine
def note_observation(is_global: bool) -> None:
    """It goes after an atomic read, since the write that the read sees may come after any probe before."""
    with callback_body(fields=0) as frame:
        notes = Notes(frame.plugin_state)
        clock = Shared(notes.shared).clock
        notes.wave(frame.wave_index).observed_at = clock
        if is_global:
            notes.observed_at = clock
