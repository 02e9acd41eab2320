"""Stores the result of an in-place operation that was computed out of place.

An indexed write must leave the other elements alone, since another stream or process may be writing them.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from rocjitsu_torch.ops.indexing import coordinates
from rocjitsu_torch.ops.registry import aten

_Positions = list[Tensor | None]


def _slices(target: Tensor, named: Mapping[str, Any]) -> _Positions:
    return [*[None] * (named["dim"] % target.dim()), named["index"].flatten()]


def _scattered(target: Tensor, named: Mapping[str, Any]) -> _Positions:
    index = torch.atleast_1d(named["index"])
    positions: _Positions = [
        torch.arange(size, device=index.device).view(-1, *[1] * (index.dim() - 1 - dim))
        for dim, size in enumerate(index.shape)
    ]
    positions[named["dim"]] = index
    return positions


def _flat(target: Tensor, named: Mapping[str, Any]) -> _Positions:
    return list(coordinates(named["index"].flatten(), target.shape).unbind(1))


_WRITTEN_POSITIONS: dict[Any, Callable[[Tensor, Mapping[str, Any]], _Positions]] = {
    **dict.fromkeys((aten.index_add_, aten.index_copy_, aten.index_fill_, aten.index_reduce_), _slices),
    **dict.fromkeys((aten.scatter_, aten.scatter_add_, aten.scatter_reduce_), _scattered),
    aten.put_: _flat,
}


def store(op: OpOverload, named: Mapping[str, Any], target: Tensor, result: Tensor) -> None:
    """`named` has the arguments of `op` by their names."""
    positions_of = _WRITTEN_POSITIONS.get(op.overloadpacket)
    if positions_of is None or target.numel() <= 1:
        target.copy_(result)
    elif named["index"].numel():
        positions = positions_of(target, named)
        aten._index_put_impl_(target, positions, aten.index(result, positions))
