"""The parts of a wave that do not depend on how its registers and instructions are found."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

from rocjitsu.engine.forms import INLINE_FLOAT, INVERSE_TAU, Form, high_half_of
from rocjitsu.engine.handlers import matrix
from rocjitsu.engine.handlers.memory import MemoryPort
from rocjitsu.engine.handlers.requests import ask
from rocjitsu.engine.state import SCRATCH_BUFFER, Exit, GroupState, Request, WaveState
from rocjitsu.ir.control import leave, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import F16, F32, F64, I32, U16, U32, U64, Int, Mask, V, Value, where
from rocjitsu.ir.vectors import halves, join, opaque
from rocjitsu.isa.apertures import APERTURE_BYTES, LDS_APERTURE, SCRATCH_APERTURE
from rocjitsu.isa.instruction import Kind, Register, Special
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.flat_scratch import flat_scratch_base
from rocjitsu.isa.semantics.mode import Mode
from rocjitsu.isa.semantics.small_floats import BF16
from rocjitsu.isa.semantics.wave import (
    Address,
    GlobalSync,
    Location,
    Membership,
    NamedBarrier,
    Pause,
    Product,
    Unsupported,
    Wave,
)

_SPECIALS: dict[int, Callable[[Wave], U64]] = {
    Register.NULL: lambda wave: U64(0),
    Special.FLAT_SCRATCH_BASE_LO: flat_scratch_base,
    Special.FLAT_SCRATCH_BASE_HI: lambda wave: flat_scratch_base(wave) >> 32,
    Special.SHARED_BASE: lambda wave: U64(LDS_APERTURE),
    Special.SHARED_LIMIT: lambda wave: U64(LDS_APERTURE + APERTURE_BYTES - 1),
    Special.PRIVATE_BASE: lambda wave: U64(SCRATCH_APERTURE),
    Special.PRIVATE_LIMIT: lambda wave: U64(SCRATCH_APERTURE + APERTURE_BYTES - 1),
    Special.VCCZ: lambda wave: (wave.get(Register.VCC, wave.mask_type) == 0).to(U64),
    Special.EXECZ: lambda wave: (wave.exec == 0).to(U64),
    Special.SCC: lambda wave: wave.get_scc().to(U64),
}


class Machine(Wave):
    def __init__(self, form: Form, state: WaveState, group: GroupState, record: Pointer) -> None:
        self.target, self.lanes, mode, self.fast_paths = form.setting
        self.mode = Mode(mode)
        self.form, self.extension = form, form.extension
        self.operands, self.modifiers = dict(form.operands), dict(form.modifiers)
        self.definition = DEFINITIONS[form.name]
        self.state, self.group, self.record = state, group, record

    @abstractmethod
    def field(self, name: str) -> U32:
        """The field of an operand or a number."""

    @abstractmethod
    def read_vector(self, role: str, dword: int) -> U32: ...

    @abstractmethod
    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None: ...

    @abstractmethod
    def read_scalar(self, role: str, dword: int, kind: type[Int]) -> Int: ...

    @abstractmethod
    def write_scalar(self, role: str, dword: int, value: Value) -> None: ...

    @abstractmethod
    def register_pointer(self, role: str, dword: int) -> Pointer:
        """Where a vector register lies, for code that works on some of its lanes at a time."""

    @abstractmethod
    def window(self) -> Pointer:
        """Where this instruction remembers the region that it last accessed."""

    def read(self, role: str, kind: type[V], dword: int = 0, *, constant: type[Value] | None = None) -> V:
        wide = kind.bits == 64
        value: Value
        match self.operands[role].kind:
            case Kind.VGPR if wide:
                value = join(self.read_vector(role, dword), self.read_vector(role, dword + 1))
            case Kind.VGPR:
                value = self.read_vector(role, dword)
            case Kind.SGPR if constant is F16:  # LLVM aborts where it sees a mask of lanes turn into an f16
                value = opaque(self.read_scalar(role, dword, U32))
            case Kind.SGPR:
                value = self.read_scalar(role, dword, U64 if wide else U32)
            case Kind.SPECIAL:
                value = self._special(role) if wide else halves(self._special(role))[dword % 2]
            case _:
                value = (self._wide_constant if wide else self._constant)(role, constant or kind)
        return value.view(kind)

    def write(self, role: str, value: Value, dword: int = 0, *, lanes: Int | None = None) -> None:
        if self.operands[role].kind is Kind.SGPR:
            self.write_scalar(role, dword, value)
        elif self.operands[role].kind is Kind.VGPR:
            dwords = halves(value) if value.bits == 64 else [value.view(U32)]
            spread = [part.spread(self.lanes) for part in dwords]
            self.write_vector(role, dword, spread, self.exec if lanes is None else lanes)
        elif self.operands[role][:2] != (Kind.SPECIAL, Register.NULL):
            raise Unsupported("with a destination that is no register")

    def write_dwords(self, role: str, dwords: Sequence[Value]) -> None:
        if self.operands[role].kind is Kind.VGPR:
            self.write_vector(role, 0, [dword.view(U32).spread(self.lanes) for dword in dwords], self.exec)
        else:
            super().write_dwords(role, dwords)

    def number(self, name: str) -> I32:
        return self.field(name).view(I32)

    def get_mode(self) -> U32:
        return self.state.mode

    def wave_index(self) -> U32:
        return self.state.index

    def workgroup_id(self) -> tuple[U32, U32, U32]:
        return self.group.x, self.group.y, self.group.z

    def scratch_of(self, wave_index: U32) -> U64:
        return (wave_index * self.group.scratch_bytes * self.lanes).to(U64) + SCRATCH_BUFFER

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        return self._memory().load(address, size, lanes)

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        self._memory().store(address, size, lanes, dwords)

    def update(self, address: Address, kind: type[Int], lanes: Int, change: Callable[[Int, U32], Int]) -> Int:
        return self._memory().update(address, kind, lanes, change)

    def load_uniform(self, address: U64, dwords: int) -> list[U32]:
        return self._memory().load_uniform(address, dwords)

    def multiply_matrices(self, product: Product) -> None:
        matrix.multiply_in_vectors(self, product)

    def signal_barrier(self) -> Mask:
        arrived = self.group.at_barrier
        self.group.at_barrier, self.state.has_signaled = arrived + 1, 1
        return arrived == 0

    def await_barrier(self) -> None:
        with when(self.state.has_signaled != 0):
            self.group.at_barrier -= 1  # the scheduler counts every wave that pauses
            self.pause(Pause.BARRIER)
        self.branch(Mask(False))

    def barrier_counts(self) -> tuple[U32, U32]:
        arrived, live = self.group.at_barrier, self.group.live
        return where(arrived < live, arrived, 0), live  # the scheduler has yet to reset a complete one

    def named_barriers(self) -> U32:
        return self.group.named_barrier_count

    def named_barrier(self, number: U32) -> NamedBarrier:
        return NamedBarrier(self.group.named_barriers + (number - 1) * NamedBarrier.SIZE)

    def membership(self) -> Membership:
        return Membership(self.state.membership)

    def try_again_later(self) -> None:
        self.stop_here(Exit.ASLEEP)

    def synchronize(self, operation: GlobalSync, resource: U32, value: U32) -> None:
        ask(self.group, Request.SYNCHRONIZE, operation, resource, value, self.state.pointer.address)
        with when(self.group.answer == 0):
            self.try_again_later()
        self.branch(Mask(False))

    def trap(self) -> None:
        self.stop_here(Exit.TRAPPED)

    def interrupt(self, payload: U32) -> None:
        ask(self.group, Request.INTERRUPT, payload)

    def nanoseconds(self) -> U64:
        ask(self.group, Request.CLOCK)
        return self.group.answer

    def cycles(self) -> U64:
        ask(self.group, Request.CYCLES)
        return self.group.answer

    def location(self) -> Location[U32]:
        ask(self.group, Request.LOCATE, self.state.index)
        packed = self.group.answer
        return Location(*(packed.field(8 * index, 8).to(U32) for index in range(len(Location._fields))))

    def stop_here(self, reason: Exit) -> None:
        self.state.resume = self.record
        leave(U32(reason))

    def _memory(self) -> MemoryPort:
        def fault() -> None:
            self.stop_here(Exit.FAULTED)

        return MemoryPort(self.state, self.group, self.window, fault, self.lanes, self.fast_paths)

    def _special(self, role: str) -> U64:
        if (selector := self.operands[role].value) not in _SPECIALS:
            raise Unsupported(f"with the source {Special(selector).name.lower()}")
        return _SPECIALS[selector](self)

    def _is_inline_float(self, role: str) -> bool:
        return self.operands[role][:2] == (Kind.INLINE, INLINE_FLOAT)

    def _constant(self, role: str, kind: type[Value]) -> Value:
        if kind is F16 and self._is_inline_float(role):
            return self.field(role).view(F32).to(F16).view(U16).to(U32)
        if kind is BF16 and self._is_inline_float(role):
            return self.field(role) >> 16
        return self.field(role)

    def _wide_constant(self, role: str, kind: type[Value]) -> Value:
        field = self.field(role)
        if self.operands[role].kind is Kind.LITERAL64:
            return join(field, self.field(high_half_of(role)))
        if self._is_inline_float(role):
            # The hardware's 1 / 2π is one unit in the last place below the nearest f64.
            is_inverse_tau: Mask = field.view(F32) == INVERSE_TAU
            return where(is_inverse_tau, F64(INVERSE_TAU).view(U64) - 1, field.view(F32).to(F64).view(U64))
        if self.operands[role].kind is Kind.INLINE or (issubclass(kind, Int) and kind.signed):
            return field.view(I32).to(U64)
        return field.to(U64) << 32 if kind is F64 else field.to(U64)
