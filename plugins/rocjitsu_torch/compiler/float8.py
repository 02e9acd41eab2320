"""Conversions between float32 and the bytes of 8-bit floats, in integer arithmetic.

Triton's own saturate where PyTorch's overflow, and exist for only some formats on each target.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_FRACTION_BITS, _BIAS = 23, 127  # of float32
_SIGN = 0x80
_EXPONENT_ONLY = torch.float8_e8m0fnu


class _Format(NamedTuple):
    fraction_bits: int
    bias: int
    largest: int  # the byte of the largest finite number
    nan: int
    infinity: int | None = None


_FORMATS = {
    torch.float8_e4m3fn: _Format(3, 7, 0x7E, 0x7F),
    torch.float8_e4m3fnuz: _Format(3, 8, 0x7F, _SIGN),
    torch.float8_e5m2: _Format(2, 15, 0x7B, 0x7F, infinity=0x7C),
    torch.float8_e5m2fnuz: _Format(2, 16, 0x7F, _SIGN),
}


def encode(values: Tensor, dtype: torch.dtype, overflow: int) -> Tensor:
    """Rounds to nearest, ties to even. A magnitude that is too large gives the byte `overflow`."""
    values = values.float()
    bits = values.view(torch.int32)
    magnitude = bits & 0x7FFF_FFFF
    if dtype == _EXPONENT_ONLY:
        return _encode_exponent(magnitude)
    form = _FORMATS[dtype]
    dropped = _FRACTION_BITS - form.fraction_bits
    rebiased = magnitude - ((_BIAS - form.bias) << _FRACTION_BITS)
    normal = (rebiased + ((1 << (dropped - 1)) - 1) + ((magnitude >> dropped) & 1)) >> dropped
    subnormal = (values.abs() / _smallest(form)).round().int()
    code = torch.where(rebiased < (1 << _FRACTION_BITS), subnormal, normal)
    code = code.masked_fill(code > form.largest, overflow).masked_fill(values.isnan(), form.nan)
    sign = (bits >> 24) & _SIGN
    if form.nan == _SIGN:  # there is no negative zero
        sign = sign.masked_fill(code == 0, 0)
    return (code | sign).to(torch.uint8)


def decode(codes: Tensor, dtype: torch.dtype) -> Tensor:
    codes = codes.int()
    if dtype == _EXPONENT_ONLY:
        bits = (codes << _FRACTION_BITS).masked_fill(codes == 0, 1 << (_FRACTION_BITS - 1))
        return bits.view(torch.float32).masked_fill(codes == 0xFF, math.nan)
    form = _FORMATS[dtype]
    code = codes & (_SIGN - 1)
    normal = (code << (_FRACTION_BITS - form.fraction_bits)) + ((_BIAS - form.bias) << _FRACTION_BITS)
    is_subnormal = code < (1 << form.fraction_bits)
    values = torch.where(is_subnormal, code.float() * _smallest(form), normal.view(torch.float32))
    values = values.masked_fill((code > form.largest) | (codes == form.nan), math.nan)
    if form.infinity:
        values = values.masked_fill(code == form.infinity, math.inf)
    return (values.view(torch.int32) | ((codes & _SIGN) << 24)).view(torch.float32)


def _smallest(form: _Format) -> float:
    return math.ldexp(1, 1 - form.bias - form.fraction_bits)


def _encode_exponent(magnitude: Tensor) -> Tensor:
    """Ties go up, except from a subnormal number. The last byte stands for both infinity and NaN."""
    half = 1 << (_FRACTION_BITS - 1)
    exponent = (magnitude.clamp(max=0xFF << _FRACTION_BITS) + half) >> _FRACTION_BITS
    return exponent.masked_fill(magnitude == half, 0).to(torch.uint8)
