"""Where a machine keeps a wave's registers, and how it finds those that an instruction names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import (
    SCALAR_REGISTERS,
    VECTOR_REGISTERS,
    sgpr_offset,
    vgpr_bytes,
    vgpr_offset,
)
from rocjitsu.engine.machine import matrix
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.ir.control import either
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, Int, IntT, Mask, Number, Value, where
from rocjitsu.ir.vectors import has_mask_registers, join, unpack_mask
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.semantics.wave import Product


class RegisterFile(ABC):
    """The registers and fields of a wave at one instruction. `Wave` explains most of the methods."""

    @abstractmethod
    def field(self, name: str) -> U32:
        """The field of an operand or a number: a constant, or a register's offset in a `WaveState`."""

    @abstractmethod
    def index(self, role: str, registers: U32) -> None: ...

    @abstractmethod
    def read_vector(self, role: str, dword: int) -> U32: ...

    @abstractmethod
    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None:
        """Set `lanes` of as many consecutive registers as there are values."""

    @abstractmethod
    def read_scalar(self, role: str, dword: int, kind: type[Int]) -> Int: ...

    @abstractmethod
    def write_scalar(self, role: str, dword: int, value: Value) -> None: ...

    @abstractmethod
    def get(self, register: int, kind: type[IntT]) -> IntT: ...

    @abstractmethod
    def set(self, register: int, value: Int) -> None: ...

    @abstractmethod
    def get_scc(self) -> Mask: ...

    @abstractmethod
    def set_scc(self, value: Mask) -> None: ...

    @abstractmethod
    def get_mode(self) -> U32: ...

    @abstractmethod
    def multiply_matrices(self, product: Product, uniform_addend: Callable[[], Number]) -> None:
        """Write `src2` plus a product to `dst`. `uniform_addend` reads `src2` if that is no VGPR."""


class RegistersInMemory(RegisterFile):
    """Registers in the wave's `WaveState`, at the offsets that the fields give."""

    def __init__(self, form: OpForm, frame: HandlerFrame, fields: Sequence[U32]) -> None:
        self._wave, self._workgroup = frame.wave, frame.workgroup
        self._lanes, self._fast_paths = form.config.lanes, form.config.fast_paths
        self._operands = dict(form.operands)
        self._fields = dict(zip(form.field_names, fields, strict=True))
        self._pointers = {
            role: self._locate(role) for role, operand in form.operands if operand.kind is Kind.VGPR
        }

    def field(self, name: str) -> U32:
        return self._fields[name]

    def index(self, role: str, registers: U32) -> None:
        if self._operands[role].kind is Kind.VGPR:
            count, size = VECTOR_REGISTERS, vgpr_bytes(self._lanes)
            last = vgpr_offset(VECTOR_REGISTERS - 1, self._lanes)
        else:
            count, size, last = SCALAR_REGISTERS, 4, sgpr_offset(SCALAR_REGISTERS - 1)
        self._fields[role] = (self._fields[role] + registers.min(count) * size).min(last)
        self._pointers[role] = self._locate(role)

    def vector_pointer(self, role: str, dword: int = 0) -> Pointer:
        """Where a vector register lies, for code that works on some of its lanes at a time."""
        return self._pointers[role] + dword * vgpr_bytes(self._lanes)

    def read_vector(self, role: str, dword: int) -> U32:
        return self.vector_pointer(role, dword).load(U32, self._lanes)

    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None:
        pointers = [self.vector_pointer(role, dword + index) for index in range(len(values))]
        for pointer, merged in zip(pointers, self._merge(pointers, values, lanes), strict=True):
            pointer.store(merged)

    def read_scalar(self, role: str, dword: int, kind: type[Int]) -> Int:
        pointer = self._scalar_pointer(role, dword)
        if kind is U32:
            return pointer.load(U32)
        # A pair is often written by halves, and one load of both would wait for them to reach the cache.
        return join(pointer.load(U32, volatile=True), (pointer + 4).load(U32, volatile=True))

    def write_scalar(self, role: str, dword: int, value: Value) -> None:
        self._scalar_pointer(role, dword).store(value)

    def get(self, register: int, kind: type[IntT]) -> IntT:
        return (self._wave.scalars + 4 * register).load(kind)

    def set(self, register: int, value: Int) -> None:
        (self._wave.scalars + 4 * register).store(value)

    def get_scc(self) -> Mask:
        return self._wave.scc != 0

    def set_scc(self, value: Mask) -> None:
        self._wave.scc = value.to(U32)

    def get_mode(self) -> U32:
        return self._wave.mode

    def multiply_matrices(self, product: Product, uniform_addend: Callable[[], Number]) -> None:
        operands = matrix.MatrixOperands(
            self._operands, vgpr_bytes(self._lanes), self.field, self.vector_pointer, uniform_addend
        )
        matrix.multiply_in_place(product, operands, self._workgroup)

    def _locate(self, role: str) -> Pointer:
        return (self._wave.pointer + self.field(role)).pinned()

    def _scalar_pointer(self, role: str, dword: int) -> Pointer:
        return self._wave.pointer + self.field(role) + 4 * dword

    def _merge(self, pointers: Sequence[Pointer], values: Sequence[U32], lanes: Int) -> Sequence[U32]:
        """What registers hold after `lanes` of them are set."""
        if not self._fast_paths:
            return self._blend(pointers, values, lanes)
        return either(lanes == -1, lambda: values, lambda: self._blend(pointers, values, lanes), likely=True)

    def _blend(self, pointers: Sequence[Pointer], values: Sequence[U32], lanes: Int) -> Sequence[U32]:
        # A volatile load keeps LLVM from making a masked store of this, which is slow without mask registers.
        olds = [pointer.load(U32, self._lanes, volatile=not has_mask_registers()) for pointer in pointers]
        return [where(unpack_mask(lanes), new, old) for new, old in zip(values, olds, strict=True)]
