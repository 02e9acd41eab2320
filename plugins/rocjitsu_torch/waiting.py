"""The host's waits for the GPU, which a graph's capture forbids and `set_sync_debug_mode` reports."""

import enum
import warnings

import torch

from rocjitsu_torch import library


class _Mode(enum.IntEnum):
    DEFAULT = 0
    WARN = 1
    ERROR = 2


_mode = _Mode.DEFAULT


def debug_mode() -> int:
    return int(_mode)


def set_debug_mode(mode: int) -> None:
    global _mode
    if mode not in list(_Mode):
        raise RuntimeError("invalid value of debug_mode, expected one of 0,1,2")
    _mode = _Mode(mode)


def refuse_in_capture(step: str) -> None:
    if library.ask("current_capture"):
        raise torch.AcceleratorError(f"HIP error: operation not permitted when stream is capturing: {step}")


def announce(step: str) -> None:
    """Call this before a step that waits for a stream."""
    refuse_in_capture(step)
    message = f"called a synchronizing HIP operation: {step}"
    if _mode == _Mode.ERROR:
        raise RuntimeError(message)
    if _mode == _Mode.WARN:
        warnings.warn(message, stacklevel=1)
