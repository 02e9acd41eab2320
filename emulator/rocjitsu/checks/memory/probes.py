"""The probes of a wave that has read nothing unwritten."""

from rocjitsu.checks.memory.examine import examine_read, examine_update, examine_write
from rocjitsu.checks.memory.notes import Complaint, Notes, Origin
from rocjitsu.checks.memory.shadows import fill
from rocjitsu.checks.memory.zones import Byte, Zone
from rocjitsu.checks.sites import MOST_COMPLAINTS, SITE
from rocjitsu.engine.instrumentation import (
    MAX_LANES,
    CallbackFrame,
    DryRun,
    ObservedAccess,
    OpForm,
    WaveCopy,
    callback_body,
    dry_run_fields,
    routine,
)
from rocjitsu.ir.control import when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64
from rocjitsu.isa.apertures import SCRATCH_APERTURE
from rocjitsu.isa.traits import Direction


@routine
def start_wave() -> None:
    with callback_body(fields=0) as frame:
        notes, index = Notes(frame.plugin_state), frame.wave_index
        with when(index == 0):  # which runs first
            lds = Zone(notes.lds)
            lds.clean = 0
            fill(lds.shadow, lds.size.to(U32), Byte.NEVER_WRITTEN)
            fill(frame.lds, lds.size.to(U32), 0)  # a twin's values are chosen to differ from zeros
            Origin(notes.latest_origin).site = 0
        # Registers are spilled whole, whatever they hold, so scratch starts out counting as written.
        scratch, size = Zone(notes.wave(index).scratch), notes.scratch_bytes.to(U64)
        scratch.start, scratch.shadow = SCRATCH_APERTURE, 0
        scratch.size, scratch.clean, scratch.lane_stride = size, size, size


def examine(
    form: OpForm, frame: CallbackFrame, access: ObservedAccess, is_swap: bool, may_be_tainted: bool = False
) -> U32:
    fast_paths = form.config.fast_paths
    examiner, option = {
        Direction.READ: (examine_read, access.is_scalar),
        Direction.WRITE: (examine_write, may_be_tainted),
        Direction.UPDATE: (examine_update, is_swap),
    }[access.direction]
    handed = access if may_be_tainted else access._replace(dwords=())
    return handed.pass_to(frame, lambda shape: examiner(shape, option, fast_paths))


@routine
def check_access(form: OpForm, is_swap: bool) -> None:
    with callback_body(dry_run_fields(form)) as frame:

        def see(access: ObservedAccess) -> None:
            is_doubtful = examine(form, frame, access, is_swap) != 0
            if access.direction is Direction.READ:
                with when(is_doubtful, likely=False):
                    _watch_closely(frame, form.config.lanes)

        DryRun(form, frame).observe_accesses(see)


def _watch_closely(frame: CallbackFrame, lanes: int) -> None:
    """Give the wave a twin, and look at the instruction again in the code that runs both."""
    notes = Notes(frame.plugin_state)
    own = notes.wave(frame.wave_index)
    detour = notes.detours + frame.field(SITE) * 8
    with when(detour.load(Pointer).is_null()):
        detour.store(frame.ask(frame.field(SITE) * MOST_COMPLAINTS + Complaint.WANTS_TWIN))
    with when(~detour.load(Pointer).is_null()):
        frame.set_plugin_mode_bit()
        WaveCopy(frame, own.twin).reset(notes.state_bytes)
        own.adopted_count = 0
        fill(own.origins, U32(MAX_LANES * Origin.SIZE), 0)
        scratch, size = (
            Zone(own.scratch),
            notes.scratch_bytes * lanes,
        )
        scratch.shadow = notes.scratch_shadow + frame.wave_index * size
        fill(scratch.shadow, size, Byte.WRITTEN)
        frame.continue_at(detour.load(Pointer))
