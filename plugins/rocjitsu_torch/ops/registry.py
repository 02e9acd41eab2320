"""The table of operations written in this package."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._ops import OpOverload

from rocjitsu_torch.errors import require

aten = torch.ops.aten

IMPLEMENTATIONS: dict[OpOverload, Callable[..., Any]] = {}
VALIDATED: set[OpOverload] = set()

_Function = TypeVar("_Function", bound=Callable[..., Any])


def implements(*ops: OpOverload, validate: bool = False) -> Callable[[_Function], _Function]:
    """A functional operation brings its in-place and out= variants with it.

    With `validate`, it leaves the checking of its arguments to validation.py. The others check their own.
    """
    if validate:
        VALIDATED.update(ops)

    def register(function: _Function) -> _Function:
        IMPLEMENTATIONS.update(dict.fromkeys(ops, function))
        return function

    return register


def wrap_dim(dim: int, tensor: torch.Tensor) -> int:
    rank = max(tensor.dim(), 1)
    require(-rank <= dim < rank)
    return dim % rank
