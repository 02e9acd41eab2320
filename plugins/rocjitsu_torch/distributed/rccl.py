"""Broadcasts and reductions through the real RCCL, where the runtime has it."""

import ctypes
import functools
from ctypes import c_size_t, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch import hip, settings

_BYTE = 1
_DATA_TYPES = {
    torch.int8: 0, torch.uint8: _BYTE, torch.int32: 2, torch.int64: 4,
    torch.float16: 6, torch.float32: 7, torch.float64: 8, torch.bfloat16: 9,
}  # fmt: skip
_COMBINATIONS = {"SUM": 0, "PRODUCT": 1, "MAX": 2, "MIN": 3}


class _UniqueId(ctypes.Structure):
    _fields_ = (("content", ctypes.c_uint8 * 128),)


def serves(backend: Any) -> bool:
    """Only a group that was asked for as "nccl" has communicators."""
    return hasattr(backend, "rccl_communicators") and backend.size() > 1 and _library() is not None


def can_reduce(tensor: Tensor, combination: str) -> bool:
    return tensor.dtype in _DATA_TYPES and combination in _COMBINATIONS


def broadcast(backend: Any, tensor: Tensor, root: int) -> None:
    _run_in_place("ncclBroadcast", backend, tensor, tensor.nbytes, _BYTE, root)


def all_reduce(backend: Any, tensor: Tensor, combination: str) -> None:
    data_type = _DATA_TYPES[tensor.dtype]
    _run_in_place("ncclAllReduce", backend, tensor, tensor.numel(), data_type, _COMBINATIONS[combination])


def _run_in_place(name: str, backend: Any, tensor: Tensor, count: int, *how: int) -> None:
    dense = tensor.contiguous()
    address, communicator = c_void_p(dense.data_ptr()), c_void_p(_communicator(backend, tensor.device))
    _call(name, address, address, c_size_t(count), *how, communicator, c_void_p(hip.current_stream()))
    if dense is not tensor:
        tensor.copy_(dense)


def _communicator(backend: Any, device: torch.device) -> int:
    """`device` must be the current one."""
    if device not in backend.rccl_communicators:
        unique_id, communicator = _UniqueId(), ctypes.c_uint64()
        if backend.rank() == 0:
            _call("ncclGetUniqueId", ctypes.byref(unique_id))
        backend.broadcast(torch.frombuffer(unique_id.content, dtype=torch.uint8), 0).wait()
        _call("ncclCommInitRank", ctypes.byref(communicator), backend.size(), unique_id, backend.rank())
        backend.rccl_communicators[device] = communicator.value
    return int(backend.rccl_communicators[device])


def _call(name: str, *arguments: object) -> None:
    library = _library()
    assert library
    if status := library[name](*arguments):
        reasons = (library.ncclGetErrorString(status), library.ncclGetLastError(None))
        raise torch.distributed.DistBackendError(f"RCCL error in {name}: {b'; '.join(reasons).decode()}")


@functools.cache
def _library() -> ctypes.CDLL | None:
    path = min(Path(settings.HIP_LIBRARY).parent.glob("librccl.so*"), default=None)
    if path is None:
        return None
    library = ctypes.CDLL(str(path))
    library.ncclGetErrorString.restype = library.ncclGetLastError.restype = ctypes.c_char_p
    return library
