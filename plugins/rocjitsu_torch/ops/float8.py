"""8-bit floats. Kernels see only their bytes, so every format works on every target."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from rocjitsu_torch import calls, programs
from rocjitsu_torch.errors import require
from rocjitsu_torch.ops.layout import CommonLayout
from rocjitsu_torch.ops.registry import aten

TYPES = {
    torch.float8_e4m3fn, torch.float8_e4m3fnuz, torch.float8_e5m2, torch.float8_e5m2fnuz,
    torch.float8_e8m0fnu,
}  # fmt: skip

_MOVING = {
    aten.index.Tensor, aten.index_select.default, aten.index_copy.default, aten._index_put_impl_.default,
    aten.gather.default, aten.scatter.src, aten.take.default, aten.masked_select.default, aten.where.self,
    aten.flip.default, aten.roll.default, aten.tril.default, aten.triu.default,
}  # fmt: skip


def convert(target: Tensor, source: Tensor) -> None:
    """A copy between two types, of which one or both are 8-bit floats."""
    if target.dtype in TYPES and source.dtype in TYPES:
        source = source.float()
    layout = CommonLayout([target, source])
    target, source = layout.collapse(target), layout.collapse(source)
    if source.dtype in TYPES:
        programs.run("from_float8", target, source.view(torch.uint8), source.dtype)
    else:
        programs.run("to_float8", target.view(torch.uint8), source, target.dtype, _overflow(target.dtype))


@functools.cache
def _overflow(dtype: torch.dtype) -> int:
    """The byte for a number that is too large. Whether e4m3fn saturates depends on PyTorch's release."""
    return int(torch.full((), torch.finfo(torch.float32).max, device="cpu").to(dtype).view(torch.uint8))


def is_among(arguments: Sequence[Any]) -> bool:
    return any(tensor.dtype in TYPES for tensor in calls.tensors_in(*arguments))


def only_moves(op: OpOverload, arguments: Sequence[Any]) -> bool:
    if op not in _MOVING or not is_among(arguments):
        return False
    return not calls.by_name(op, arguments, {}).get("accumulate")


def run_on_bytes(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    named = calls.by_name(op, arguments, keywords)
    data = (value for name, value in named.items() if name not in ("index", "indices", "mask", "condition"))
    dtype, *others = {tensor.dtype for tensor in calls.tensors_in(*data)}
    require(dtype in TYPES and not others)
    arguments, keywords = calls.map_tensors(
        lambda each: each.view(torch.uint8) if each.dtype == dtype else each, (arguments, keywords)
    )
    result = op(*arguments, **keywords).view(dtype)
    return named[written[0]].set_(result) if (written := calls.written_names(op)) else result


def run_in_float32(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    require(not calls.written_names(op), "it writes to 8-bit floats")
    dtype = next(tensor.dtype for tensor in calls.tensors_in(*arguments) if tensor.dtype in TYPES)
    arguments = calls.map_tensors(lambda each: each.float() if each.dtype in TYPES else each, arguments)
    results = calls.callable_for(op, arguments)(*arguments, **keywords)
    if keywords.get("dtype"):
        return results
    return calls.map_tensors(lambda each: each.to(dtype) if each.dtype == torch.float32 else each, results)
