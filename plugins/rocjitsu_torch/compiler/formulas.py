"""Functions for Inductor to compile where ATen's own would fix a number that varies, or skip a check.

The numbers arrive as tensors of no dimensions.
"""

import torch
from torch import Tensor

from rocjitsu_torch.compiler import float8

_REDUCED_FLOATS = (torch.float16, torch.bfloat16)


def add_scaled(first: Tensor, second: Tensor, alpha: Tensor) -> Tensor:
    return _add_product(first, second, alpha)


def add_scaled_product(first: Tensor, left: Tensor, right: Tensor, scale: Tensor) -> Tensor:
    return _add_product(first, left * right, scale)


def add_scaled_quotient(first: Tensor, left: Tensor, right: Tensor, scale: Tensor) -> Tensor:
    return _add_product(first, left / right, scale)


def _add_product(first: Tensor, second: Tensor, scale: Tensor) -> Tensor:
    dtype = torch.result_type(first, second)
    wide = torch.float32 if dtype in _REDUCED_FLOATS else dtype
    return (first.to(wide) + second.to(wide) * scale.to(wide)).to(dtype)


def floor_quotient(dividend: Tensor, divisor: Tensor) -> Tensor:
    """Python's `//` of floats. The floor of a rounded quotient would be too large for 1 // 0.1."""
    dtype = torch.result_type(dividend, divisor)
    a, b = (each.to(torch.float32 if dtype in _REDUCED_FLOATS else dtype) for each in (dividend, divisor))
    rest = torch.fmod(a, b)
    whole = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0))).to(a.dtype)
    nearest = whole.floor() + (whole - whole.floor() > 0.5).to(a.dtype)
    return torch.where(b == 0, a / b, torch.where(whole == 0, whole.copysign(a / b), nearest)).to(dtype)


def shift_left(value: Tensor, distance: Tensor) -> Tensor:
    value, distance, is_too_far = _shift_operands(value, distance)
    return (value << distance).masked_fill(is_too_far, 0)


def shift_right(value: Tensor, distance: Tensor) -> Tensor:
    value, distance, is_too_far = _shift_operands(value, distance)
    return torch.where(is_too_far, -(value < 0).to(value.dtype), value >> distance)


def _shift_operands(value: Tensor, distance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """PyTorch shifts every bit out for a distance that is negative or too long, where LLVM gives anything."""
    dtype = torch.result_type(value, distance)
    value, distance = value.to(dtype), distance.to(dtype)
    is_too_far = (distance < 0) | (distance >= 8 * dtype.itemsize)
    return value, distance.masked_fill(is_too_far, 0), is_too_far


def euclid_step(dividend: Tensor, divisor: Tensor) -> tuple[Tensor, Tensor]:
    """The next pair with the same greatest common divisor. Once the divisor is zero, the pair stays."""
    is_done = divisor == 0
    return torch.where(is_done, dividend, divisor), dividend.fmod(divisor.masked_fill(is_done, 1))


def power_step(product: Tensor, base: Tensor, exponent: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Takes the exponent's lowest bit into the product."""
    return torch.where(exponent & 1 != 0, product * base, product), base * base, exponent >> 1


def assign(target: Tensor, source: Tensor) -> tuple[()]:
    target.copy_(source)
    return ()


def to_float8(target: Tensor, source: Tensor, dtype: torch.dtype, overflow: int) -> tuple[()]:
    return assign(target, float8.encode(source, dtype, overflow))


def from_float8(target: Tensor, source: Tensor, dtype: torch.dtype) -> tuple[()]:
    return assign(target, float8.decode(source, dtype))


def all_within(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return ((values >= low) & (values <= high)).all()


def assert_true(condition: Tensor, message: str) -> tuple[()]:
    torch._assert_async(condition, message)
    return ()


def count_up(target: Tensor, start: Tensor, step: Tensor) -> tuple[()]:
    return assign(target, start + step * torch.arange(target.shape[0], device=target.device).to(step.dtype))


def triangle(matrices: Tensor, diagonal: Tensor, upper: bool) -> Tensor:
    rows, columns = (torch.arange(size, device=matrices.device) for size in matrices.shape[-2:])
    distance = columns - rows[:, None]
    return matrices.masked_fill(distance < diagonal if upper else distance > diagonal, 0).contiguous()


def index_select(source: Tensor, dim: int, index: Tensor) -> Tensor:
    return source.index_select(dim, never_negative(index))


def never_negative(index: Tensor) -> Tensor:
    """Inductor would count a negative index from the end, where PyTorch takes it for an error."""
    return index.masked_fill(index < 0, torch.iinfo(torch.int32).max)


def index_put_(target: Tensor, positions: list[Tensor | None], values: Tensor, accumulate: bool) -> tuple[()]:
    values = values.expand(torch.ops.aten.index(target, positions).shape)
    torch.ops.aten.index_put_(target, positions, values, accumulate)
    return ()
