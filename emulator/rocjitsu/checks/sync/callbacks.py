"""The sync check's callbacks. The first field of each, but for that at a wave's start, is its site."""

from rocjitsu.checks.common.reports import report
from rocjitsu.checks.common.sites import SITE
from rocjitsu.checks.sync.state import SyncReport, SyncState
from rocjitsu.engine.instrumentation import callback_body, routine
from rocjitsu.ir.control import when
from rocjitsu.ir.values import U64

_PC = 1


@routine
def start_sync_check() -> None:
    """Reset a new wave's state. Wave 0, which starts first, also resets its workgroup's."""
    with callback_body(fields=0) as frame:
        state = SyncState(frame.plugin_state)
        wave = state.wave(frame.wave_index)
        wave.barriers, wave.lanes = 0, -1
        with when(frame.wave_index == 0):
            state.barriers = state.total = 0
            state.is_staggered = state.suspect = state.other_suspect = 0


@routine
def check_arrival(lanes: int, staggers: bool) -> None:
    """Compare a wave's barrier with the first wave's, and its lanes with those at its last barrier.

    Lanes that have returned never come back, and waves that have returned never arrive.
    """
    with callback_body(fields=2) as frame:
        state, site = SyncState(frame.plugin_state), frame.field(SITE)
        wave, arrival, active = (
            state.wave(frame.wave_index),
            (site << 8) | frame.wave_index,
            frame.exec(lanes).to(U64),
        )
        with when((active & ~wave.lanes) != 0, likely=False):
            lane = (active & ~wave.lanes).trailing_zeros()
            report(frame, state.report_counters, SyncReport.SKIPPED_BARRIER, wave.site, lane)
        with when(active != 0):
            wave.lanes, wave.site = active, site
        if staggers:
            state.is_staggered = 1
        wave.barriers += 1
        with when(wave.barriers > state.barriers):
            state.barriers, state.first_pc, state.first_arrival = wave.barriers, frame.field(_PC), arrival
        with when(state.first_pc != frame.field(_PC), likely=False):
            with when(state.is_staggered == 0):
                report(
                    frame, state.report_counters, SyncReport.DIFFERENT_BARRIERS, arrival, state.first_arrival
                )
            with when((state.is_staggered != 0) & (state.suspect == state.other_suspect)):
                state.suspect, state.other_suspect = arrival, state.first_arrival


@routine
def check_total() -> None:
    """Waves that were put out of step on purpose are back in step at their end."""
    with callback_body(fields=1) as frame:
        state = SyncState(frame.plugin_state)
        with when(state.suspect != state.other_suspect, likely=False):
            total = state.wave(frame.wave_index).barriers + 1
            with when(state.total == 0):
                state.total = total
            with when(state.total != total):
                report(
                    frame,
                    state.report_counters,
                    SyncReport.DIFFERENT_BARRIERS,
                    state.suspect,
                    state.other_suspect,
                )


@routine
def check_matrix_lanes(lanes: int) -> None:
    with callback_body(fields=1) as frame:
        active = frame.exec(lanes)
        with when((active != -1) & (active != 0), likely=False):
            report(frame, SyncState(frame.plugin_state).report_counters, SyncReport.PARTIAL_MATRIX, active)
