"""A wave that only records what a definition does to it."""

import re

from rocjitsu.ir.control import parameter
from rocjitsu.ir.function import IrFunction, current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, U32, U64, Mask
from rocjitsu.isa import effects as sets
from rocjitsu.isa.effects import effects, members, named_by, registers
from rocjitsu.isa.instruction import Kind, Register
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.dual import in_sequence
from rocjitsu.isa.semantics.mode import USUAL_MODE, Mode
from rocjitsu.isa.semantics.wave import Location, Membership, NamedBarrier, Pause, Unsupported, Wave
from rocjitsu.isa.traits import AtomicKind, Direction, MemoryAccess, Space, Trait


def _beyond_registers(result=lambda: None, flags=Trait.NONE):
    """A method that uses state other than the wave's registers and memory."""

    def method(self, *arguments):
        self.flags |= Trait.SIDE_EFFECT | flags
        return result()

    return method


def _unknown(kind):
    return lambda *arguments: parameter(kind)


class RecordingWave(Wave):
    def __init__(self, target, lanes, instruction, mode=USUAL_MODE):
        self.target, self.lanes, self.mode, self.fast_paths = target, lanes, Mode(mode), True
        _, _, _, self.operands, self.modifiers, self.extension, _ = instruction
        self.reads = self.writes = self.in_some_lanes = 0
        self.implied_reads = self.implied_writes = 0
        self.values_read, self.values_written = {}, {}  # The latest of each role.
        self.flags, self.accesses, self.stored = Trait.NONE, [], []
        self.conditions, self.destinations, self.ends = [], [], False
        function = IrFunction(256)
        with function.writing():
            self.pc = parameter(U64)
            DEFINITIONS[instruction.name].emit(self)
        self.ir = function.text()

    def _named(self, role, dword, bits):
        operand = self.operands[role]
        if operand.kind is Kind.SPECIAL or not named_by(operand):
            return named_by(operand, self.lanes)
        return registers(operand.kind, operand.value + dword, bits // 32)

    def _in_lanes(self, kind):
        return kind(current().name("%lanes"), self.lanes)

    def read(self, role, kind, dword=0, *, constant=None):
        self.reads |= self._named(role, dword, kind.bits)
        is_vector = self.operands[role].kind in (Kind.VGPR, Kind.AGPR)
        self.values_read[role] = self._in_lanes(kind) if is_vector else parameter(kind)
        return self.values_read[role]

    def write(self, role, value, dword=0, *, lanes=None):
        if not named_by(self.operands[role]) and self.operands[role].kind is not Kind.SGPR:
            raise Unsupported("with a destination that is no register")
        written = self._named(role, dword, value.bits)
        self.writes |= written
        self.values_written[role] = value
        if written & sets.VECTORS and lanes is None:
            self.reads |= registers(Kind.SGPR, Register.EXEC, self.lanes // 32)
        else:
            self.in_some_lanes |= written & sets.VECTORS

    def index(self, role, registers):
        self.flags |= Trait.RELATIVE

    def get(self, register, kind):
        self.implied_reads |= registers(Kind.SGPR, register, kind.bits // 32)
        return parameter(kind)

    def set(self, register, value):
        self.implied_writes |= registers(Kind.SGPR, register, value.bits // 32)

    def get_scc(self):
        self.implied_reads |= sets.SCC
        return parameter(Mask)

    def set_scc(self, value):
        self.implied_writes |= sets.SCC

    def load(self, address, size, lanes):
        self.accesses.append(MemoryAccess(Direction.READ, address.space, size))
        return [self._in_lanes(U32) for _ in range(0, size, 4)]

    def load_uniform(self, address, dwords):
        self.accesses.append(MemoryAccess(Direction.READ, Space.GLOBAL, 4 * dwords))
        return [parameter(U32) for _ in range(dwords)]

    def store(self, address, size, lanes, dwords):
        self.accesses.append(MemoryAccess(Direction.WRITE, address.space, size))
        self.stored += dwords

    def update(self, address, kind, lanes, change):
        function = IrFunction(256)
        with function.writing():
            change(kind("%old"), U32(0))
        operations = re.findall(r"= (\w+(?: o?eq)?)", function.text())
        fetching = ("bitcast", "mul", "zext", "getelementptr", "load")  # a lane's operands from their arrays
        computed = [each for each in operations if each not in fetching]
        if "%old" not in function.text():
            atomic = AtomicKind.SWAP
        elif computed in (["icmp eq", "select"], ["fcmp oeq", "select"]):
            atomic = AtomicKind.COMPARE_SWAP
        elif re.search(r"\b(half|float|double)\b", function.text()):
            atomic = AtomicKind.FLOAT_ARITHMETIC
        else:
            atomic = AtomicKind.ARITHMETIC
        self.accesses.append(MemoryAccess(Direction.UPDATE, address.space, kind.bits // 8, atomic))
        return self._in_lanes(kind)

    def multiply_matrices(self, product):
        for dword in range(self.operands["dst"].dwords):
            self.write("dst", self.read("src2", U32, dword), dword, lanes=self.mask_type(-1))

    def next_pc(self):
        return self.pc

    def branch(self, taken):
        self.conditions.append(taken)

    def jump(self, pc, mode=None):
        if pc is not self.pc:
            self.destinations.append(pc)
        if mode is not None:
            self.flags |= Trait.SETS_MODE

    def pause(self, reason):
        self.flags |= Trait.SIDE_EFFECT
        if reason is Pause.BARRIER:
            self.flags |= Trait.SIGNALS_BARRIER | Trait.AWAITS_BARRIER

    def end(self):
        self.ends = True

    def workgroup_id(self):
        return parameter(U32), parameter(U32), parameter(U32)

    number, wave_index, scratch_of, get_mode = map(_unknown, (I32, U32, U64, U32))
    signal_barrier = _beyond_registers(flags=Trait.SIGNALS_BARRIER)
    await_barrier = _beyond_registers(flags=Trait.AWAITS_BARRIER)
    barrier_counts = _beyond_registers(lambda: (parameter(U32), parameter(U32)))
    named_barriers = _beyond_registers(_unknown(U32))
    named_barrier = _beyond_registers(lambda: NamedBarrier(parameter(Pointer)))
    membership = _beyond_registers(lambda: Membership(parameter(Pointer)))
    try_again_later = synchronize = interrupt = _beyond_registers()
    trap = _beyond_registers(flags=Trait.TRAPS)
    nanoseconds = cycles = _beyond_registers(_unknown(U64))
    location = _beyond_registers(lambda: Location(*(parameter(U32) for _ in Location._fields)))


def record(target, lanes, instruction, mode=USUAL_MODE):
    """A recording of each operation of an instruction."""
    return [RecordingWave(target, lanes, part, mode) for part in in_sequence(instruction)]


def register_differences(instruction, waves):
    """How the registers that a definition touched differ from those that `effects` gives."""
    said = effects(waves[0].target, instruction, waves[0].lanes)
    reads = writes = in_some_lanes = 0
    for wave in waves:
        reads |= wave.reads | wave.implied_reads
        writes |= wave.writes | wave.implied_writes
        in_some_lanes |= wave.in_some_lanes
        if Trait.RELATIVE in wave.flags and not said.hides_registers:
            yield "is indexed"
    if said.hides_registers:
        return
    spare = registers(Kind.VGPR, 1024, 2)  # A dual instruction may save a source there.
    for what, extra in {
        "also reads": reads & ~(said.reads | said.kept),
        "also writes": writes & ~said.writes,
        "does not write": said.writes & ~(writes | said.kept),
        "writes only some lanes of": 0 if said.across_lanes else in_some_lanes & ~said.kept,
    }.items():
        if extra & ~spare:
            yield f"{what} {[(each.kind.name, each.value) for each in members(extra)]}"
