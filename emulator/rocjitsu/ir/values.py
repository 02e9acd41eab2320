"""Numbers in generated code.

A value is either uniform (`lanes` is 0) or has one element for each lane. Uniform values and Python
numbers spread over the lanes of whatever they meet, so a definition need not know which it was given.
"""

import math
import struct
from collections.abc import Iterable
from typing import ClassVar, Self, TypeVar

from rocjitsu.ir.function import current

V = TypeVar("V", bound="Value")


class Value:
    """An SSA value or a constant. `ir` is its name or spelling in LLVM IR, and its class is its type."""

    __slots__ = ("ir", "lanes")

    element: ClassVar[str]
    bits: ClassVar[int]

    def __init__(self, source: str | float, lanes: int = 0) -> None:
        """Wrap a piece of IR, or make a constant of a Python number."""
        self.ir = source if isinstance(source, str) else self.literal(source)
        self.lanes = lanes

    @classmethod
    def literal(cls, number: float) -> str:
        return str(int(number) & ((1 << cls.bits) - 1))

    @classmethod
    def each(cls, numbers: Iterable[float]) -> Self:
        """A constant with one number in each lane."""
        elements = [f"{cls.element} {cls.literal(number)}" for number in numbers]
        return cls(f"<{', '.join(elements)}>", len(elements))

    @classmethod
    def ir_type(cls, lanes: int = 0) -> str:
        return f"<{lanes} x {cls.element}>" if lanes else cls.element

    @classmethod
    def emit(cls, instruction: str, lanes: int = 0) -> Self:
        """Append an LLVM instruction to the current function, and give its result."""
        return cls(current().value(instruction), lanes)

    @classmethod
    def of(cls, source: "Self | float") -> Self:
        """A Python number, or a value of the same LLVM type, as this type."""
        if not isinstance(source, Value):
            return cls(source)
        if source.element != cls.element:
            raise TypeError(f"expected {cls.__name__}, not {type(source).__name__}")
        return cls(source.ir, source.lanes)

    def __str__(self) -> str:
        return f"{self.ir_type(self.lanes)} {self.ir}"

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until the code runs: use `where` or `when`")

    def __getitem__(self, lane: "Int | int") -> Self:
        if not self.lanes:
            return self
        return self.emit(f"extractelement {self}, {lane if isinstance(lane, Int) else U32(lane)}")

    def spread(self, lanes: int) -> Self:
        """Broadcast a uniform value to so many lanes. A value that has lanes stays as it is."""
        if self.lanes or not lanes:
            return self
        if not self.ir.startswith("%"):
            return type(self)(f"splat ({self})", lanes)
        first = self.emit(f"insertelement {self.ir_type(1)} poison, {self}, i32 0", 1)
        return self.emit(f"shufflevector {first}, {first}, <{lanes} x i32> zeroinitializer", lanes)

    def view(self, kind: type[V]) -> V:
        """The same bits as another type of the same size."""
        if kind.element == self.element:
            return kind(self.ir, self.lanes)
        return self.cast("bitcast", kind)

    def cast(self, operation: str, kind: type[V]) -> V:
        """Apply one of LLVM's conversion instructions, such as `sext`."""
        return kind.emit(f"{operation} {self} to {kind.ir_type(self.lanes)}", self.lanes)

    def intrinsic(self, name: str, *others: "Self | float") -> Self:
        """Apply one of LLVM's lane-wise intrinsics to this and other values of its type."""
        operands = alike(self, *map(self.of, others))
        return call(f"llvm.{name}.{operands[0].suffix}", type(self), operands[0].lanes, *operands)

    @property
    def suffix(self) -> str:
        """How the name of an intrinsic spells this type."""
        element = f"f{self.bits}" if isinstance(self, Float) else self.element
        return f"v{self.lanes}{element}" if self.lanes else element

    def _binary(self, operation: str, other: "Self | float", kind: type[V]) -> V:
        left, right = alike(self, self.of(other))
        return kind.emit(f"{operation} {left}, {right.ir}", left.lanes)

    def _combine(self, operation: str, other: "Self | float") -> Self:
        return self._binary(operation, other, type(self))


class Bitwise(Value):
    """A value that has the operators `&`, `|`, `^` and `~`."""

    __slots__ = ()

    def __and__(self, other: Self | int) -> Self:
        return self._logic("and", other)

    def __or__(self, other: Self | int) -> Self:
        return self._logic("or", other)

    def __xor__(self, other: Self | int) -> Self:
        return self._logic("xor", other)

    def __invert__(self) -> Self:
        return self ^ -1

    def _logic(self, operation: str, other: Self | int) -> Self:
        result = self._combine(operation, other)
        if not result.lanes:
            current().logic[result.ir] = (operation, self.ir, self.of(other).ir)
        return result


class Mask(Bitwise):
    """A truth value."""

    __slots__ = ()
    element, bits = "i1", 1

    def to(self, kind: type[V]) -> V:
        return self.cast("zext", kind)


class Number(Value):
    """A value that has arithmetic and comparisons."""

    __slots__ = ()

    _arithmetic: ClassVar[str]  # what LLVM puts before add, sub and mul

    def __add__(self, other: Self | float) -> Self:
        return self._combine(f"{self._arithmetic}add", other)

    def __sub__(self, other: Self | float) -> Self:
        return self._combine(f"{self._arithmetic}sub", other)

    def __rsub__(self, other: float) -> Self:
        return self.of(other) - self

    def __mul__(self, other: Self | float) -> Self:
        return self._combine(f"{self._arithmetic}mul", other)

    def __eq__(self, other: Self | float) -> Mask:  # type: ignore[override]
        return self._compare("eq", other)

    def __ne__(self, other: Self | float) -> Mask:  # type: ignore[override]
        return ~(self == other)

    def __lt__(self, other: Self | float) -> Mask:
        return self._compare("lt", other)

    def __le__(self, other: Self | float) -> Mask:
        return self._compare("le", other)

    def __gt__(self, other: Self | float) -> Mask:
        return self._compare("gt", other)

    def __ge__(self, other: Self | float) -> Mask:
        return self._compare("ge", other)

    def is_zero(self) -> Mask:
        return self._compare("eq", 0)

    def to(self, kind: type[V]) -> V:
        """The same number as another type."""
        raise NotImplementedError

    def _compare(self, relation: str, other: Self | float) -> Mask:
        raise NotImplementedError


class Int(Bitwise, Number):
    """An integer. Arithmetic wraps, and shifts use only as many bits of the distance as the type needs."""

    __slots__ = ()
    _arithmetic = ""

    signed: ClassVar[bool]

    @classmethod
    def limits(cls) -> tuple[int, int]:
        lowest = -(1 << (cls.bits - 1)) if cls.signed else 0
        return lowest, lowest + (1 << cls.bits) - 1

    @property
    def sign(self) -> str:
        """The letter by which LLVM tells this type's operations from those of the other signedness."""
        return "s" if self.signed else "u"

    def __neg__(self) -> Self:
        return 0 - self

    def __floordiv__(self, other: Self | int) -> Self:
        return self._combine(f"{self.sign}div", other)

    def __mod__(self, other: Self | int) -> Self:
        return self._combine(f"{self.sign}rem", other)

    def __lshift__(self, distance: "Int | int") -> Self:
        return self._combine("shl", self._distance(distance))

    def __rshift__(self, distance: "Int | int") -> Self:
        return self._combine("ashr" if self.signed else "lshr", self._distance(distance))

    def min(self, other: Self | int) -> Self:
        return self.intrinsic(f"{self.sign}min", other)

    def max(self, other: Self | int) -> Self:
        return self.intrinsic(f"{self.sign}max", other)

    def bit(self, position: "Int | int") -> Mask:
        return ((self >> position) & 1) != 0

    def field(self, lowest: int, width: int) -> Self:
        """Some of the bits, extended as this type's signedness says."""
        if self.signed:
            return (self << (self.bits - lowest - width)) >> (self.bits - width)
        return (self >> lowest) & ((1 << width) - 1)

    def count_ones(self) -> Self:
        return self.intrinsic("ctpop")

    def leading_zeros(self) -> Self:
        return call(f"llvm.ctlz.{self.suffix}", type(self), self.lanes, self, Mask(False))

    def trailing_zeros(self) -> Self:
        return call(f"llvm.cttz.{self.suffix}", type(self), self.lanes, self, Mask(False))

    def to(self, kind: type[V]) -> V:
        if issubclass(kind, Float):
            return self.cast(f"{self.sign}itofp", kind)
        if kind.bits == self.bits:
            return self.view(kind)
        if kind.bits < self.bits:
            return self.cast("trunc", kind)
        return self.cast("sext" if self.signed else "zext", kind)

    def saturate(self, kind: type["IntT"]) -> "IntT":
        """The nearest number that a narrower type can hold."""
        lowest, highest = kind.limits()
        return (self.max(lowest) if self.signed else self).min(highest).to(kind)

    def _distance(self, distance: "Int | int") -> Self | int:
        return (distance if isinstance(distance, int) else distance.to(type(self))) & (self.bits - 1)

    def _compare(self, relation: str, other: Self | float) -> Mask:
        return self._binary(f"icmp {'' if relation == 'eq' else self.sign}{relation}", other, Mask)


class Float(Number):
    """A floating-point number. Comparisons are false for a NaN, except `!=`."""

    __slots__ = ()
    _arithmetic = "f"

    mantissa_bits: ClassVar[int]
    bias: ClassVar[int]
    _struct_code: ClassVar[str]

    @classmethod
    def literal(cls, number: float) -> str:
        (rounded,) = struct.unpack(cls._struct_code, struct.pack(cls._struct_code, number))
        return f"0x{struct.pack('>d', rounded).hex()}"

    @classmethod
    def smallest_normal(cls) -> float:
        return math.ldexp(1, 1 - cls.bias)

    @property
    def raw(self) -> Int:
        return self.view(UNSIGNED[self.bits])

    @property
    def exponent(self) -> "I32":
        """The exponent as it is stored, with its bias."""
        return self.raw.field(self.mantissa_bits, self.bits - 1 - self.mantissa_bits).to(I32)

    def __neg__(self) -> Self:
        return self.emit(f"fneg {self}", self.lanes)

    def __abs__(self) -> Self:
        return self.intrinsic("fabs")

    def __truediv__(self, other: Self | float) -> Self:
        return self._combine("fdiv", other)

    def __rtruediv__(self, other: float) -> Self:
        return self.of(other) / self

    def with_sign_of(self, other: Self) -> Self:
        return self.intrinsic("copysign", other)

    def unordered(self, other: Self) -> Mask:
        return self._binary("fcmp uno", other, Mask)

    def is_nan(self) -> Mask:
        return self.unordered(self)

    def is_infinite(self) -> Mask:
        return abs(self) == math.inf

    def is_finite(self) -> Mask:
        return abs(self) < math.inf

    def is_negative(self) -> Mask:
        """Whether the sign bit is set, as it is for -0."""
        return self.view(SIGNED[self.bits]) < 0

    def to(self, kind: type[V]) -> V:
        """The same number as another type. Towards an integer this truncates, and the result must fit."""
        if issubclass(kind, Int):
            return self.cast("fptosi" if kind.signed else "fptoui", kind)
        if kind.bits == self.bits:
            return self.view(kind)
        return self.cast("fptrunc" if kind.bits < self.bits else "fpext", kind)

    def _compare(self, relation: str, other: Self | float) -> Mask:
        return self._binary(f"fcmp o{relation}", other, Mask)


class U8(Int):
    element, bits, signed = "i8", 8, False


class I8(Int):
    element, bits, signed = "i8", 8, True


class U16(Int):
    element, bits, signed = "i16", 16, False


class I16(Int):
    element, bits, signed = "i16", 16, True


class U32(Int):
    element, bits, signed = "i32", 32, False


class I32(Int):
    element, bits, signed = "i32", 32, True


class U64(Int):
    element, bits, signed = "i64", 64, False


class I64(Int):
    element, bits, signed = "i64", 64, True


class F16(Float):
    element, bits, mantissa_bits, bias, _struct_code = "half", 16, 10, 15, "e"


class F32(Float):
    element, bits, mantissa_bits, bias, _struct_code = "float", 32, 23, 127, "f"


class F64(Float):
    element, bits, mantissa_bits, bias, _struct_code = "double", 64, 52, 1023, "d"


UNSIGNED: dict[int, type[Int]] = {kind.bits: kind for kind in (U8, U16, U32, U64)}
SIGNED: dict[int, type[Int]] = {kind.bits: kind for kind in (I8, I16, I32, I64)}

IntT = TypeVar("IntT", bound=Int)
FloatT = TypeVar("FloatT", bound=Float)
NumberT = TypeVar("NumberT", bound=Number)


def alike(*values: V) -> list[V]:
    """The values, with the uniform ones spread if any has lanes."""
    lanes = max(value.lanes for value in values)
    return [value.spread(lanes) for value in values]


def where(condition: Mask, chosen: V, otherwise: V | float) -> V:
    """Choose between two values lane by lane, as NumPy's `where` does."""
    left, right = alike(chosen.spread(condition.lanes), chosen.of(otherwise))
    return left.emit(f"select {condition}, {left}, {right}", left.lanes)


def call(symbol: str, kind: type[V], lanes: int, *arguments: Value) -> V:
    """Call an intrinsic or a routine, whose result has this type and number of lanes."""
    return kind.emit(_call(symbol, kind.ir_type(lanes), arguments), lanes)


def call_for_effect(symbol: str, *arguments: Value) -> None:
    current().do(_call(symbol, "void", arguments))


def _call(symbol: str, result: str, arguments: tuple[Value, ...]) -> str:
    name = current().declare(symbol, result, [argument.ir_type(argument.lanes) for argument in arguments])
    return f"call {result} {name}({', '.join(map(str, arguments))})"
