"""Operations on 16-bit and 8-bit numbers compute in 32 bits, and round once."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch import calls
from rocjitsu_torch.errors import refuse_unless

REDUCED_FLOATS = (torch.float16, torch.bfloat16)


def widened(tensor: Tensor) -> Tensor:
    if tensor.dtype in REDUCED_FLOATS:
        return tensor.float()
    return tensor.to(torch.complex64) if tensor.dtype == torch.complex32 else tensor


def accumulator(tensor: Tensor) -> Tensor:
    """Integers are widened too, since there are no atomic additions of fewer than 32 bits."""
    if tensor.itemsize >= 4:
        return tensor
    return tensor.float() if tensor.is_floating_point() else tensor.int()


def in_float32(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an operation whose tensors, real or complex, all have one precision."""

    @functools.wraps(function)
    def compute(*arguments: Any, **keywords: Any) -> Any:
        first, *others = (tensor.dtype.to_real() for tensor in calls.tensors_in(*arguments))
        for other in others:
            refuse_unless(other == first, f"expected scalar type {first} but found {other}")
        if first not in REDUCED_FLOATS:
            return function(*arguments, **keywords)
        results = function(*calls.map_tensors(widened, arguments), **keywords)
        return calls.map_tensors(lambda each: each.chalf() if each.is_complex() else each.to(first), results)

    return compute
