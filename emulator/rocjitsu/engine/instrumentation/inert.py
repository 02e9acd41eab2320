"""The parts of a machine that changes nothing.

Each implements its interface afresh and inherits no behaviour. So an effect that is added to the machine
cannot happen in a dry run: the class cannot be made until it says what to do in its place.
"""

from collections.abc import Callable, Sequence

from rocjitsu.engine.abi.requests import Request
from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import StopReason
from rocjitsu.engine.accesses.atomics import AtomicChange
from rocjitsu.engine.instrumentation.accesses import ObservedAccess
from rocjitsu.engine.machine.control import ControlUnit
from rocjitsu.engine.machine.memory import MemoryPort
from rocjitsu.engine.machine.registers import RegisterFile
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64, UNSIGNED, Int, IntT, Mask, Number, Value
from rocjitsu.isa.semantics.wave import Address, Membership, NamedBarrier, Pause, Product
from rocjitsu.isa.traits import Direction, Space

Observer = Callable[[ObservedAccess], None]
Loader = Callable[[ObservedAccess], list[U32]]


class ReadOnlyRegisters(RegisterFile):
    """Reads another register file, and drops every write."""

    def __init__(self, source: RegisterFile) -> None:
        self._source = source

    def field(self, name: str) -> U32:
        return self._source.field(name)

    def index(self, role: str, registers: U32) -> None:
        self._source.index(role, registers)  # which changes only what the operand stands for

    def read_vector(self, role: str, dword: int) -> U32:
        return self._source.read_vector(role, dword)

    def read_scalar(self, role: str, dword: int, kind: type[Int]) -> Int:
        return self._source.read_scalar(role, dword, kind)

    def get(self, register: int, kind: type[IntT]) -> IntT:
        return self._source.get(register, kind)

    def get_scc(self) -> Mask:
        return self._source.get_scc()

    def get_mode(self) -> U32:
        return self._source.get_mode()

    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None:
        pass

    def write_scalar(self, role: str, dword: int, value: Value) -> None:
        pass

    def set(self, register: int, value: Int) -> None:
        pass

    def set_scc(self, value: Mask) -> None:
        pass

    def multiply_matrices(self, product: Product, uniform_addend: Callable[[], Number]) -> None:
        pass


def load_zeros(access: ObservedAccess) -> list[U32]:
    zero = U32(0) if access.is_scalar else U32(0).spread(access.lanes.bits)
    return [zero] * max(access.size // 4, 1)


def load_through(memory: MemoryPort, access: ObservedAccess) -> list[U32]:
    if access.is_scalar:
        return memory.load_uniform(access.address.base, access.size // 4)
    return memory.load(access.address, access.size, access.lanes)


class ObservedMemory(MemoryPort):
    """Shows each access to an observer, and writes nothing. A load gives whatever the loader says."""

    def __init__(
        self, lanes: int, observe: Observer = lambda access: None, load: Loader = load_zeros
    ) -> None:
        self._lanes, self._observe, self._load = lanes, observe, load

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        return self._read(ObservedAccess(Direction.READ, address, size, lanes))

    def load_uniform(self, address: U64, dwords: int) -> list[U32]:
        source, first_lane = Address(Space.GLOBAL, address, U32(0)), UNSIGNED[self._lanes](1)
        return self._read(ObservedAccess(Direction.READ, source, 4 * dwords, first_lane, is_scalar=True))

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        self._observe(ObservedAccess(Direction.WRITE, address, size, lanes, dwords))

    def update(self, address: Address, kind: type[Int], lanes: Int, change: AtomicChange) -> Int:
        self._observe(ObservedAccess(Direction.UPDATE, address, kind.bits // 8, lanes, change=change))
        return kind(0).spread(self._lanes)

    def _read(self, access: ObservedAccess) -> list[U32]:
        values = self._load(access)
        self._observe(access)
        return values


class InertControl(ControlUnit):
    """Keeps the wave where it is, and tells `observe` of a branch's condition or of a jump's PC."""

    def __init__(self, frame: HandlerFrame, observe: Callable[[U64], None] = lambda outcome: None) -> None:
        self._frame, self._observe = frame, observe

    def assumes(self, condition: Callable[[], Mask], of_all_lanes: bool) -> bool:
        return False

    def next_pc(self) -> U64:
        return U64(0)

    def branch(self, taken: Mask) -> None:
        self._observe(taken.to(U64))

    def jump(self, pc: U64, mode: U32 | None) -> None:
        self._observe(pc)

    def signal_barrier(self) -> None:
        pass

    def named_barrier(self, number: U32) -> NamedBarrier:
        return NamedBarrier(
            _private_copy(self._frame.workgroup.named_barrier(number).pointer, NamedBarrier.SIZE)
        )

    def membership(self) -> Membership:
        return Membership(_private_copy(self._frame.wave.membership, Membership.SIZE))

    def pause(self, reason: Pause) -> None:
        pass

    def end(self) -> None:
        pass

    def stop(self, reason: StopReason) -> None:
        pass

    def before_load(self, space: Space) -> None:
        pass

    def before_store(self, space: Space) -> None:
        pass

    def after_store(self, space: Space) -> None:
        pass

    def await_barrier(self) -> None:
        pass

    def ask(self, request: Request, *arguments: Int | int) -> None:
        pass


def _private_copy(original: Pointer, size: int) -> Pointer:
    """A copy on the stack of a structure that definitions write to."""
    copy = Pointer(current().allocate(f"[{size} x i8]"))
    copy.store(original.load(U32, size // 4))
    return copy
