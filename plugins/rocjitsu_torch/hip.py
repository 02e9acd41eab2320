"""The HIP calls that Python makes."""

import ctypes
import functools
import os
import re
import struct
import types
import uuid
from typing import Any

import torch

from rocjitsu_torch import library, settings
from rocjitsu_torch.library import Action, Address

_DEVICE_TO_DEVICE = 3
_ANY_DIRECTION = 4
_NULL_STREAM = 0

# PyTorch's name for a field of hipDeviceProp_tR0600, with its offset and format.
_PROPERTY_BYTES = 1472
_PROPERTIES = {
    "name": (0, "256s"),
    "uuid": (256, "16s"),
    "total_memory": (288, "Q"),
    "shared_memory_per_block": (296, "Q"),
    "warp_size": (308, "i"),
    "max_threads_per_block": (320, "i"),
    "clock_rate": (348, "i"),
    "major": (360, "i"),
    "minor": (364, "i"),
    "multi_processor_count": (388, "i"),
    "is_integrated": (396, "i"),
    "pci_bus_id": (584, "i"),
    "pci_device_id": (588, "i"),
    "pci_domain_id": (592, "i"),
    "memory_clock_rate": (608, "i"),
    "memory_bus_width": (612, "i"),
    "L2_cache_size": (616, "i"),
    "max_threads_per_multi_processor": (624, "i"),
    "shared_memory_per_multiprocessor": (640, "Q"),
    "regs_per_multiprocessor": (648, "i"),
    "is_multi_gpu_board": (656, "i"),
    "shared_memory_per_block_optin": (696, "Q"),
    "gcnArchName": (1160, "256s"),
}


class DeviceProperties(types.SimpleNamespace):
    """What `torch.cuda.get_device_properties` returns."""


@functools.cache
def properties(device: int) -> DeviceProperties:
    raw = ctypes.create_string_buffer(_PROPERTY_BYTES)
    call("hipGetDevicePropertiesR0600", raw, device)
    fields = {name: struct.unpack_from(form, raw, offset)[0] for name, (offset, form) in _PROPERTIES.items()}
    texts = {name: fields[name].partition(b"\0")[0].decode() for name in ("name", "gcnArchName")}
    return DeviceProperties(**fields | texts | {"uuid": uuid.UUID(bytes=fields["uuid"])})


def version() -> str:
    """From the file's name if possible: asking starts the runtime, and then the process cannot fork."""
    if named := re.search(r"\.so\.(\d+\.\d+\.\d+)", os.path.realpath(settings.HIP_LIBRARY)):
        return named[1]
    number = ask("hipRuntimeGetVersion")
    return f"{number // 10_000_000}.{number // 100_000 % 100}.{number % 100_000}"


def device_count() -> int:
    count = ctypes.c_int()
    return 0 if _runtime().hipGetDeviceCount(ctypes.byref(count)) else count.value


def current_device() -> int:
    return ask("hipGetDevice")


@functools.cache
def load_function(code_object: bytes, name: str, device: int) -> int:
    """The hipFunction_t of a kernel on `device`, which must be the current one."""
    module, function = ctypes.c_void_p(), ctypes.c_uint64()
    call("hipModuleLoadData", ctypes.byref(module), code_object)
    call("hipModuleGetFunction", ctypes.byref(function), module, name.encode())
    return function.value


def copy_on_device(target: torch.Tensor, source: torch.Tensor) -> None:
    """Queue a copy of the bytes of a dense tensor."""
    ends = Address(target.data_ptr()), Address(source.data_ptr())
    function = address_of(_runtime().hipMemcpyAsync)
    library.submit(Action.CALL_HIP, [function, *ends, source.nbytes, _DEVICE_TO_DEVICE, _NULL_STREAM])


def transfer(target: torch.Tensor, source: torch.Tensor) -> None:
    """Copy the bytes of a dense tensor to or from the host or another GPU, and wait for them."""
    library.spoil_recording()
    between_gpus = target.is_cuda and source.is_cuda
    if between_gpus:
        torch.cuda.synchronize(source.device)
    ends = ctypes.c_void_p(target.data_ptr()), ctypes.c_void_p(source.data_ptr())
    call("hipMemcpy", *ends, ctypes.c_size_t(source.nbytes), _ANY_DIRECTION)
    if between_gpus:
        torch.cuda.synchronize(target.device)


def ask(name: str, *arguments: object) -> int:
    """Call a function that answers in the `int` to which its first argument points."""
    answer = ctypes.c_int()
    call(name, ctypes.byref(answer), *arguments)
    return answer.value


def call(name: str, *arguments: object) -> None:
    runtime = _runtime()
    if status := runtime[name](*arguments):
        runtime.hipGetLastError()
        raise torch.AcceleratorError(f"HIP error: {runtime.hipGetErrorString(status).decode()}")


def address_of(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


@functools.cache
def _runtime() -> ctypes.CDLL:
    runtime = ctypes.CDLL(settings.HIP_LIBRARY)
    runtime.hipGetErrorString.restype = ctypes.c_char_p
    return runtime
