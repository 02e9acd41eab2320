"""Launches the kernels in compiler/kernels/."""

from collections.abc import Iterator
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


class Argument(NamedTuple):
    value: Any
    parameter: Parameter


def launch(name: str, workgroups: int, *arguments: Any, **constants: Any) -> None:
    """The arguments are for the parameters that are not constants. A workgroup is one wave.

    Each is an `Argument`, a tensor, a flag, None, an integer, or a tuple of such. Integers have 32 bits
    unless a tensor is too large for that.
    """
    leaves = list(_leaves(arguments))
    integer = offset_type(*(leaf for leaf in leaves if isinstance(leaf, torch.Tensor)))
    request = KernelRequest(name, _parameter_for(arguments, integer), constants)
    values = [leaf.value if isinstance(leaf, Argument) else leaf for leaf in leaves if leaf is not None]
    launching.launch(compiled.kernel(request), workgroups, values)


def scalar(value: float, type_: str) -> Argument:
    return Argument(value, Parameter(type_))


def pointer(tensor: torch.Tensor) -> Argument:
    require(tensor.dtype in _TRITON_TYPES, f"its kernel does not take {tensor.dtype}")
    return Argument(tensor, Parameter(f"*{_TRITON_TYPES[tensor.dtype]}", small=launching.is_small(tensor)))


def offset_type(*tensors: torch.Tensor) -> str:
    return "i32" if all(map(launching.is_small, tensors)) else "i64"


def _is_group(argument: Any) -> bool:
    return isinstance(argument, tuple) and not isinstance(argument, Argument)


def _leaves(argument: Any) -> Iterator[Any]:
    if _is_group(argument):
        for member in argument:
            yield from _leaves(member)
    else:
        yield argument


def _parameter_for(argument: Any, integer: str) -> Any:
    if _is_group(argument):
        return getattr(argument, "_make", tuple)(_parameter_for(member, integer) for member in argument)
    if isinstance(argument, int):
        return Parameter("i1" if isinstance(argument, bool) else integer)
    if isinstance(argument, torch.Tensor):
        return pointer(argument).parameter
    return None if argument is None else argument.parameter
