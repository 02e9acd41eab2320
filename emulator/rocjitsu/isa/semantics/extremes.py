"""Floating-point minima, maxima and medians.

See the pseudocode in chapter 12 of the CDNA4 manual and chapter 15 of the CDNA5 manual.
"""

from functools import partial

from rocjitsu.ir.control import rarely
from rocjitsu.ir.values import F16, F32, SIGNED, FloatT, where
from rocjitsu.isa.semantics.alu import packed, vector
from rocjitsu.isa.semantics.floating import FLOATS
from rocjitsu.isa.semantics.mode import IEEE
from rocjitsu.isa.semantics.modifiers import Denormals, HighHalf
from rocjitsu.isa.semantics.nans import is_signaling, quiet
from rocjitsu.isa.semantics.wave import Wave

# These instructions choose one of their sources, and do not flush it again as a result.
_vector = partial(vector, denormals=Denormals.RESULT_KEPT)
_packed = partial(packed, denormals=Denormals.RESULT_KEPT)


def _ignoring_nans(ordered: FloatT, a: FloatT, b: FloatT, wave: Wave) -> FloatT:
    """The ordered result, except that a NaN loses to a number. In IEEE mode a signaling one wins."""

    def with_nans() -> FloatT:
        number = where(a.is_nan(), b, a)
        if not wave.target.has_ieee_mode:  # Such a target never gives a signaling NaN.
            return where(number.is_nan(), quiet(a), number)
        if not (wave.mode & IEEE):
            return number
        return where(is_signaling(a), quiet(a), where(is_signaling(b), quiet(b), number))

    return rarely(a.unordered(b), with_nans, ordered)


def _by_order(a: FloatT, b: FloatT, *, lower: bool) -> FloatT:
    # As integers, floats keep their order with -0 below +0, unless both are negative and it is reversed.
    x, y = a.view(SIGNED[a.bits]), b.view(SIGNED[b.bits])
    usual, reverse = (x.min(y), x.max(y)) if lower else (x.max(y), x.min(y))
    return where(x.max(y) < 0, reverse, usual).view(type(a))


@_vector("v_min_{t}", over=FLOATS)
@_packed("v_pk_min_{t}", over=[F16])
def minimum(a: FloatT, b: FloatT, *, wave: Wave) -> FloatT:
    return _ignoring_nans(_by_order(a, b, lower=True), a, b, wave)


@_vector("v_max_{t}", over=FLOATS)
@_packed("v_pk_max_{t}", over=[F16])
def maximum(a: FloatT, b: FloatT, *, wave: Wave) -> FloatT:
    return _ignoring_nans(_by_order(a, b, lower=False), a, b, wave)


@_vector("v_min3_{t}", over=(F16, F32), high_half=HighHalf.KEPT)
@_packed("v_pk_min3_{t}", over=[F16])
def minimum_of_three(a: FloatT, b: FloatT, c: FloatT, *, wave: Wave) -> FloatT:
    return minimum(minimum(a, b, wave=wave), c, wave=wave)


@_vector("v_max3_{t}", over=(F16, F32), high_half=HighHalf.KEPT)
@_packed("v_pk_max3_{t}", over=[F16])
def maximum_of_three(a: FloatT, b: FloatT, c: FloatT, *, wave: Wave) -> FloatT:
    return maximum(maximum(a, b, wave=wave), c, wave=wave)


@_vector("v_med3_{t}", over=(F16, F32), high_half=HighHalf.KEPT)
def median(a: FloatT, b: FloatT, c: FloatT, *, wave: Wave) -> FloatT:
    low, high = _by_order(a, b, lower=True), _by_order(a, b, lower=False)
    middle = _by_order(low, _by_order(high, c, lower=True), lower=False)
    return rarely(a.unordered(b) | c.is_nan(), lambda: minimum_of_three(a, b, c, wave=wave), middle)


@_vector("v_minmax_{t}", over=(F16, F32))
def minimum_then_maximum(a: FloatT, b: FloatT, c: FloatT, *, wave: Wave) -> FloatT:
    return maximum(minimum(a, b, wave=wave), c, wave=wave)


@_vector("v_maxmin_{t}", over=(F16, F32))
def maximum_then_minimum(a: FloatT, b: FloatT, c: FloatT, *, wave: Wave) -> FloatT:
    return minimum(maximum(a, b, wave=wave), c, wave=wave)


def _propagating_nans(ordered: FloatT, a: FloatT, b: FloatT) -> FloatT:
    """The ordered result, except that any NaN wins, and a signaling one first."""
    return rarely(
        a.unordered(b), lambda: quiet(where(is_signaling(a) | (a.is_nan() & ~is_signaling(b)), a, b)), ordered
    )


@_vector("v_minimum_{t}", over=FLOATS)
@_packed("v_pk_minimum_{t}", over=[F16])
def strict_minimum(a: FloatT, b: FloatT) -> FloatT:
    return _propagating_nans(_by_order(a, b, lower=True), a, b)


@_vector("v_maximum_{t}", over=FLOATS)
@_packed("v_pk_maximum_{t}", over=[F16])
def strict_maximum(a: FloatT, b: FloatT) -> FloatT:
    return _propagating_nans(_by_order(a, b, lower=False), a, b)


@_vector("v_minimum3_{t}", over=(F16, F32))
@_packed("v_pk_minimum3_{t}", over=[F16])
def strict_minimum_of_three(a: FloatT, b: FloatT, c: FloatT) -> FloatT:
    return strict_minimum(strict_minimum(a, b), c)


@_vector("v_maximum3_{t}", over=(F16, F32))
@_packed("v_pk_maximum3_{t}", over=[F16])
def strict_maximum_of_three(a: FloatT, b: FloatT, c: FloatT) -> FloatT:
    return strict_maximum(strict_maximum(a, b), c)


@_vector("v_minimummaximum_{t}", over=(F16, F32))
def strict_minimum_then_maximum(a: FloatT, b: FloatT, c: FloatT) -> FloatT:
    return strict_maximum(strict_minimum(a, b), c)


@_vector("v_maximumminimum_{t}", over=(F16, F32))
def strict_maximum_then_minimum(a: FloatT, b: FloatT, c: FloatT) -> FloatT:
    return strict_minimum(strict_maximum(a, b), c)
