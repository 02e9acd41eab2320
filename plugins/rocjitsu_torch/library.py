"""The functions that native/ exports. It is loaded before torch, so this module cannot import torch."""

import ctypes
import enum
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rocjitsu_torch import build, settings

_library: ctypes.CDLL


class Action(enum.IntEnum):
    """As in native/step.h, which says what words each takes."""

    LAUNCH = 0
    CALL_HIP = 1
    CALL_ROCBLAS = 2


class Activity(enum.IntEnum):
    """As in native/profiler.h."""

    KERNEL = 0
    COPY = 1


class Address(int):
    """A word that points into a tensor, and moves with it when a tape is replayed."""


def load(torch_folder: Path) -> None:
    global _library
    path = build.library_for(torch_folder)
    ctypes.CDLL(str(torch_folder / "lib" / "libtorch.so"))  # ours finds PyTorch's libraries by name alone
    _library = ctypes.CDLL(str(path))


def call(name: str, *arguments: object) -> None:
    """Call the function `rocjitsu_<name>`."""
    if (message := _function(name)(*map(as_argument, arguments))) is not None:
        import torch

        raise torch.AcceleratorError(message.decode(errors="replace"))


def ask(name: str, *arguments: object) -> int:
    """Call a function that answers in the word to which its first argument points."""
    answer = ctypes.c_uint64()
    call(name, ctypes.byref(answer), *arguments)
    return answer.value


def as_argument(value: object) -> object:
    """Left to itself, ctypes would cut an address to 32 bits. A whole word also serves for narrower types."""
    if isinstance(value, str):
        return os.fsencode(value)
    return ctypes.c_uint64(value) if isinstance(value, int) else value


def install() -> None:
    call("install", settings.HIP_LIBRARY, settings.ROCBLAS_LIBRARY)


def install_idle_device() -> None:
    call("install_idle_device")


def register(operation: str, *, namespace: str = "aten", with_cpu_kernel: bool = False) -> None:
    """Give the operation a kernel for the device: dispatch.py's, or else the one that the CPU has."""
    call("register", namespace, operation, with_cpu_kernel)


def submit(action: Action, words: Sequence[int]) -> None:
    addresses = [index for index, word in enumerate(words) if isinstance(word, Address)]
    call("submit", action, *_array(words), *_array(addresses))


def spoil_recording() -> None:
    """The running operation depends on more than its signature, so it must never be replayed."""
    call("spoil_recording")


def use_tapes(enabled: bool) -> None:
    call("use_tapes", enabled)


def describe_memory() -> Any:
    """See native/history.h. It reads Python's frames, so this call keeps the interpreter's lock."""
    text = ctypes.c_char_p()
    ctypes.PyDLL(_library._name).rocjitsu_describe_memory(ctypes.byref(text))
    assert text.value
    return json.loads(text.value.decode(errors="replace"), strict=False)


@functools.cache
def _function(name: str) -> Any:
    function = _library[f"rocjitsu_{name}"]
    function.restype = ctypes.c_char_p
    return function


def _array(words: Sequence[int]) -> tuple[object, int]:
    return (ctypes.c_uint64 * len(words))(*words), len(words)
