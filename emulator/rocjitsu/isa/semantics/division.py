"""The steps around the Newton-Raphson iteration by which compilers divide.

The manuals' pseudocode for these has errors. They are written so that the whole sequence rounds correctly.
"""

import math

from rocjitsu.ir.control import either, rarely
from rocjitsu.ir.values import F16, F32, F64, Float, FloatT, Mask, Value, where
from rocjitsu.ir.vectors import any_lane, pack_mask, unpack_mask
from rocjitsu.isa.semantics.alu import vector
from rocjitsu.isa.semantics.floating import FLOATS, fma, quiet, step_toward
from rocjitsu.isa.semantics.modifiers import HighHalf
from rocjitsu.isa.semantics.wave import Wave

_SCALE: dict[type[Float], float] = {F32: 2.0**64, F64: 2.0**128}
_HUGE_QUOTIENT_EXPONENT: dict[type[Float], int] = {F32: 96, F64: 768}
_TINY_NUMERATOR_EXPONENT: dict[type[Float], int] = {F32: 23, F64: 53}


@vector("v_div_scale_{t}", over=(F32, F64))
def prescale(a: FloatT, denominator: FloatT, numerator: FloatT, *, wave: Wave) -> tuple[FloatT, Mask]:
    """Scale `a`, which is one of the other two, clear of denormals. The mask says if the quotient changes."""
    kind, scale = type(a), _SCALE[type(a)]
    distance = numerator.exponent - denominator.exponent
    huge_quotient = distance >= _HUGE_QUOTIENT_EXPONENT[kind]
    tiny_denominator = denominator.exponent == 0
    huge_denominator = denominator.exponent >= 2 * a.bias - 1
    tiny_numerator = numerator.exponent <= _TINY_NUMERATOR_EXPONENT[kind]
    extreme = huge_quotient | tiny_denominator | huge_denominator | tiny_numerator | (distance <= 1 - a.bias)

    def scaled() -> list[Value]:
        tiny_quotient = abs(numerator / denominator) < a.smallest_normal()
        cases = [
            (numerator.is_zero() | denominator.is_zero(), a.of(math.nan), False),
            (huge_quotient, where(a == denominator, a * scale, a), True),
            (tiny_denominator, a * scale, False),
            (huge_denominator & tiny_quotient, where(a == denominator, a / scale, a), True),
            (huge_denominator, a / scale, False),
            (tiny_quotient, where(a == numerator, a * scale, a), True),
            (tiny_numerator, a * scale, False),
        ]
        result, changed = a, Mask(False)
        for applies, value, changes in reversed(cases):
            result, changed = where(applies, value, result), where(applies, Mask(changes), changed)
        return [result.spread(wave.lanes), pack_mask(changed.spread(wave.lanes))]

    def untouched() -> list[Value]:
        return [a.spread(wave.lanes), wave.mask_type(0)]

    result, changed = either(any_lane(extreme), scaled, untouched, likely=False)
    return result.view(kind), unpack_mask(changed.view(wave.mask_type))


@vector("v_div_fmas_{t}", over=(F32, F64))
def fma_then_unscale(a: FloatT, b: FloatT, quotient: FloatT, *, vcc: Mask) -> FloatT:
    scale = _SCALE[type(a)]
    result = fma(a, b, quotient)

    def unscaled() -> FloatT:
        # A denormal is rounded a second time. A tie that only the first rounding made must not count.
        error = fma(a, b, quotient - result)
        half_denormal = math.ldexp(a.smallest_normal() * scale, -a.mantissa_bits - 1)
        false_tie = (abs(result - result / scale * scale) == half_denormal) & ~error.is_zero()
        shrunk = where(false_tie, step_toward(result, error), result) / scale
        return where(abs(quotient) >= 1, result * scale, shrunk)

    return rarely(vcc, unscaled, result)


@vector("v_div_fixup_{t}", over=FLOATS, high_half=HighHalf.KEPT)
@vector("v_div_fixup_legacy_{t}", over=[F16])
def fix_up(quotient: FloatT, denominator: FloatT, numerator: FloatT) -> FloatT:
    sign = (denominator.raw ^ numerator.raw).view(type(quotient))
    underflows = numerator.exponent - denominator.exponent < -(quotient.bias + quotient.mantissa_bits)
    special = ~(denominator.is_finite() & numerator.is_finite()) | denominator.is_zero() | numerator.is_zero()

    def exceptional() -> FloatT:
        # Finite operands give no finite quotient only if it overflows.
        extreme = where(underflows, quotient.of(0), math.inf).with_sign_of(sign)
        return where(numerator.is_nan(), quiet(numerator), where(special, numerator / denominator, extreme))

    return rarely(special | underflows | ~quotient.is_finite(), exceptional, quotient.with_sign_of(sign))
