"""The memory check's callbacks for a wave that has no shadow wave, since it has read nothing unwritten."""

from rocjitsu.checks.common.reports import report_number
from rocjitsu.checks.common.sites import SITE
from rocjitsu.checks.memory.access_checks import check_access
from rocjitsu.checks.memory.atomic_checks import check_atomic_access
from rocjitsu.checks.memory.ranges import ShadowByte, ValidRange
from rocjitsu.checks.memory.shadow_memory import fill
from rocjitsu.checks.memory.state import MemoryReport, MemoryState, UnwrittenRead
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
from rocjitsu.isa.traits import AtomicKind, Direction


@routine
def start_memory_check() -> None:
    """Set up a new wave's scratch. Wave 0, which starts first, also sets up its workgroup's LDS."""
    with callback_body(fields=0) as frame:
        state, index = MemoryState(frame.plugin_state), frame.wave_index
        with when(index == 0):
            lds = ValidRange(state.lds)
            lds.written_prefix = 0
            fill(lds.shadow, lds.size.to(U32), ShadowByte.NEVER_WRITTEN)
            fill(frame.lds, lds.size.to(U32), 0)  # A shadow wave's values are chosen to differ from zeros.
            UnwrittenRead(state.latest_unwritten_read).site = 0
        state.wave(index).written_suspects = 0
        scratch, size = ValidRange(state.wave(index).scratch), state.scratch_bytes.to(U64)
        scratch.start, scratch.shadow, scratch.written_prefix = SCRATCH_APERTURE, 0, 0
        scratch.size = scratch.lane_stride = size


@routine
def check_memory_instruction(form: OpForm, atomic: AtomicKind | None) -> None:
    """Check each access of an instruction. A read of unwritten bytes starts a shadow wave."""
    with callback_body(dry_run_fields(form)) as frame:
        run = DryRun(form, frame)

        def observe(access: ObservedAccess) -> None:
            if atomic:
                check_atomic_access(form, frame, run.wave, access, atomic)
            elif access.direction is Direction.READ:
                with when(check_access(form, frame, access) != 0, likely=False):
                    start_shadow_wave(frame)
            else:
                check_access(form, frame, access)

        run.observe_accesses(observe)


def start_shadow_wave(frame: CallbackFrame) -> None:
    """Give the wave a shadow wave, and go on before the same instruction in the code that runs both."""
    state = MemoryState(frame.plugin_state)
    wave = state.wave(frame.wave_index)
    slot = state.shadow_slots + frame.field(SITE) * 8
    with when(slot.load(Pointer).is_null()):
        slot.store(frame.ask(report_number(frame, MemoryReport.NEEDS_SHADOW_SLOT)))
    with when(~slot.load(Pointer).is_null()):
        frame.set_plugin_mode_bit()
        WaveCopy(frame, wave.shadow_wave).reset(state.wave_bytes)
        wave.pending_registers = 0
        fill(wave.unwritten_reads, U32(MAX_LANES * UnwrittenRead.SIZE), 0)
        frame.continue_at(slot.load(Pointer))
