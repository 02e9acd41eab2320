"""The HIP calls that Python makes."""

import contextlib
import ctypes
import functools
import os
import re
import struct
import types
import uuid
from collections.abc import Iterator
from typing import Any

import torch

from rocjitsu_torch import library, settings, waiting
from rocjitsu_torch.library import Action, Activity, Address

_DEVICE_TO_DEVICE = 3
_ANY_DIRECTION = 4
_NOT_READY = 600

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

_in_bad_fork = False


class DeviceProperties(types.SimpleNamespace):
    """What `torch.cuda.get_device_properties` returns."""


class IpcHandle(ctypes.Structure):
    """Names a block of memory or an event to another process."""

    _fields_ = (("content", ctypes.c_uint8 * 64),)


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


@functools.cache
def device_count() -> int:
    """It is remembered, as in PyTorch, so a forked child can ask although it cannot use HIP."""
    count = ctypes.c_int()
    return 0 if _runtime().hipGetDeviceCount(ctypes.byref(count)) else count.value


def current_device() -> int:
    return ask("hipGetDevice")


def current_stream(device: int = -1) -> int:
    return library.ask("current_stream", device)


@functools.cache
def load_function(code_object: bytes, name: str, device: int) -> int:
    """The hipFunction_t of a kernel on `device`, which must be the current one."""
    return create("hipModuleGetFunction", create("hipModuleLoadData", code_object), name)


def copy_on_device(target: torch.Tensor, source: torch.Tensor) -> None:
    """Queue a copy of the bytes of a dense tensor."""
    ends = Address(target.data_ptr()), Address(source.data_ptr())
    function = address_of(_runtime().hipMemcpyAsync)
    library.submit(Action.CALL_HIP, [function, *ends, source.nbytes, _DEVICE_TO_DEVICE])


def transfer(target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> None:
    """Copy the bytes of a dense tensor to or from the host or another GPU."""
    library.spoil_recording()
    copy = target.data_ptr(), source.data_ptr(), source.nbytes, _ANY_DIRECTION
    if target.is_cuda and source.is_cuda:
        sender, receiver = (torch.cuda.current_stream(each.device) for each in (source, target))
        sender.wait_stream(receiver)
        with torch.cuda.device(source.device), activity(Activity.COPY, "Memcpy PtoP"):
            call("hipMemcpyAsync", *copy, sender.stream_id)
        receiver.wait_stream(sender)
        return
    host = source if target.is_cuda else target
    with activity(Activity.COPY, "Memcpy HtoD" if target.is_cuda else "Memcpy DtoH"):
        if non_blocking and host.is_pinned():
            call("hipMemcpyAsync", *copy, current_stream())
            library.call("record_pinned_use", host.data_ptr())
        else:
            check = waiting.refuse_in_capture if non_blocking else waiting.announce
            check("a copy between the host and the GPU, unless it is non_blocking and its memory is pinned")
            call("hipMemcpyWithStream", *copy, current_stream())


@contextlib.contextmanager
def activity(kind: Activity, name: str) -> Iterator[None]:
    """If the profiler is on, it shows under this name what is put on the current stream meanwhile."""
    library.call("begin_activity", kind, name)
    yield
    library.call("end_activity")


def ask(name: str, *arguments: object) -> int:
    """Call a function that answers in the `int` to which its first argument points."""
    answer = ctypes.c_int()
    call(name, ctypes.byref(answer), *arguments)
    return answer.value


def create(name: str, *arguments: object) -> int:
    """Call a function that puts a handle where its first argument points."""
    handle = ctypes.c_uint64()
    call(name, ctypes.byref(handle), *arguments)
    return handle.value


def destroy(name: str, handle: int) -> None:
    """For finalizers, which cannot raise: an error of the GPU is left for the next call to report."""
    if handle and not _in_bad_fork:
        status_of(name, handle)


def is_ready(name: str, *arguments: object) -> bool:
    """Call a function that asks whether work has finished."""
    if (status := status_of(name, *arguments)) == _NOT_READY:
        return False
    _check(status)
    return True


def call(name: str, *arguments: object) -> None:
    _check(status_of(name, *arguments))


def status_of(name: str, *arguments: object) -> int:
    if _in_bad_fork:
        raise RuntimeError(
            "Cannot re-initialize CUDA in forked subprocess. Use multiprocessing's 'spawn' start method"
        )
    status: int = getattr(_runtime(), name)(*map(library.as_argument, arguments))
    if status:
        _runtime().hipGetLastError()  # or the next library to ask would take the error for its own
    return status


def describe(status: int) -> str:
    return str(_runtime().hipGetErrorString(status).decode())


def _check(status: int) -> None:
    if status:
        raise torch.AcceleratorError(f"HIP error: {describe(status)}")


def address_of(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


@functools.cache
def _runtime() -> ctypes.CDLL:
    runtime = ctypes.CDLL(settings.HIP_LIBRARY)
    runtime.hipGetErrorString.restype = ctypes.c_char_p
    os.register_at_fork(after_in_child=_note_bad_fork)
    return runtime


def is_in_bad_fork() -> bool:
    """Whether this process was forked from one that had started the runtime, which it cannot use."""
    return _in_bad_fork


def _note_bad_fork() -> None:
    global _in_bad_fork
    _in_bad_fork = True
    library.call("note_bad_fork")
