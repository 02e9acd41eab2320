"""Arithmetic on indices."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def divide(number: tensor, divisor: tensor) -> tuple[tensor, tensor]:
    """The quotient and the remainder. Neither operand is negative, which spares the handling of signs."""
    unsigned: constexpr = tl.uint32 if number.dtype == tl.int32 and divisor.dtype == tl.int32 else tl.uint64
    quotient = (number.to(unsigned) // divisor.to(unsigned)).to(number.dtype)
    return quotient, number - quotient * divisor
