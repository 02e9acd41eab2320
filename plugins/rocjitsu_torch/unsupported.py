"""The kinds of tensor that the device does not have. Each is refused by its name."""

import functools
from typing import Any, NoReturn

import torch
from torch._ops import OpOverload

from rocjitsu_torch import calls

_KIND_OF_DISPATCH_KEY = {
    "SparseCUDA": "sparse",
    "SparseCsrCUDA": "sparse",
    "QuantizedCUDA": "quantized",
    "NestedTensorCUDA": "nested",
}


def install(registrations: torch.library.Library) -> None:
    for key, kind in _KIND_OF_DISPATCH_KEY.items():
        registrations.fallback(functools.partial(_refuse, kind), key)


def refuse_results(op: OpOverload, results: Any) -> None:
    """`results` are those that the CPU gave."""
    for tensor in calls.tensors_in(results):
        if tensor.is_quantized:
            _refuse("quantized", op)
        if tensor.is_nested:
            _refuse("nested", op)
        if tensor.layout != torch.strided:
            _refuse("sparse", op)


def _refuse(kind: str, op: OpOverload, /, *arguments: Any, **keywords: Any) -> NoReturn:
    raise NotImplementedError(f"rocjitsu does not support {kind} tensors on the GPU, which {op} needs")
