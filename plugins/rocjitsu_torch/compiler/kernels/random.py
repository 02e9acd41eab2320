"""Random numbers."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def philox(
    out: tensor, count: tensor, seed: tensor, offset: tensor, NORMAL: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """Random 63-bit integers, or floats that are uniform in [0, 1) or normal, as the type of `out` says."""
    element = tl.program_id(0).to(count.dtype) * BLOCK + tl.arange(0, BLOCK)
    if seed.dtype.is_ptr():  # in a graph, to the seed and the offset that this replay starts from
        offset += tl.load(seed + 1).to(tl.uint64)
        key = tl.load(seed).to(tl.uint64)
    else:
        key = seed
    words = tl.randint4x(key, offset + element.to(tl.uint64))
    dtype: constexpr = out.dtype.element_ty
    if dtype.is_int():
        value = _join(words[0], words[1]) >> 1
    elif NORMAL:
        radius = tl.sqrt(-2 * tl.log(1 - _fraction(words[0], words[1], dtype)))
        value = radius * tl.cos(tl.full((), 6.283185307179586, dtype) * _fraction(words[2], words[3], dtype))
    else:
        value = _fraction(words[0], words[1], dtype)
    tl.store(out + element, value, element < count)


@triton.jit
def _join(high: tensor, low: tensor) -> tensor:
    return (high.to(tl.uint32).to(tl.uint64) << 32) | low.to(tl.uint32).to(tl.uint64)


@triton.jit
def _fraction(high: tensor, low: tensor, dtype: constexpr) -> tensor:
    digits: constexpr = dtype.fp_mantissa_width + 1
    return (_join(high, low) >> (64 - digits)).to(dtype) * (1.0 / (1 << digits))
