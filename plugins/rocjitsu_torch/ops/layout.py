"""Brings the operands of an elementwise operation to as few dimensions as their strides allow.

Most calls end up with one dimension, and so share their compiled code whatever their shapes.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rocjitsu_torch.errors import require


class CommonLayout:
    def __init__(self, operands: Sequence[Tensor]) -> None:
        rank = max(operand.dim() for operand in operands)
        shapes = [(1,) * (rank - operand.dim()) + operand.shape for operand in operands]
        self._shape = [_broadcast(sizes) for sizes in zip(*shapes, strict=True)]
        self._strides = [self._strides_of(operand) for operand in operands]
        # The result is laid out like the operands, with the first having the last word.
        self._order = sorted(range(rank), key=functools.cmp_to_key(self._compare_dims))
        self._groups: list[list[int]] = []
        for dim in self._order:
            if self._shape[dim] == 1:
                continue
            if self._groups and self._continues(self._groups[-1][-1], dim):
                self._groups[-1].append(dim)
            else:
                self._groups.append([dim])

    def collapse(self, operand: Tensor) -> Tensor:
        """A view of the operand. One without dimensions stays so, since that decides the result's type."""
        if operand.dim() == 0 and self._shape:
            return operand
        if 0 in self._shape or not self._groups:
            return operand.as_strided([math.prod(self._shape)], [1])
        strides = self._strides_of(operand)
        sizes = [math.prod(self._shape[dim] for dim in group) for group in self._groups]
        return operand.as_strided(sizes, [strides[group[-1]] for group in self._groups])

    def restore(self, result: Tensor) -> Tensor:
        """The result of the collapsed operands, as that of the operands themselves."""
        return result.contiguous().as_strided(self._shape, self._result_strides())

    def fits(self, target: Tensor) -> bool:
        """Whether it has the shape of the result, and its elements where the result would have them."""
        if list(target.shape) != self._shape or not target.numel():
            return False
        dims = zip(self._shape, target.stride(), self._result_strides(), strict=True)
        return all(size == 1 or own == wanted for size, own, wanted in dims)

    def _result_strides(self) -> list[int]:
        strides = [0] * len(self._shape)
        span = 1
        for dim in reversed(self._order):
            strides[dim] = span
            span *= max(self._shape[dim], 1)
        return strides

    def _strides_of(self, operand: Tensor) -> list[int]:
        missing = len(self._shape) - operand.dim()
        own = zip(operand.shape, operand.stride(), self._shape[missing:], strict=True)
        return [0] * missing + [stride if size == full else 0 for size, stride, full in own]

    def _compare_dims(self, one: int, other: int) -> int:
        for strides in self._strides:
            order = strides[other] - strides[one] or self._shape[other] - self._shape[one]
            if order and strides[one] and strides[other]:
                return order
        return one - other

    def _continues(self, outer: int, inner: int) -> bool:
        return all(strides[outer] == strides[inner] * self._shape[inner] for strides in self._strides)


def _broadcast(sizes: Sequence[int]) -> int:
    others = set(sizes) - {1}
    require(len(others) <= 1)
    return others.pop() if others else 1


def is_dense(tensor: Tensor) -> bool:
    """Whether its elements fill one range of memory, in any order."""
    return tensor.is_contiguous() or bool(torch.ops.aten.is_non_overlapping_and_dense(tensor))


def refuse_repeated_elements(target: Tensor) -> None:
    dims = zip(target.shape, target.stride(), strict=True)
    if target.numel() and any(size > 1 and stride == 0 for size, stride in dims):
        raise RuntimeError(
            "unsupported operation: more than one element of the written-to tensor refers to a single"
            " memory location. Please clone() the tensor before performing the operation."
        )
