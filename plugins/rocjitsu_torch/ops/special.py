"""Special functions that Triton's library lacks, from their definitions and in float64."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload

from rocjitsu_torch.errors import require
from rocjitsu_torch.ops.pointwise import common_dtype
from rocjitsu_torch.ops.registry import aten, implements

_HIGHEST_DEGREE = 128
_MOST_TERMS = 2000
_QUADRATURE_POINTS = 128
_EULER_GAMMA = 0.5772156649015329
_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...

_Function = Callable[..., Tensor]


def _defines(op: OpOverload) -> Callable[[_Function], _Function]:
    """The function gets its operands broadcast, as vectors of float64 that are not empty."""

    def register(function: _Function) -> _Function:
        @implements(op, validate=True)
        def evaluate(*operands: Any) -> Tensor:
            dtype = common_dtype(operands) if len(operands) > 1 else operands[0].dtype
            wide = aten.broadcast_tensors([_as_float64(each) for each in operands])
            result = function(*(each.flatten() for each in wide)) if wide[0].numel() else wide[0].clone()
            return result.view(wide[0].shape).to(
                dtype if dtype.is_floating_point else torch.get_default_dtype()
            )

        return function

    return register


def _as_float64(value: Tensor | float) -> Tensor:
    if isinstance(value, Tensor) and value.is_cuda:
        return value.double()
    return torch.full((), float(value), dtype=torch.float64, device="cuda")


def _counting(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=like.dtype, device=like.device)


def _largest(values: Tensor) -> float:
    """The largest finite value, or zero if that is larger."""
    return max(float(values.nan_to_num(0, 0, 0).max()), 0)


class _Family(NamedTuple):
    """Orthogonal polynomials. That of degree zero is 1."""

    first: _Function  # of degree one
    following: _Function  # of degree k + 1, from x, k, and those of degrees k and k - 1


def _chebyshev(x: Tensor, k: int, current: Tensor, previous: Tensor) -> Tensor:
    return 2 * x * current - previous


_CHEBYSHEV = {
    "chebyshev_polynomial_t": _Family(lambda x: x, _chebyshev),
    "chebyshev_polynomial_u": _Family(lambda x: 2 * x, _chebyshev),
    "chebyshev_polynomial_v": _Family(lambda x: 2 * x - 1, _chebyshev),
    "chebyshev_polynomial_w": _Family(lambda x: 2 * x + 1, _chebyshev),
}
_FAMILIES = _CHEBYSHEV | {
    "hermite_polynomial_h": _Family(lambda x: 2 * x, lambda x, k, p, q: 2 * (x * p - k * q)),
    "hermite_polynomial_he": _Family(lambda x: x, lambda x, k, p, q: x * p - k * q),
    "laguerre_polynomial_l": _Family(
        lambda x: 1 - x, lambda x, k, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1)
    ),
    "legendre_polynomial_p": _Family(lambda x: x, lambda x, k, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)),
}


def _polynomial(family: _Family, x: Tensor, degree: Tensor) -> Tensor:
    degree = degree.trunc()
    highest = int(_largest(degree))
    require(highest <= _HIGHEST_DEGREE, f"its degree is above {_HIGHEST_DEGREE}")
    previous, current = torch.ones_like(x), family.first(x)
    result = (degree == 0).double()
    for k in range(1, highest + 1):
        result = torch.where(degree == k, current, result)
        previous, current = current, family.following(x, k, current, previous)
    return result


def _shifted_polynomial(family: _Family, x: Tensor, degree: Tensor) -> Tensor:
    return _polynomial(family, 2 * x - 1, degree)


for _name, _family in _FAMILIES.items():
    _defines(getattr(aten, f"special_{_name}").default)(functools.partial(_polynomial, _family))
for _name, _family in _CHEBYSHEV.items():
    _defines(getattr(aten, f"special_shifted_{_name}").default)(
        functools.partial(_shifted_polynomial, _family)
    )


def _scaled_bessel_k(order: int, x: Tensor) -> Tensor:
    """The integral of exp(x - x cosh t) cosh(order t), for which the trapezoidal rule converges fast."""
    step = 2 * (20 / x).sqrt().asinh() / _QUADRATURE_POINTS  # to where the exponent is -40
    points = step[:, None] * _counting(_QUADRATURE_POINTS, x)
    halves = (points / 2).sinh()
    integrand = (halves * halves * (-2 * x[:, None])).exp() * (order * points).cosh()
    near_zero = x.reciprocal() if order else -(x / 2).log() - _EULER_GAMMA
    result = torch.where(x < 1e-9, near_zero * x.exp(), (integrand.sum(1) - 0.5) * step)
    return result.masked_fill(x < 0, math.nan).masked_fill(x == math.inf, 0)


_defines(aten.special_scaled_modified_bessel_k0.default)(lambda x: _scaled_bessel_k(0, x))
_defines(aten.special_scaled_modified_bessel_k1.default)(lambda x: _scaled_bessel_k(1, x))
_defines(aten.special_modified_bessel_k0.default)(lambda x: _scaled_bessel_k(0, x) * (-x).exp())
_defines(aten.special_modified_bessel_k1.default)(lambda x: _scaled_bessel_k(1, x) * (-x).exp())


def _scaled_bessel_i(order: int, x: Tensor) -> Tensor:
    """exp(-x) I(x) for x >= 0, by the power series, or for large x by the asymptotic series."""
    k = _counting(64, x) + 1
    power_series = ((x * x / 4)[:, None] / (k * (k + order))).cumprod(1).sum(1) + 1
    k = _counting(24, x) + 1
    asymptotic = (((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k) / x[:, None]).cumprod(1).sum(1) + 1
    small = power_series * (-x).exp() * (x / 2 if order else 1)
    return torch.where(x < 25, small, asymptotic / (2 * math.pi * x).sqrt())


_defines(aten.special_i0e.default)(lambda x: _scaled_bessel_i(0, x.abs()))
_defines(aten.special_i1e.default)(lambda x: _scaled_bessel_i(1, x.abs()).copysign(x))


@_defines(aten.special_spherical_bessel_j0.default)
def _spherical_bessel_j0(x: Tensor) -> Tensor:
    return (x.sin() / x).masked_fill(x == 0, 1).masked_fill(x.isinf(), 0)


@_defines(aten.special_ndtri.default)
def _normal_quantile(p: Tensor) -> Tensor:
    """In the tails 2p - 1 loses digits, so there Newton's method solves for the logarithm of the tail."""
    tail = torch.minimum(p, 1 - p)
    x = (-2 * tail.log()).sqrt()
    for _ in range(6):
        scaled = torch.special.erfcx(x / math.sqrt(2))
        x = x + ((scaled / 2).log() - x * x / 2 - tail.log()) * scaled * math.sqrt(math.pi / 2)
    far = x.masked_fill(tail == 0, math.inf).copysign(p - 0.5)
    return torch.where(tail < 0.05, far, (2 * p - 1).erfinv() * math.sqrt(2))


@_defines(aten.special_zeta.default)
def _hurwitz_zeta(power: Tensor, start: Tensor) -> Tensor:
    """Sums terms until they are well right of zero, and the rest by the Euler-Maclaurin formula."""
    terms = int(_largest(-start)) + 16
    require(terms <= _MOST_TERMS, "its second argument is far below zero")
    rest = start + terms
    tail, factor = rest / (power - 1) + 0.5, power / (2 * rest)
    for half, bernoulli in enumerate(_BERNOULLI_NUMBERS, 1):
        tail = tail + bernoulli * factor
        factor = factor * (power + 2 * half - 1) * (power + 2 * half) / (rest * rest)
        factor = factor / ((2 * half + 1) * (2 * half + 2))
    total = ((start[:, None] + _counting(terms, start)) ** -power[:, None]).sum(1) + tail * rest**-power
    total = total.masked_fill((start <= 0) & (start == start.floor()), math.inf)
    return total.masked_fill(power < 1, math.nan).masked_fill(power == 1, math.inf)


def _incomplete_gammas(a: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The regularised lower and upper functions, from a series or else a continued fraction."""
    terms = 100 + int(10 * math.sqrt(_largest(a)))
    require(terms <= _MOST_TERMS, "its first argument is too large")
    factor = (a * x.log() - x - a.lgamma()).exp()
    series = (x[:, None] / (a[:, None] + (_counting(terms, x) + 1))).cumprod(1).sum(1) + 1
    gap, fraction = x - a, torch.zeros_like(x)
    for k in range(terms, 0, -1):
        fraction = k * (a - k) / (gap + (2 * k + 1) + fraction)
    use_series = ((gap < 1) | (x == 0)) & (a != 0)
    part = torch.where(use_series, factor * series / a, factor / (gap + 1 + fraction))
    part = part.masked_fill((a.isinf() ^ x.isinf()) | (use_series & (x == 0)), 0)
    part = part.masked_fill((a < 0) | (x < 0), math.nan)
    return torch.where(use_series, part, 1 - part), torch.where(use_series, 1 - part, part)


_defines(aten.igamma.default)(lambda a, x: _incomplete_gammas(a, x)[0])
_defines(aten.igammac.default)(lambda a, x: _incomplete_gammas(a, x)[1])
