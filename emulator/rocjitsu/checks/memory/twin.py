"""Finds out whether a wave makes any use of the unwritten bytes that it has read.

Reading them is no bug: compilers load ahead of the test that guards a load, and GEMMs prefetch past
their last tile. So from its first such read, a wave has a twin that runs the same instructions but
reads other values there. If the two then differ in an address, a branch or what they store to global
memory, that is proof that the kernel's result depends on what happened to be in memory.
"""

from collections.abc import Sequence

from rocjitsu.checks.memory.notes import Complaint, Notes, WaveNotes
from rocjitsu.checks.memory.probes import copy_state, examine
from rocjitsu.checks.onlooker import Access, Onlooker, ProbeMachine, fields_of
from rocjitsu.checks.sites import complain
from rocjitsu.checks.traffic import Direction
from rocjitsu.engine.forms import Form
from rocjitsu.engine.handlers.threaded import call_record, handler_parameters
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.state import REGISTER_BYTES, Exit, WaveState
from rocjitsu.engine.watching import Probing, probing
from rocjitsu.ir.control import count, either, leave, parameter, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U8, U32, U64, UNSIGNED, Int, Mask, where
from rocjitsu.ir.vectors import join, pack_mask, unpack_mask
from rocjitsu.isa.instruction import Kind, Register
from rocjitsu.isa.semantics.wave import Address, Pause, Space

# An infinity shows in a maximum and in a product with zero. The others differ from zero in every byte.
_INFINITY, _NAN_HALVES, _HUGE = 0x7F80_0000, 0x7F81_7F81, 0x7F7F_7F7F
_DATA = ("data", "data1")
_M0 = WaveState.scalars.offset + 4 * Register.M0
_IMPLIED_RESULTS = dict.fromkeys(("s_set_gpr_idx_on", "s_set_gpr_idx_idx", "s_set_gpr_idx_mode"), _M0)
_IMPLIED_RESULTS |= dict.fromkeys(
    ("s_barrier_signal_isfirst", "s_barrier_leave", "s_alloc_vgpr"), WaveState.scc.offset
)


@routine
def adopt_registers(lanes: int) -> None:
    own, state = WaveNotes(parameter(Pointer)), parameter(Pointer)
    for register in count(own.adopted_count):

        def scalar(register: U32 = register) -> None:
            at = own.adopted_at + register * 4
            (own.twin + at).store((state + at).load(U32))

        def vector(register: U32 = register) -> None:
            at = own.adopted_at + register * REGISTER_BYTES
            chosen = unpack_mask(own.adopted_lanes.to(UNSIGNED[lanes]))
            new, old = ((each + at).load(U32, lanes) for each in (state, own.twin))
            (own.twin + at).store(where(chosen, new, old))

        either(own.adopted_at < WaveState.vectors.offset, scalar, vector)
    own.adopted_count = 0
    leave(U32(0))


def _catch_up(probe: Probing, lanes: int) -> WaveNotes:
    own = Notes(probe.notes).wave(probe.state.index)
    with when(own.adopted_count != 0):
        adopt_registers(lanes).call(U32, own.pointer, probe.state.pointer)
    return own


@routine
def end_of_arithmetic() -> None:
    handler_parameters()
    leave(U32(Exit.YIELDED))


@routine
def repeat_arithmetic(lanes: int) -> None:
    """Run records on the twin. The fields are the address of the first."""
    with probing(fields=2) as probe:
        records = Pointer(0) + join(probe.field(0), probe.field(1))
        call_record(WaveState(_catch_up(probe, lanes).twin), probe.group, records)


def _report_use(probe: Probing, own: WaveNotes, lane: U32) -> None:
    """The twin then starts afresh, so that one cause is not found again and again."""
    notes = Notes(probe.notes)
    complain(probe, notes.tallies, Complaint.USES_UNWRITTEN, lane)
    copy_state().call(U32, own.twin, probe.state.pointer, notes.state_bytes)


def _adopt_result(machine: ProbeMachine, own: WaveNotes) -> None:
    result = machine.operands.get("dst")
    if result and result.kind in (Kind.VGPR, Kind.SGPR):
        own.adopted_at, own.adopted_count = machine.field("dst"), result.dwords
        own.adopted_lanes = machine.exec.to(U64)


def _differing_lanes(wave: ProbeMachine, twin: ProbeMachine, roles: Sequence[str]) -> Int:
    is_scalar = all(operand.kind is not Kind.VGPR for operand in wave.operands.values())
    differing = wave.mask_type(0) if is_scalar else wave.exec ^ twin.exec
    for role in roles:
        if wave.operands[role].kind in (Kind.VGPR, Kind.SGPR):
            for ours, theirs in zip(wave.read_dwords(role), twin.read_dwords(role), strict=True):
                differing |= pack_mask((ours != theirs).spread(wave.lanes)) & (-1 if is_scalar else wave.exec)
    return differing


class _Difference(Onlooker):
    """What it would store is zero wherever the wave and its twin would store the same."""

    twin: ProbeMachine

    def read_vector(self, role: str, dword: int) -> U32:
        ours = super().read_vector(role, dword)
        return ours ^ self.twin.read_vector(role, dword) if role in _DATA else ours

    def read_scalar(self, role: str, dword: int, kind: type[Int]) -> Int:
        ours = super().read_scalar(role, dword, kind)
        return ours ^ self.twin.read_scalar(role, dword, kind) if role in _DATA else ours


class _Twin(ProbeMachine):
    """Its loads give other values for unwritten bytes. It stores nothing."""

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        return self._spoil(Access(Direction.READ, address, size, lanes), super().load(address, size, lanes))

    def load_uniform(self, address: U64, dwords: int) -> list[U32]:
        place = Address(Space.GLOBAL, address, U32(0))
        access = Access(Direction.READ, place, 4 * dwords, self.mask_type(1), is_scalar=True)
        return self._spoil(access, super().load_uniform(address, dwords))

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        pass

    def _spoil(self, access: Access, values: list[U32]) -> list[U32]:
        is_doubtful = examine(self, access, is_swap=False) != 0
        states = Notes(self.probe.notes).states
        if access.is_scalar:
            masks, whole = [states.element_at(U32, index) for index in range(len(values))], U32(_INFINITY)
        else:
            self.group.staging.store(states.load(U8, access.size * self.lanes))
            masks = self._memory().staged(access.size)
            whole = where(self.lane % 2 == 0, U32(_INFINITY), _HUGE)
        masks = [where(is_doubtful, mask, 0) for mask in masks]
        return [
            where(mask == -1, whole, value & ~mask | mask & _NAN_HALVES)
            for value, mask in zip(values, masks, strict=True)
        ]


@routine
def follow_access(form: Form, direction: int, is_swap: bool) -> None:
    with probing(fields_of(form)) as probe:
        own = _catch_up(probe, form.setting.lanes)
        twin = _Twin(form, probe, WaveState(own.twin))
        is_doubtful, escaping = Variable(Mask(False)), Variable(U32(0))

        def see(onlooker: ProbeMachine, access: Access) -> None:
            is_store = access.direction is Direction.WRITE
            outcome = examine(onlooker, access, is_swap, may_be_tainted=is_store)
            if is_store:
                escaping.value = escaping.value.max(outcome)
            else:
                is_doubtful.value |= outcome != 0

        wave = _Difference(form, probe, see)
        wave.twin = twin
        plain = ProbeMachine(form, probe)
        ignored = ("dst",) if Direction(direction) is Direction.UPDATE else ("dst", *_DATA)
        differing = _differing_lanes(plain, twin, [role for role in wave.operands if role not in ignored])
        with when(differing != 0, likely=False):
            _report_use(probe, own, differing.trailing_zeros().to(U32))
        wave.look()
        with when(escaping.value != 0, likely=False):
            _report_use(probe, own, escaping.value - 1)
        if Direction(direction) is Direction.READ:
            # Memory may change between two loads, so the twin makes its own only if it has to.
            either(is_doubtful.value, lambda: twin.definition.emit(twin), lambda: _adopt_result(plain, own))
        else:
            _adopt_result(plain, own)


class _Turning(Onlooker):
    """Notes where an instruction would lead, and does nothing that reaches beyond the wave."""

    def __init__(self, form: Form, probe: Probing, state: WaveState) -> None:
        super().__init__(form, probe, lambda onlooker, access: None, state)
        self.way = Variable(U64(0))

    def branch(self, taken: Mask) -> None:
        self.way.value = taken.to(U64)

    def jump(self, pc: U64, mode: U32 | None = None) -> None:
        self.way.value = pc

    def next_pc(self) -> U64:
        return U64(0)

    def pause(self, reason: Pause) -> None:
        pass


@routine
def follow_control(form: Form, may_turn: bool) -> None:
    """For what is neither arithmetic nor an access: the twin takes over whatever the wave gets."""
    with probing(fields_of(form)) as probe:
        own = _catch_up(probe, form.setting.lanes)
        wave, twin = (_Turning(form, probe, state) for state in (probe.state, WaveState(own.twin)))
        if may_turn:
            wave.look()
            twin.look()
            with when(wave.way.value != twin.way.value, likely=False):
                _report_use(probe, own, (wave.exec ^ twin.exec | wave.exec).trailing_zeros().to(U32))
        if "dst" in wave.operands:
            _adopt_result(wave, own)
        elif implied := _IMPLIED_RESULTS.get(form.name):
            own.adopted_at, own.adopted_count = implied, 1
