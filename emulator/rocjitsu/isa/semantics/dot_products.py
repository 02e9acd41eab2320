"""Dot products of the elements packed in two dwords."""

from functools import partial, reduce
from operator import add

from rocjitsu.ir.values import F16, F32, I32, I64, U32, IntT
from rocjitsu.isa.semantics import modifiers
from rocjitsu.isa.semantics.alu import vector
from rocjitsu.isa.semantics.arithmetic import fields
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.floating import fma
from rocjitsu.isa.semantics.modifiers import Halves
from rocjitsu.isa.semantics.wave import Unsupported, Wave

_BOTH_SOURCES = 0b11


def integer_dot(a: IntT, b: IntT, c: IntT, *, clamp: bool, wave: Wave, width: int) -> IntT:
    if wave.modifier("op_sel") or ~wave.modifiers.get("op_sel_hi", _BOTH_SOURCES) & _BOTH_SOURCES:
        raise Unsupported("with op_sel")
    products = [x * y for x, y in zip(fields(a, width), fields(b, width), strict=True)]
    if clamp:
        return reduce(add, (term.to(I64) for term in (*products, c))).saturate(type(c))
    return reduce(add, products, c)


def integer_dot_in_place(a: I32, b: I32, *, old: I32, clamp: bool, wave: Wave, width: int) -> I32:
    return integer_dot(a, b, old, clamp=clamp, wave=wave, width=width)


for _width in (16, 8, 4):
    _stem = f"v_dot{32 // _width}"
    vector(f"{_stem}_i32_i{_width}", over=[I32])(partial(integer_dot, width=_width))
    vector(f"{_stem}_u32_u{_width}", over=[U32])(partial(integer_dot, width=_width))
    vector(f"{_stem}c_i32_i{_width}")(partial(integer_dot_in_place, width=_width))


def _half_dot(a: list[F16], b: list[F16], c: F32) -> F32:
    return fma(a[1].to(F32), b[1].to(F32), fma(a[0].to(F32), b[0].to(F32), c))


@effect("v_dot2_f32_f16")
def half_dot(wave: Wave) -> None:
    a, b = ([modifiers.read_packed(wave, index, F16, half) for half in range(2)] for index in range(2))
    c = modifiers.with_sign(wave.read("src2", F32), negate=bool(wave.modifier("neg_lo") & 4))
    wave.write("dst", modifiers.finish_result(wave, _half_dot(a, b, c), [c]))


@vector("v_dot2c_f32_f16")
def half_dot_in_place(a: Halves, b: Halves, *, old: F32) -> F32:
    return _half_dot(a.unpack(), b.unpack(), old)
