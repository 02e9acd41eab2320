"""The operations of atomic instructions. Each gives the new value from the old one and the operands."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from rocjitsu.ir.values import F32, F64, I32, I64, U32, U64, FloatT, IntT, Number, NumberT, where
from rocjitsu.isa.semantics.alu import pack
from rocjitsu.isa.semantics.modifiers import BFloats, Halves
from rocjitsu.isa.semantics.small_floats import BF16


class Atomic(NamedTuple):
    kind: type[Number]
    operation: Callable[..., Any]

    @property
    def dwords(self) -> int:
        return self.kind.bits // 32


def swap(old: IntT, data: IntT) -> IntT:
    return data


def swap_if_equal(old: NumberT, data: NumberT, expected: NumberT) -> NumberT:
    return where(old == expected, data, old)


def increment(old: IntT, limit: IntT) -> IntT:
    return where(old < limit, old + 1, 0)


def decrement(old: IntT, limit: IntT) -> IntT:
    return where(old.is_zero() | (old > limit), limit, old - 1)


def minimum(old: IntT, data: IntT) -> IntT:
    return old.min(data)


def maximum(old: IntT, data: IntT) -> IntT:
    return old.max(data)


def float_minimum(old: FloatT, data: FloatT) -> FloatT:
    return old.intrinsic("minimumnum", data)


def float_maximum(old: FloatT, data: FloatT) -> FloatT:
    return old.intrinsic("maximumnum", data)


def add_halves(old: Halves, data: Halves) -> U32:
    return pack(*map(operator.add, old.unpack(), data.unpack()))


def add_bfloats(old: BFloats, data: BFloats) -> U32:
    return pack(
        *(BF16.nearest(x.widen() + y.widen()) for x, y in zip(old.unpack(), data.unpack(), strict=True))
    )


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "inc": increment,
    "dec": decrement,
}
LOGIC: dict[str, Callable[..., Any]] = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
EXTREMES: dict[str, Callable[..., Any]] = {"min": minimum, "max": maximum}
_SWAPS: dict[str, Callable[..., Any]] = {"swap": swap, "cmpswap": swap_if_equal}
FLOAT_ATOMICS = {
    "add_f32": Atomic(F32, operator.add),
    "min_f32": Atomic(F32, float_minimum),
    "max_f32": Atomic(F32, float_maximum),
    "add_f64": Atomic(F64, operator.add),
    "min_f64": Atomic(F64, float_minimum),
    "max_f64": Atomic(F64, float_maximum),
    "pk_add_f16": Atomic(Halves, add_halves),
    "pk_add_bf16": Atomic(BFloats, add_bfloats),
}
LIMITED_SUBTRACTIONS = {
    "sub_clamp_u32": Atomic(U32, lambda old, data: where(old >= data, old - data, 0)),
    "cond_sub_u32": Atomic(U32, lambda old, data: where(old >= data, old - data, old)),
}

MEMORY_ATOMICS = FLOAT_ATOMICS | LIMITED_SUBTRACTIONS | {"cmpswap_f32": Atomic(F32, swap_if_equal)}
for _suffix, _unsigned, _signed in (("", U32, I32), ("_x2", U64, I64)):
    for _name, _operation in (ARITHMETIC | LOGIC | _SWAPS).items():
        MEMORY_ATOMICS[f"{_name}{_suffix}"] = Atomic(_unsigned, _operation)
    for _name, _operation in EXTREMES.items():
        MEMORY_ATOMICS[f"u{_name}{_suffix}"] = Atomic(_unsigned, _operation)
        MEMORY_ATOMICS[f"s{_name}{_suffix}"] = Atomic(_signed, _operation)
