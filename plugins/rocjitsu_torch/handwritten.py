"""Launches the kernels in compiler/kernels.py."""

from typing import Any, NamedTuple

import torch

from rocjitsu_torch import compiled, launching
from rocjitsu_torch.compiler.messages import KernelRequest, Parameter
from rocjitsu_torch.errors import require

_TRITON_TYPES = {
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.float32: "fp32",
    torch.float64: "fp64",
}
_VECTOR = 4  # elements to a lane: sixteen lanes then read one run of memory, which the emulator does best
_WIDEST_ACCESS = 16  # the alignment that is part of a signature


class Argument(NamedTuple):
    value: Any
    parameter: Parameter


def launch(name: str, workgroups: int, *arguments: Argument, **constants: Any) -> None:
    """The arguments are for the parameters that are not constants. A workgroup is one wave."""
    request = KernelRequest(name, tuple(argument.parameter for argument in arguments), constants)
    launching.launch(compiled.kernel(request), workgroups, [argument.value for argument in arguments])


def scalar(value: float, type_: str, *, for_vectors: bool = False) -> Argument:
    """`for_vectors` tells Triton what it needs for wide loads, at the price of more variants to compile."""
    return Argument(value, Parameter(type_, _VECTOR if for_vectors and value % _VECTOR == 0 else 1))


def pointer(tensor: torch.Tensor, *, for_vectors: bool = False) -> Argument:
    require(tensor.dtype in _TRITON_TYPES, f"its kernel does not take {tensor.dtype}")
    aligned = for_vectors and tensor.data_ptr() % _WIDEST_ACCESS == 0
    multiple = min(_VECTOR * tensor.itemsize, _WIDEST_ACCESS) if aligned else 1
    return Argument(tensor, Parameter(f"*{_TRITON_TYPES[tensor.dtype]}", multiple, _is_small(tensor)))


def offset_type(*tensors: torch.Tensor) -> str:
    return "i32" if all(map(_is_small, tensors)) else "i64"


def _is_small(tensor: torch.Tensor) -> bool:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.itemsize < 2**31
