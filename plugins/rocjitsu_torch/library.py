"""The functions of native/exports.cpp. It is loaded before torch, so this module cannot import torch."""

import ctypes
import enum
from collections.abc import Sequence
from pathlib import Path

from rocjitsu_torch import build, settings

_library: ctypes.CDLL


class Action(enum.IntEnum):
    """As in native/step.h, which says what words each takes."""

    LAUNCH = 0
    CALL_HIP = 1
    CALL_ROCBLAS = 2


class Address(int):
    """A word that points into a tensor, and moves with it when a tape is replayed."""


def load(torch_folder: Path) -> None:
    global _library
    path = build.library_for(torch_folder)
    ctypes.CDLL(str(torch_folder / "lib" / "libtorch.so"))  # ours finds PyTorch's libraries by name alone
    _library = ctypes.CDLL(str(path))
    for name in ("install", "register", "resize_storage", "submit"):
        getattr(_library, f"rocjitsu_{name}").restype = ctypes.c_char_p


def install() -> None:
    _check(_library.rocjitsu_install(bytes(Path(settings.HIP_LIBRARY))))


def install_idle_device() -> None:
    _library.rocjitsu_install_idle_device()


def register(operation: str, *, namespace: str = "aten", with_cpu_kernel: bool = False) -> None:
    """Give the operation a kernel for the device: dispatch.py's, or else the one that the CPU has."""
    _check(_library.rocjitsu_register(namespace.encode(), operation.encode(), with_cpu_kernel))


def submit(action: Action, words: Sequence[int]) -> None:
    addresses = [index for index, word in enumerate(words) if isinstance(word, Address)]
    _check(_library.rocjitsu_submit(action, *_array(words), *_array(addresses)))


def resize_storage(implementation: int, size: int) -> None:
    _check(_library.rocjitsu_resize_storage(ctypes.c_void_p(implementation), ctypes.c_size_t(size)))


def add_default_generator(implementation: int) -> None:
    _library.rocjitsu_add_default_generator(ctypes.c_void_p(implementation))


def spoil_recording() -> None:
    """The running operation depends on more than its signature, so it must never be replayed."""
    _library.rocjitsu_spoil_recording()


def use_tapes(enabled: bool) -> None:
    _library.rocjitsu_use_tapes(enabled)


def _array(words: Sequence[int]) -> tuple[object, ctypes.c_size_t]:
    return (ctypes.c_uint64 * len(words))(*words), ctypes.c_size_t(len(words))


def _check(message: bytes | None) -> None:
    if message is not None:
        import torch

        raise torch.AcceleratorError(message.decode(errors="replace"))
