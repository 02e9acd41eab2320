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
_refusals: dict[int, str] = {}  # the first of each capture, by the capture's id


def debug_mode() -> int:
    return int(_mode)


def set_debug_mode(mode: int) -> None:
    global _mode
    if mode not in list(_Mode):
        raise RuntimeError("invalid value of debug_mode, expected one of 0,1,2")
    _mode = _Mode(mode)


def refuse_in_capture(step: str, capture: int | None = None) -> None:
    """Raises if this capture, or else the current stream's, is under way. As on a card, it then fails too."""
    if capture is None:
        capture = library.ask("current_capture")
    if capture:
        message = f"operation not permitted when stream is capturing: {step}"
        _refusals.setdefault(capture, message)
        raise torch.AcceleratorError(f"HIP error: {message}")


def raise_if_invalidated(capture: int) -> None:
    """Call this when the capture has ended."""
    if message := _refusals.pop(capture, None):
        raise torch.AcceleratorError(
            f"HIP error: operation failed due to a previous error during capture ({message})"
        )


def announce(step: str) -> None:
    """Call this before a step that waits for a stream."""
    refuse_in_capture(step)
    message = f"called a synchronizing HIP operation: {step}"
    if _mode == _Mode.ERROR:
        raise RuntimeError(message)
    if _mode == _Mode.WARN:
        warnings.warn(message, stacklevel=1)
