"""The probes of a wave that has read nothing unwritten."""

from rocjitsu.checks.memory.examine import examine_read, examine_update, examine_write
from rocjitsu.checks.memory.notes import Complaint, Notes, Origin
from rocjitsu.checks.memory.shadows import fill
from rocjitsu.checks.memory.zones import Byte, Zone
from rocjitsu.checks.onlooker import SITE, Access, Onlooker, ProbeMachine, fields_of
from rocjitsu.checks.sites import MOST_COMPLAINTS
from rocjitsu.checks.traffic import Direction
from rocjitsu.engine.forms import Form
from rocjitsu.engine.handlers.threaded import run_record
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.state import MAX_LANES
from rocjitsu.engine.watching import CLOSELY_WATCHED, Probing, probing
from rocjitsu.ir.control import count, leave, parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U8, U32, U64
from rocjitsu.isa.apertures import SCRATCH_APERTURE

_CHUNK = 64


@routine
def start_wave() -> None:
    with probing(fields=0) as probe:
        notes, index = Notes(probe.notes), probe.state.index
        with when(index == 0):  # which runs first
            lds = Zone(notes.lds)
            lds.clean = 0
            fill(lds.shadow, lds.size.to(U32), Byte.NEVER_WRITTEN)
            fill(probe.group.lds, lds.size.to(U32), 0)  # a twin's values are chosen to differ from zeros
            Origin(notes.latest_origin).site = 0
        # Registers are spilled whole, whatever they hold, so scratch starts out counting as written.
        scratch, size = Zone(notes.wave(index).scratch), notes.scratch_bytes.to(U64)
        scratch.start, scratch.shadow = SCRATCH_APERTURE, 0
        scratch.size, scratch.clean, scratch.lane_stride = size, size, size


@routine
def copy_state() -> None:
    twin, state, size = parameter(Pointer), parameter(Pointer), parameter(U32)
    for at in count(size, _CHUNK):
        (twin + at).store((state + at).load(U8, _CHUNK))
    leave(U32(0))


def examine(onlooker: ProbeMachine, access: Access, is_swap: bool, may_be_tainted: bool = False) -> U32:
    fast_paths = onlooker.fast_paths
    examiner, option = {
        Direction.READ: (examine_read, access.is_scalar),
        Direction.WRITE: (examine_write, may_be_tainted),
        Direction.UPDATE: (examine_update, is_swap),
    }[access.direction]
    handed = access if may_be_tainted else access._replace(dwords=())
    return onlooker.hand_over(handed, lambda shape: examiner(shape, option, fast_paths))


@routine
def check_access(form: Form, is_swap: bool) -> None:
    with probing(fields_of(form)) as probe:

        def see(onlooker: Onlooker, access: Access) -> None:
            is_doubtful = examine(onlooker, access, is_swap) != 0
            if access.direction is Direction.READ:
                with when(is_doubtful, likely=False):
                    _watch_closely(probe, onlooker.lanes)

        Onlooker(form, probe, see).look()


def _watch_closely(probe: Probing, lanes: int) -> None:
    """Give the wave a twin, and look at the instruction again in the code that runs both."""
    notes, state = Notes(probe.notes), probe.state
    own = notes.wave(state.index)
    detour = notes.detours + probe.field(SITE) * 8
    with when(detour.load(Pointer).is_null()):
        detour.store(probe.ask(probe.field(SITE) * MOST_COMPLAINTS + Complaint.WANTS_TWIN))
    with when(~detour.load(Pointer).is_null()):
        state.mode |= CLOSELY_WATCHED
        copy_state().call(U32, own.twin, state.pointer, notes.state_bytes)
        own.adopted_count = 0
        fill(own.origins, U32(MAX_LANES * Origin.SIZE), 0)
        scratch, size = (
            Zone(own.scratch),
            notes.scratch_bytes * lanes,
        )
        scratch.shadow = notes.scratch_shadow + state.index * size
        fill(scratch.shadow, size, Byte.WRITTEN)
        run_record(state, probe.group, detour.load(Pointer))
