"""Derivatives of the log-gamma function, for which Triton's library has nothing. Computed in 64 bits."""

import math

import torch
from torch import Tensor

_SUMMED_TERMS = 10  # after which the asymptotic series are good to a double's precision
_BERNOULLI_NUMBERS = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # B2, B4, ...


def digamma(x: Tensor) -> Tensor:
    x = x.double()
    positive = torch.where(x < 0, 1 - x, x)
    steps = torch.arange(_SUMMED_TERMS, device=x.device)
    rest = positive + _SUMMED_TERMS
    result = rest.log() - 0.5 / rest - (positive[..., None] + steps).reciprocal().sum(-1)
    for half, bernoulli in enumerate(_BERNOULLI_NUMBERS, 1):
        result = result - bernoulli / (2 * half) / rest ** (2 * half)
    reflected = (result - math.pi / torch.tan(math.pi * x.frac())).masked_fill(x == x.floor(), math.nan)
    return torch.where(x == 0, -x.reciprocal(), torch.where(x < 0, reflected, result))


def polygamma(order: int, x: Tensor) -> Tensor:
    """Up to a factor, the sum over k of (x + k) ** -(order + 1)."""
    if order == 0:
        return digamma(x)
    x, power = x.double(), order + 1
    # Left of zero, the sum over all integers is a derivative of the cotangent, and the rest is mirrored.
    cotangent = torch.tan(math.pi * x.frac()).reciprocal()
    whole = math.pi**power / math.factorial(order) * _evaluate(_cotangent_derivative(order), cotangent)
    tail = _power_sum(power, torch.where(x < 0, 1 - x, x))
    total = torch.where(x < 0, (whole - (-1) ** power * tail).masked_fill(x == x.floor(), math.inf), tail)
    return total * float((-1) ** power * math.factorial(order))


def _power_sum(power: int, start: Tensor) -> Tensor:
    """The sum over k of (start + k) ** -power, by the Euler-Maclaurin formula."""
    steps = torch.arange(_SUMMED_TERMS, device=start.device)
    rest = start + _SUMMED_TERMS
    series = [
        bernoulli * math.comb(power + 2 * half - 2, 2 * half - 1) / (2 * half)
        for half, bernoulli in enumerate(_BERNOULLI_NUMBERS, 1)
    ]
    tail = _evaluate([1 / (power - 1), *series], rest**-2) + 0.5 / rest
    return ((start[..., None] + steps) ** -power).sum(-1) + tail * rest ** (1 - power)


def _cotangent_derivative(order: int) -> list[float]:
    """The coefficients of (-d/dx) ** order of cot x, as a polynomial in cot x."""
    coefficients = [0.0, 1.0]
    for _ in range(order):
        derivative = [degree * coefficient for degree, coefficient in enumerate(coefficients)][1:]
        coefficients = [
            low + high for low, high in zip([*derivative, 0, 0], [0, 0, *derivative], strict=True)
        ]
    return coefficients


def _evaluate(coefficients: list[float], x: Tensor) -> Tensor:
    result = torch.zeros_like(x)
    for coefficient in reversed(coefficients):
        result = result * x + coefficient
    return result
