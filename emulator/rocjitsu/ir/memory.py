"""Pointers, variables and structures in generated code."""

import ctypes
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Self, overload

from rocjitsu.ir.function import current
from rocjitsu.ir.values import I64, U32, U64, Int, IntT, Mask, V, Value, call_for_effect

_VOLATILE = {True: "volatile ", False: ""}


class Pointer(Value):
    """An address in the emulator's own process. Offsets count bytes, and accesses need no alignment."""

    __slots__ = ()
    element, bits = "ptr", 64

    @classmethod
    def literal(cls, number: float) -> str:
        return f"inttoptr (i64 {number} to ptr)" if number else "null"

    @classmethod
    def to_table(cls, kind: type[Value], numbers: Sequence[float]) -> Self:
        """The address of a constant array."""
        return cls(current().constant(str(kind.each(numbers)) + ", align 64"))

    @classmethod
    def to_stack(cls, size: int) -> Self:
        """The address of so many bytes of the function's own."""
        return cls(current().allocate(f"[{size} x i8], align 64"))

    def __add__(self, offset: Int | int) -> Self:
        distance = I64(offset) if isinstance(offset, int) else offset.to(I64)
        return self.emit(f"getelementptr i8, {self}, {distance}")

    @property
    def address(self) -> U64:
        return self.cast("ptrtoint", U64)

    def pinned(self) -> Self:
        """The same address, summed once. Intel's processors are slower where each access sums it again."""
        return self.emit(f'call ptr asm "", "=r,0"({self}) memory(none)')

    def clobber(self) -> None:
        """Have LLVM assume that the memory here is read and written at this point."""
        current().do(
            f'call void asm sideeffect "", "X"(ptr captures(none) {self.ir}) memory(argmem: readwrite)'
        )

    def is_null(self) -> Mask:
        return self._binary("icmp eq", 0, Mask)

    def load(self, kind: type[V], lanes: int = 0, *, volatile: bool = False) -> V:
        return kind.emit(f"load {_VOLATILE[volatile]}{kind.ir_type(lanes)}, {self}, align 1", lanes)

    def store(self, value: Value, *, volatile: bool = False) -> None:
        current().do(f"store {_VOLATILE[volatile]}{value}, {self}, align 1")

    def store_where(self, chosen: Mask, value: Value) -> None:
        """Store some lanes of a value. The memory of the others is not touched, and need not exist."""
        call_for_effect(f"llvm.masked.store.{value.suffix}.p0", value, self, chosen)

    def prefetch(self, *, for_writing: bool = False) -> None:
        """Prefetch into the second level of cache, or for writing into the first. Any address will do."""
        call_for_effect("llvm.prefetch.p0", self, U32(for_writing), U32(3 if for_writing else 2), U32(1))

    def element_at(self, kind: type[V], index: Int | int) -> V:
        """Load an element of the array that starts here."""
        return (self + index * (kind.bits // 8)).load(kind)

    def fetch_and_add(self, amount: IntT) -> IntT:
        return amount.emit(f"atomicrmw add {self}, {amount} monotonic")

    def fetch_and_or(self, bits: IntT) -> IntT:
        return bits.emit(f"atomicrmw or {self}, {bits} seq_cst")

    def compare_and_swap(self, expected: IntT, desired: IntT) -> IntT:
        """Atomically replace `expected` by `desired`, and return what was there."""
        pair = current().value(f"cmpxchg {self}, {expected}, {desired} seq_cst seq_cst")
        return expected.emit(f"extractvalue {{{expected.element}, i1}} {pair}, 0")

    def release(self) -> None:
        """Clear a lock's dword, after all that came before."""
        current().do(f"store atomic {U32(0)}, {self} release, align 4")


def fence() -> None:
    current().do("fence seq_cst")


class Variable(Generic[V]):
    """A value that can change in a loop or a branch. LLVM keeps it in registers."""

    def __init__(self, initial: V) -> None:
        self._kind, self._lanes = type(initial), initial.lanes
        self._slot = Pointer(current().allocate(initial.ir_type(initial.lanes)))
        self.value = initial

    @property
    def value(self) -> V:
        return self._slot.load(self._kind, self._lanes)

    @value.setter
    def value(self, value: V) -> None:
        self._slot.store(value.spread(self._lanes))


class Member:
    """Some bytes of a structure."""

    def __init__(self, host_type: Any, alignment: int) -> None:
        self.host_type = host_type
        self.alignment = alignment
        self.offset = 0


class Field(Member, Generic[V]):
    """A member that is a number or a pointer. Reading and assigning it emit a load and a store."""

    def __init__(self, kind: type[V]) -> None:
        super().__init__(ctypes.c_uint32 if kind is U32 else ctypes.c_uint64, kind.bits // 8)
        self._kind = kind

    @overload
    def __get__(self, struct: None, owner: type) -> Self: ...

    @overload
    def __get__(self, struct: "Struct", owner: type) -> V: ...

    def __get__(self, struct: "Struct | None", owner: type) -> Self | V:
        return self if struct is None else (struct.pointer + self.offset).load(self._kind)

    def __set__(self, struct: "Struct", value: V | int) -> None:
        (struct.pointer + self.offset).store(self._kind.of(value))


class Area(Member):
    """A member that is an array, and starts on a cache line. Reading it gives its address."""

    def __init__(self, size: int) -> None:
        super().__init__(ctypes.c_uint32 * (size // 4), alignment=64)

    @overload
    def __get__(self, struct: None, owner: type) -> Self: ...

    @overload
    def __get__(self, struct: "Struct", owner: type) -> Pointer: ...

    def __get__(self, struct: "Struct | None", owner: type) -> Self | Pointer:
        return self if struct is None else struct.pointer + self.offset


class Struct:
    """Memory that generated code and Python share. An instance is the generated code's view of it."""

    SIZE: ClassVar[int]
    _host_type: ClassVar[Any]

    def __init__(self, pointer: Pointer) -> None:
        self.pointer = pointer

    def __init_subclass__(cls) -> None:
        size = 0
        fields: list[tuple[str, Any]] = []
        for name, member in vars(cls).items():
            if isinstance(member, Member):
                padding = -size % member.alignment
                member.offset = size + padding
                size = member.offset + ctypes.sizeof(member.host_type)
                fields += [(f"_before_{name}", ctypes.c_char * padding), (name, member.host_type)]
        cls.SIZE = size
        cls._host_type = type(cls.__name__, (ctypes.Structure,), {"_fields_": fields})

    @classmethod
    def at(cls, address: int) -> Any:
        """Python's view of the structure at an address."""
        return cls._host_type.from_address(address)

    @classmethod
    def new(cls, **fields: int) -> Any:
        """A structure that lives as long as the Python object."""
        return cls._host_type(**fields)

    @classmethod
    def copy_of(cls, content: bytes) -> Any:
        return cls._host_type.from_buffer_copy(content)
