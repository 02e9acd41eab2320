"""Operations on 16-bit and 8-bit numbers compute in 32 bits, and round once."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from rocjitsu_torch import calls
from rocjitsu_torch.errors import raise_unless

REDUCED_FLOATS = (torch.float16, torch.bfloat16)

_Function = TypeVar("_Function", bound=Callable[..., Any])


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
    """Widens the tensors of a 16-bit operation, real or complex. They must all have one precision."""

    @functools.wraps(function)
    def compute(*arguments: Any, **keywords: Any) -> Any:
        first, *others = (tensor.dtype.to_real() for tensor in calls.tensors_in(*arguments))
        for other in others:
            raise_unless(other == first, f"expected scalar type {first} but found {other}")
        if first not in REDUCED_FLOATS:
            return function(*arguments, **keywords)
        results = function(*calls.map_tensors(widened, arguments), **keywords)
        return calls.map_tensors(lambda each: each.chalf() if each.is_complex() else each.to(first), results)

    return compute


def in_float64(function: _Function) -> _Function:
    """Runs float32 linear algebra in float64. The unblocked algorithms round more often than LAPACK's."""

    def converter(source: torch.dtype, target: torch.dtype) -> Callable[[Tensor], Tensor]:
        return lambda tensor: tensor.to(target) if tensor.dtype == source else tensor

    @functools.wraps(function)
    def compute(*arguments: Any, **keywords: Any) -> Any:
        if {each.dtype for each in calls.tensors_in(*arguments)} - {torch.int32} != {torch.float32}:
            return function(*arguments, **keywords)
        results = function(*calls.map_tensors(converter(torch.float32, torch.float64), arguments), **keywords)
        return calls.map_tensors(converter(torch.float64, torch.float32), results)

    return cast(_Function, compute)
