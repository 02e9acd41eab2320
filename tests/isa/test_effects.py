"""What `effects` says of each opcode is what its definition does to a wave."""

from contextlib import suppress
from random import Random

import pytest

from isa.samples import MODE_NAMES, MODES, samples
from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.instrumentation.inert import InertControl, ObservedMemory, ReadOnlyRegisters
from rocjitsu.engine.machine.forms import WaveConfig, split
from rocjitsu.engine.machine.registers import RegistersInMemory
from rocjitsu.engine.machine.wave import WaveMachine
from rocjitsu.ir.function import IrFunction
from rocjitsu.ir.values import U32
from rocjitsu.isa import effects as sets
from rocjitsu.isa.decode import decode
from rocjitsu.isa.effects import effects, members, named_by, registers
from rocjitsu.isa.instruction import DecodeError, Kind, Operand, Special
from rocjitsu.isa.opcodes import opcodes
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.dual import in_sequence, name_alone
from rocjitsu.isa.semantics.mode import USUAL_MODE
from rocjitsu.isa.semantics.wave import Unsupported
from rocjitsu.isa.targets import GFX942, GFX1201
from support.bench import assemble
from support.cases import IS_THOROUGH
from support.sampling import body_of


class Recorder(ReadOnlyRegisters):
    """Notes the registers that a definition touches while it emits its code."""

    def __init__(self, source, instruction):
        super().__init__(source)
        self.named = instruction.operands
        self.reads = self.writes = self.in_some_lanes = 0
        self.indexed = False

    def _of(self, role, dword, count):
        return registers(self.named[role].kind, self.named[role].value + dword, count)

    def read_vector(self, role, dword):
        self.reads |= self._of(role, dword, 1)
        return super().read_vector(role, dword)

    def write_vector(self, role, dword, values, lanes):
        self.writes |= self._of(role, dword, len(values))

    def read_scalar(self, role, dword, kind):
        self.reads |= self._of(role, dword, kind.bits // 32)
        return super().read_scalar(role, dword, kind)

    def write_scalar(self, role, dword, value):
        self.writes |= self._of(role, dword, value.bits // 32)

    def get(self, register, kind):
        self.reads |= registers(Kind.SGPR, register, kind.bits // 32)
        return super().get(register, kind)

    def set(self, register, value):
        self.writes |= registers(Kind.SGPR, register, value.bits // 32)

    def get_scc(self):
        self.reads |= sets.SCC
        return super().get_scc()

    def set_scc(self, value):
        self.writes |= sets.SCC

    def index(self, role, registers):
        self.indexed = True


class RecordedWave(WaveMachine):
    def __init__(self, target, lanes, instruction):
        config, frame = WaveConfig(target, lanes, USUAL_MODE, fast_paths=False), HandlerFrame.parameters()
        form, fields = split(instruction, DEFINITIONS[instruction.name], config)
        self.recorder = Recorder(RegistersInMemory(form, frame, list(map(U32, fields))), instruction)
        super().__init__(form, frame, self.recorder, ObservedMemory(lanes), InertControl(frame))

    def write(self, role, value, dword=0, *, lanes=None):
        if lanes is not None:
            self.recorder.in_some_lanes |= named_by(self.recorder.named[role]) & sets.VECTORS
        super().write(role, value, dword, lanes=lanes)

    def record(self):
        self.emit()
        return self.recorder


def differences(target, lanes, instruction):
    said = effects(target, instruction, lanes)
    reads = writes = in_some_lanes = 0
    for part in in_sequence(instruction):
        with IrFunction(256).writing():
            wave = RecordedWave(target, lanes, part).record()
        reads, writes = reads | wave.reads, writes | wave.writes
        in_some_lanes |= wave.in_some_lanes
        if wave.indexed and not said.inexact:
            yield "is indexed"
    if said.inexact:
        return
    spare = sets.AGPRS if instruction.paired else 0
    for what, extra in {
        "also reads": reads & ~(said.reads | said.kept),
        "also writes": writes & ~said.writes,
        "does not write": said.writes & ~(writes | said.kept),
        "writes only some lanes of": in_some_lanes & ~(said.kept | -said.across_lanes),
    }.items():
        if extra & ~spare:
            yield f"{what} {[(each.kind.name, each.value) for each in members(extra)]}"


# These need a certain immediate or mode, or the target refuses them, so a random sample may never run.
MOSTLY_REFUSED = {"s_getreg_b32", "s_setreg_b32", "s_setreg_imm32_b32", "s_alloc_vgpr"}
MOSTLY_REFUSED |= {"v_wmma_f16_16x16x16_f16", "v_wmma_bf16_16x16x16_bf16"}
MOSTLY_REFUSED |= {"s_sendmsg", "s_sendmsg_rtn_b32", "s_sendmsg_rtn_b64"}
MOSTLY_REFUSED |= {
    f"s_barrier_{end}" for end in ("init", "join", "leave", "signal", "signal_isfirst", "wait")
}


def differences_of_a_sample(target, lanes, opcode):
    """Random modifiers are often refused, so the first sample that is not counts. None if all are."""
    for count in range(1, 13):
        with suppress(Unsupported, DecodeError):
            data = samples(target, lanes, opcode, count)[-1].data
            return list(differences(target, lanes, decode(target, data, lanes=lanes)))
    return None


def kinds_of(target, opcode):
    """An opcode that the table gets wrong differs from the others of its body, and so is a kind by itself."""
    said = sets._flags(target, opcode.name, opcode.encoding)
    return {(body_of(opcode.name), said), (opcode.form.encoding.label, said)}


@pytest.mark.thorough
@pytest.mark.parametrize(("target", "lanes"), MODES, ids=MODE_NAMES)
def test_definitions_touch_what_effects_names(target, lanes):
    rows = [row for row in opcodes(target, lanes) if name_alone(row.name) in DEFINITIONS]
    Random(target.name).shuffle(rows)
    wrong, covered = [], set()
    for opcode in rows:
        if IS_THOROUGH or not kinds_of(target, opcode) <= covered:
            found = differences_of_a_sample(target, lanes, opcode)
            if found is not None:
                wrong += [f"{opcode.name}: {each}" for each in found]
                covered |= kinds_of(target, opcode)
    assert not wrong, "\n".join(sorted(set(wrong)))
    assert {row.name for row in rows if not kinds_of(target, row) <= covered} <= MOSTLY_REFUSED


def _v(first, count=1):
    return registers(Kind.VGPR, first, count)


def _s(first, count=1):
    return registers(Kind.SGPR, first, count)


EXEC_LO, VCC_LO = _s(126), _s(106)


@pytest.mark.parametrize(
    ("target", "source", "reads", "writes", "kept"),
    [
        (GFX942, "v_add_f32 v1, s2, v3", _s(2) | _v(3) | sets.EXEC, _v(1), 0),
        (GFX942, "v_fmac_f32 v1, v2, v3", _v(1, 3) | sets.EXEC, _v(1), 0),
        (GFX942, "v_cmpx_eq_u32 vcc, 0, v1", _v(1) | sets.EXEC, sets.VCC | sets.EXEC, 0),
        (GFX942, "v_writelane_b32 v1, s2, 3", _s(2), _v(1), _v(1)),
        (GFX942, "s_cmov_b32 s1, s2", _s(2) | sets.SCC, _s(1), _s(1)),
        (GFX942, "global_load_lds_dword v[2:3], off", _v(2, 2) | sets.M0 | sets.EXEC, 0, 0),
        (GFX1201, "s_and_saveexec_b32 s1, s2", _s(2) | EXEC_LO, _s(1) | EXEC_LO | sets.SCC, 0),
        (GFX1201, "v_add_co_u32 v1, null, v2, 1", _v(2) | EXEC_LO, _v(1), 0),
        (GFX1201, "v_mov_b16 v1.h, v2.l", _v(2) | EXEC_LO, _v(1), _v(1)),
        (
            GFX1201,
            "v_dual_mov_b32 v0, v2 :: v_dual_cndmask_b32 v1, v3, v4",
            _v(2, 3) | VCC_LO | EXEC_LO,
            _v(0, 2),
            0,
        ),
    ],
)
def test_nothing_more_is_named_than_the_manual_gives(target, source, reads, writes, kept):
    assert effects(target, decode(target, assemble(source, target)))[:3] == (reads, writes, kept)


def test_members_of_a_set():
    found = list(members(_s(3) | sets.SCC | registers(Kind.AGPR, 255) | _v(0)))
    kinds = [(Kind.SGPR, 3), (Kind.SPECIAL, Special.SCC), (Kind.AGPR, 255), (Kind.VGPR, 0)]
    assert found == [Operand(*each) for each in kinds]
