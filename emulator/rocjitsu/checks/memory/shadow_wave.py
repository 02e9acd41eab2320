"""Differential execution, which finds out whether a wave makes any use of unwritten bytes that it has read.

Reading them is no bug: compilers load ahead of the test that guards a load, and GEMMs prefetch past their
last tile. So from its first such read, a wave has a shadow wave that runs the same instructions but reads
poison values there. If the two then differ in an address, a branch or what they store to global memory, that
is proof that the kernel's result depends on what happened to be in memory.

The shadow wave repeats arithmetic by itself. The result of any other instruction it copies from the wave.
"""

from collections.abc import Sequence
from functools import partial

from rocjitsu.checks.common.reports import report
from rocjitsu.checks.memory.access_checks import check_access
from rocjitsu.checks.memory.state import MemoryReport, MemoryState, MemoryWaveState
from rocjitsu.engine.instrumentation import (
    SCC_OFFSET,
    CallbackFrame,
    DryRun,
    ObservedAccess,
    OpForm,
    WaveCopy,
    callback_body,
    dry_run_fields,
    lane_dwords,
    routine,
    sgpr_offset,
)
from rocjitsu.ir.control import either, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U32, U64, Int, Mask, where
from rocjitsu.ir.vectors import join, pack_mask
from rocjitsu.isa.instruction import STORED_ROLES, Kind, Register
from rocjitsu.isa.properties import traits_of
from rocjitsu.isa.semantics.wave import Wave
from rocjitsu.isa.traits import Direction, Trait

# Poison. An infinity shows in a maximum and in a product with zero. The others differ from 0 in every byte.
_INFINITY, _NAN_HALVES, _HUGE = 0x7F80_0000, 0x7F81_7F81, 0x7F7F_7F7F
_IMPLIED_RESULTS = {Trait.WRITES_M0: sgpr_offset(Register.M0), Trait.WRITES_SCC: SCC_OFFSET}


@routine
def shadow_arithmetic(lanes: int) -> None:
    """Replay some arithmetic on the shadow wave. The fields are the address from `replayable`."""
    with callback_body(fields=2) as frame:
        _, shadow = _catch_up(frame, lanes)
        shadow.replay(Pointer(0) + join(frame.field(0), frame.field(1)))


@routine
def shadow_memory_instruction(form: OpForm, direction: Direction, is_swap: bool) -> None:
    """Check an instruction's accesses, and compare its addresses and stored data between the two waves."""
    with callback_body(dry_run_fields(form)) as frame:
        wave, shadow = _catch_up(frame, form.config.lanes)
        real_run, shadow_run = DryRun(form, frame), shadow.dry_run(form)
        reads_unwritten, escaping = Variable(Mask(False)), Variable(U32(0))

        def observe(access: ObservedAccess) -> None:
            is_store = access.direction is Direction.WRITE
            result = check_access(form, frame, access, is_swap=is_swap, may_be_tainted=is_store)
            if is_store:
                escaping.value = escaping.value.max(result)
            else:
                reads_unwritten.value |= result != 0

        # A store's data may go to the LDS or to scratch as tainted. An atomic's data is used at once.
        ignored = ("dst",) if direction is Direction.UPDATE else ("dst", *STORED_ROLES)
        compared = [role for role in real_run.wave.operands if role not in ignored]
        differing = _differing_lanes(real_run.wave, shadow_run.wave, compared)
        with when(differing != 0, likely=False):
            _report_use(frame, shadow, differing.trailing_zeros().to(U32))
        real_run.observe_accesses(observe, xor_data_with=shadow_run)
        with when(escaping.value != 0, likely=False):
            _report_use(frame, shadow, escaping.value - 1)
        if direction is Direction.READ:
            # Memory may change between two loads, so the shadow wave makes its own only if it has to.
            either(
                reads_unwritten.value,
                lambda: shadow.run_load(form, partial(_poison, form, frame)),
                lambda: _copy_result_later(real_run, wave),
            )
        else:
            _copy_result_later(real_run, wave)


@routine
def shadow_other_instruction(form: OpForm, may_diverge: bool) -> None:
    """Follow a branch, a barrier, a clock or the like. If the waves `may_diverge`, compare where they go."""
    with callback_body(dry_run_fields(form)) as frame:
        wave, shadow = _catch_up(frame, form.config.lanes)
        real_run, shadow_run = DryRun(form, frame), shadow.dry_run(form)
        if may_diverge:
            with when(real_run.branch_outcome() != shadow_run.branch_outcome(), likely=False):
                lanes = real_run.wave.exec | shadow_run.wave.exec
                _report_use(frame, shadow, lanes.trailing_zeros().to(U32))
        if "dst" in real_run.wave.operands:
            _copy_result_later(real_run, wave)
        else:
            for trait, offset in _IMPLIED_RESULTS.items():
                if traits_of(form.name).has(trait):
                    wave.pending_offset, wave.pending_registers = offset, 1


def _copy_result_later(real_run: DryRun, wave: MemoryWaveState) -> None:
    """Have the next callback copy the instruction's result to the shadow wave."""
    result = real_run.wave.operands.get("dst")
    if result and result.kind in (Kind.VGPR, Kind.SGPR):
        wave.pending_offset, wave.pending_registers = real_run.register_offset("dst"), result.dwords
        wave.pending_lanes = real_run.wave.exec.to(U64)


def _catch_up(frame: CallbackFrame, lanes: int) -> tuple[MemoryWaveState, WaveCopy]:
    """Copy any pending result. Give the wave's state and its shadow wave."""
    wave = MemoryState(frame.plugin_state).wave(frame.wave_index)
    shadow = WaveCopy(frame, wave.shadow_wave)
    with when(wave.pending_registers != 0):
        shadow.adopt_registers(wave.pending_offset, wave.pending_registers, wave.pending_lanes, lanes)
        wave.pending_registers = 0
    return wave, shadow


def _report_use(frame: CallbackFrame, shadow: WaveCopy, lane: U32) -> None:
    """Report a difference, and reset the shadow wave so that one cause is not found again and again."""
    state = MemoryState(frame.plugin_state)
    report(frame, state.report_counters, MemoryReport.USE_OF_UNWRITTEN, lane)
    shadow.reset(state.wave_bytes)


def _differing_lanes(real: Wave, shadow: Wave, roles: Sequence[str]) -> Int:
    """The mask of the lanes in which the two waves differ, in EXEC or in one of these operands."""
    is_scalar = all(operand.kind is not Kind.VGPR for operand in real.operands.values())
    differing = real.mask_type(0) if is_scalar else real.exec ^ shadow.exec
    for role in roles:
        if real.operands[role].kind in (Kind.VGPR, Kind.SGPR):
            for ours, theirs in zip(real.read_dwords(role), shadow.read_dwords(role), strict=True):
                differing |= pack_mask((ours != theirs).spread(real.lanes)) & (-1 if is_scalar else real.exec)
    return differing


def _poison(form: OpForm, frame: CallbackFrame, access: ObservedAccess, values: list[U32]) -> list[U32]:
    """The dwords of a load, with poison in place of the unwritten bytes."""
    reads_unwritten = check_access(form, frame, access) != 0
    unwritten, lanes = MemoryState(frame.plugin_state).unwritten_mask, form.config.lanes
    if access.is_scalar:
        masks = [unwritten.element_at(U32, index) for index in range(len(values))]
        whole_dword = U32(_INFINITY)
    else:
        masks = lane_dwords(unwritten, access.size, lanes)
        whole_dword = U32.each([_INFINITY, _HUGE] * (lanes // 2))
    masks = [where(reads_unwritten, mask, 0) for mask in masks]
    return [
        where(mask == -1, whole_dword, (value & ~mask) | (mask & _NAN_HALVES))
        for value, mask in zip(values, masks, strict=True)
    ]
