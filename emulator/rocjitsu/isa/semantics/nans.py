"""Which NaN an instruction gives: its first NaN source, made quiet, or else the default one.

The manuals state this rule for addition, and their examples of other instructions follow it. The operations
of `ir.host_floats` keep it by themselves. Any other arithmetic leaves the choice to LLVM, so a definition
passes the result of that through `propagate`.

See the pseudocode in chapter 12 of the CDNA4 manual and chapter 15 of the CDNA5 manual.
"""

from rocjitsu.ir.control import rarely
from rocjitsu.ir.values import UNSIGNED, Float, FloatT, Mask, where


def default_nan(kind: type[FloatT]) -> FloatT:
    """The result of an invalid operation. It is negative and quiet, and has no payload."""
    return UNSIGNED[kind.bits](-1 << (kind.mantissa_bits - 1)).view(kind)


def quiet(a: FloatT) -> FloatT:
    return (a.raw | (1 << (a.mantissa_bits - 1))).view(type(a))


def is_signaling(a: Float) -> Mask:
    return a.is_nan() & ~a.raw.bit(a.mantissa_bits - 1)


def first_nan(*sources: FloatT) -> FloatT:
    chosen = default_nan(type(sources[0]))
    for source in reversed(sources):
        chosen = where(source.is_nan(), quiet(source), chosen)
    return chosen


def propagate(result: FloatT, *sources: FloatT) -> FloatT:
    """The result, with the NaN that the rule gives in place of any other."""
    return rarely(result.is_nan(), lambda: first_nan(*sources), result)
