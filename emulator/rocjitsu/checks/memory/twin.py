"""Finds out whether a wave makes any use of the unwritten bytes that it has read.

Reading them is no bug: compilers load ahead of the test that guards a load, and GEMMs prefetch past
their last tile. So from its first such read, a wave has a twin that runs the same instructions but
reads other values there. If the two then differ in an address, a branch or what they store to global
memory, that is proof that the kernel's result depends on what happened to be in memory.
"""

from collections.abc import Sequence
from functools import partial

from rocjitsu.checks.memory.notes import Complaint, Notes, WaveNotes
from rocjitsu.checks.memory.probes import examine
from rocjitsu.checks.sites import complain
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
from rocjitsu.isa.instruction import Kind, Register
from rocjitsu.isa.semantics.wave import Wave
from rocjitsu.isa.traits import Direction

# An infinity shows in a maximum and in a product with zero. The others differ from zero in every byte.
_INFINITY, _NAN_HALVES, _HUGE = 0x7F80_0000, 0x7F81_7F81, 0x7F7F_7F7F
_DATA = ("data", "data1")
_M0 = sgpr_offset(Register.M0)
_IMPLIED_RESULTS = dict.fromkeys(("s_set_gpr_idx_on", "s_set_gpr_idx_idx", "s_set_gpr_idx_mode"), _M0)
_IMPLIED_RESULTS |= dict.fromkeys(("s_barrier_signal_isfirst", "s_barrier_leave", "s_alloc_vgpr"), SCC_OFFSET)


def _catch_up(frame: CallbackFrame, lanes: int) -> tuple[WaveNotes, WaveCopy]:
    own = Notes(frame.plugin_state).wave(frame.wave_index)
    twin = WaveCopy(frame, own.twin)
    with when(own.adopted_count != 0):
        twin.adopt_registers(own.adopted_at, own.adopted_count, own.adopted_lanes, lanes)
        own.adopted_count = 0
    return own, twin


@routine
def repeat_arithmetic(lanes: int) -> None:
    """Replay instructions on the twin. The fields are the address of their slots."""
    with callback_body(fields=2) as frame:
        _, twin = _catch_up(frame, lanes)
        twin.replay(Pointer(0) + join(frame.field(0), frame.field(1)))


def _report_use(frame: CallbackFrame, twin: WaveCopy, lane: U32) -> None:
    """The twin then starts afresh, so that one cause is not found again and again."""
    notes = Notes(frame.plugin_state)
    complain(frame, notes.tallies, Complaint.USES_UNWRITTEN, lane)
    twin.reset(notes.state_bytes)


def _adopt_result(real: DryRun, own: WaveNotes) -> None:
    result = real.wave.operands.get("dst")
    if result and result.kind in (Kind.VGPR, Kind.SGPR):
        own.adopted_at, own.adopted_count = real.register_offset("dst"), result.dwords
        own.adopted_lanes = real.wave.exec.to(U64)


def _differing_lanes(wave: Wave, twin: Wave, roles: Sequence[str]) -> Int:
    is_scalar = all(operand.kind is not Kind.VGPR for operand in wave.operands.values())
    differing = wave.mask_type(0) if is_scalar else wave.exec ^ twin.exec
    for role in roles:
        if wave.operands[role].kind in (Kind.VGPR, Kind.SGPR):
            for ours, theirs in zip(wave.read_dwords(role), twin.read_dwords(role), strict=True):
                differing |= pack_mask((ours != theirs).spread(wave.lanes)) & (-1 if is_scalar else wave.exec)
    return differing


def _spoil(form: OpForm, frame: CallbackFrame, access: ObservedAccess, values: list[U32]) -> list[U32]:
    """Give a load other values for unwritten bytes."""
    is_doubtful = examine(form, frame, access, is_swap=False) != 0
    states, lanes = Notes(frame.plugin_state).states, form.config.lanes
    if access.is_scalar:
        masks, whole = [states.element_at(U32, index) for index in range(len(values))], U32(_INFINITY)
    else:
        masks = lane_dwords(states, access.size, lanes)
        whole = U32.each([_INFINITY, _HUGE] * (lanes // 2))
    masks = [where(is_doubtful, mask, 0) for mask in masks]
    return [
        where(mask == -1, whole, value & ~mask | mask & _NAN_HALVES)
        for value, mask in zip(values, masks, strict=True)
    ]


@routine
def follow_access(form: OpForm, direction: int, is_swap: bool) -> None:
    with callback_body(dry_run_fields(form)) as frame:
        own, twin = _catch_up(frame, form.config.lanes)
        real, other = DryRun(form, frame), twin.dry_run(form)
        is_doubtful, escaping = Variable(Mask(False)), Variable(U32(0))

        def see(access: ObservedAccess) -> None:
            is_store = access.direction is Direction.WRITE
            outcome = examine(form, frame, access, is_swap, may_be_tainted=is_store)
            if is_store:
                escaping.value = escaping.value.max(outcome)
            else:
                is_doubtful.value |= outcome != 0

        ignored = ("dst",) if Direction(direction) is Direction.UPDATE else ("dst", *_DATA)
        compared = [role for role in real.wave.operands if role not in ignored]
        differing = _differing_lanes(real.wave, other.wave, compared)
        with when(differing != 0, likely=False):
            _report_use(frame, twin, differing.trailing_zeros().to(U32))
        real.observe_accesses(see, xor_data_with=other)
        with when(escaping.value != 0, likely=False):
            _report_use(frame, twin, escaping.value - 1)
        if Direction(direction) is Direction.READ:
            # Memory may change between two loads, so the twin makes its own only if it has to.
            either(
                is_doubtful.value,
                lambda: twin.run_load(form, partial(_spoil, form, frame)),
                lambda: _adopt_result(real, own),
            )
        else:
            _adopt_result(real, own)


@routine
def follow_control(form: OpForm, may_turn: bool) -> None:
    """For what is neither arithmetic nor an access: the twin takes over whatever the wave gets."""
    with callback_body(dry_run_fields(form)) as frame:
        own, twin = _catch_up(frame, form.config.lanes)
        real, other = DryRun(form, frame), twin.dry_run(form)
        if may_turn:
            with when(real.branch_outcome() != other.branch_outcome(), likely=False):
                lanes = real.wave.exec | other.wave.exec
                _report_use(frame, twin, lanes.trailing_zeros().to(U32))
        if "dst" in real.wave.operands:
            _adopt_result(real, own)
        elif implied := _IMPLIED_RESULTS.get(form.name):
            own.adopted_at, own.adopted_count = implied, 1
