"""The elementwise functions of complex numbers, from those of their real and imaginary parts.

Every operand is a tensor of the one complex type that the function computes in.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch.ops.registry import aten

_join = torch.complex


def _scaled(z: Tensor, factor: Any) -> Tensor:
    if factor == 1:
        return z
    return z * factor if isinstance(factor, complex) else _join(z.real * factor, z.imag * factor)


def _times_i(z: Tensor) -> Tensor:
    return _join(-z.imag, z.real)


def _over_i(z: Tensor) -> Tensor:
    return _join(z.imag, -z.real)


def _add(z: Tensor, w: Tensor, alpha: Any = 1) -> Tensor:
    w = _scaled(w, alpha)
    return _join(z.real + w.real, z.imag + w.imag)


def _multiply(z: Tensor, w: Tensor) -> Tensor:
    return _join(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _divide(z: Tensor, w: Tensor, rounding_mode: None = None) -> Tensor:
    """The divisor is scaled first, so that its square cannot overflow."""
    size = torch.maximum(w.real.abs(), w.imag.abs())
    real, imaginary = w.real / size, w.imag / size
    norm = real * real + imaginary * imaginary
    quotient = _join(
        (z.real * real + z.imag * imaginary) / norm / size, (z.imag * real - z.real * imaginary) / norm / size
    )
    by_size_alone = _join(z.real / size, z.imag / size)
    return torch.where((size == 0) | size.isinf(), by_size_alone, quotient)


def _sign(z: Tensor) -> Tensor:
    size = z.abs()
    size = size.masked_fill(size == 0, 1)
    return _join(z.real / size, z.imag / size)


def _exp(z: Tensor) -> Tensor:
    size = z.real.exp()
    return _join(size * z.imag.cos(), torch.where(z.imag == 0, z.imag, size * z.imag.sin()))


def _expm1(z: Tensor) -> Tensor:
    half_sine = (z.imag / 2).sin()
    return _join(z.real.expm1() * z.imag.cos() - 2 * half_sine * half_sine, z.real.exp() * z.imag.sin())


def _log1p(z: Tensor) -> Tensor:
    shifted = _join(z.real + 1, z.imag)
    near_zero = (z.real * (z.real + 2) + z.imag * z.imag).log1p() / 2
    return _join(torch.where(z.abs() < 0.5, near_zero, shifted.abs().log()), shifted.angle())


def _sqrt(z: Tensor) -> Tensor:
    larger = (z.abs() / 2 + z.real.abs() / 2).sqrt()
    smaller = z.imag.abs() / (2 * larger).masked_fill(larger == 0, 1)
    right = z.real >= 0
    return _join(torch.where(right, larger, smaller), torch.where(right, smaller, larger).copysign(z.imag))


def _power(z: Tensor, w: Tensor) -> Tensor:
    power = (z.log() * w).exp()
    return power.masked_fill((z == 0) & (w.real > 0), 0).masked_fill(w == 0, 1)


def _sinh(z: Tensor) -> Tensor:
    return _join(z.real.sinh() * z.imag.cos(), z.real.cosh() * z.imag.sin())


def _cosh(z: Tensor) -> Tensor:
    return _join(z.real.cosh() * z.imag.cos(), z.real.sinh() * z.imag.sin())


def _tanh(z: Tensor) -> Tensor:
    """Uses the addition formula, whose terms stay finite."""
    real, imaginary = z.real.tanh(), z.imag.tan()
    secant, both = z.real.cosh().reciprocal(), real * imaginary
    divisor = 1 + both * both
    return _join((real + both * imaginary) / divisor, imaginary * secant * secant / divisor)


# The inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions".
def _roots_around(z: Tensor) -> tuple[Tensor, Tensor]:
    """The square roots of 1 - z and 1 + z, with the sign of a zero kept."""
    return _join(1 - z.real, -z.imag).sqrt(), _join(1 + z.real, z.imag).sqrt()


def _asin(z: Tensor) -> Tensor:
    below, above = _roots_around(z)
    return _join(z.real.atan2((below * above).real), (below.conj() * above).imag.asinh())


def _acos(z: Tensor) -> Tensor:
    below, above = _roots_around(z)
    return _join(2 * below.real.atan2(above.real), (above.conj() * below).imag.asinh())


def _acosh(z: Tensor) -> Tensor:
    angle = z.acos()
    return _join(angle.imag.abs(), angle.real.copysign(z.imag))


def _atanh(z: Tensor) -> Tensor:
    return _scaled(z.log1p() - (-z).log1p(), 0.5)


FUNCTIONS: dict[Any, Callable[..., Tensor]] = {
    aten.add: _add,
    aten.sub: lambda z, w, alpha=1: _add(z, -w, alpha),
    aten.rsub: lambda z, w, alpha=1: _add(w, -z, alpha),
    aten.mul: _multiply,
    aten.div: _divide,
    aten.neg: lambda z: _join(-z.real, -z.imag),
    aten.reciprocal: lambda z: _divide(z.new_ones(()), z),
    aten.addcmul: lambda z, left, right, value=1: _add(z, left * right, value),
    aten.addcdiv: lambda z, left, right, value=1: _add(z, left / right, value),
    aten.lerp: lambda start, end, weight: start + weight * (end - start),
    aten.abs: lambda z: z.real.hypot(z.imag),
    aten.angle: lambda z: z.imag.atan2(z.real),
    aten.sgn: _sign,
    aten.eq: lambda z, w: (z.real == w.real) & (z.imag == w.imag),
    aten.ne: lambda z, w: (z.real != w.real) | (z.imag != w.imag),
    aten.isnan: lambda z: z.real.isnan() | z.imag.isnan(),
    aten.logical_not: lambda z: z == 0,
    aten.logical_and: lambda z, w: (z != 0) & (w != 0),
    aten.logical_or: lambda z, w: (z != 0) | (w != 0),
    aten.logical_xor: lambda z, w: (z != 0) ^ (w != 0),
    aten.exp: _exp,
    aten.exp2: lambda z: _exp(_scaled(z, math.log(2))),
    aten.expm1: _expm1,
    aten.log: lambda z: _join(z.abs().log(), z.angle()),
    aten.log2: lambda z: _scaled(z.log(), 1 / math.log(2)),
    aten.log10: lambda z: _scaled(z.log(), 1 / math.log(10)),
    aten.log1p: _log1p,
    aten.sqrt: _sqrt,
    aten.rsqrt: lambda z: z.sqrt().reciprocal(),
    aten.pow: _power,
    aten.sigmoid: lambda z: (1 + (-z).exp()).reciprocal(),
    aten.sinh: _sinh,
    aten.cosh: _cosh,
    aten.tanh: _tanh,
    aten.sin: lambda z: _over_i(_sinh(_times_i(z))),
    aten.cos: lambda z: _cosh(_times_i(z)),
    aten.tan: lambda z: _over_i(_tanh(_times_i(z))),
    aten.asin: _asin,
    aten.acos: _acos,
    aten.atan: lambda z: _over_i(_atanh(_times_i(z))),
    aten.asinh: lambda z: _times_i(_asin(_over_i(z))),
    aten.acosh: _acosh,
    aten.atanh: _atanh,
    aten.sigmoid_backward: lambda gradient, result: gradient * ((1 - result) * result).conj(),
    aten.tanh_backward: lambda gradient, result: gradient * (1 - result * result).conj(),
}
