"""Launches compiled kernels."""

import struct
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from rocjitsu_torch import hip, library
from rocjitsu_torch.compiler.messages import Kernel
from rocjitsu_torch.library import Action, Address

_FLOAT_FORMATS = {"fp32": "<f4x", "fp64": "<d"}
_SCRATCH_POINTERS = (0, 0)  # Triton adds two parameters, which these kernels never use


def launch(kernel: Kernel, workgroups: int, arguments: Sequence[Any]) -> None:
    if workgroups:
        function = hip.load_function(kernel.code_object, kernel.name, hip.current_device())
        words = [_word(argument, type_) for argument, type_ in zip(arguments, kernel.types, strict=True)]
        header = (function, workgroups, 1, 1, kernel.threads, kernel.lds_bytes)
        library.submit(Action.LAUNCH, [*header, *words, *_SCRATCH_POINTERS])


def blocks_covering(count: int, block: int) -> int:
    return -(-count // block)


def is_small(tensor: Tensor) -> bool:
    """Whether its elements lie within 2 GiB, which is as far as buffer instructions reach."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.itemsize < 2**31 - 1


def _word(argument: Any, type_: str) -> int:
    if type_.startswith("*"):
        return Address(argument.data_ptr())
    if type_ in _FLOAT_FORMATS:
        return int.from_bytes(struct.pack(_FLOAT_FORMATS[type_], argument), "little")
    return int(argument)
