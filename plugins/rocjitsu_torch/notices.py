"""Tells the emulator what only the plugin knows."""

import contextlib
import ctypes
from collections.abc import Iterator


def cpu_fallback(operation: str, reason: str) -> None:
    _send("cpu-fallback", f"{operation}\t{reason}", count=1)


def meaning_of_trap(kernel: str, meaning: str) -> None:
    _send("trap-meaning", f"{kernel}\t{meaning}")


@contextlib.contextmanager
def status(text: str) -> Iterator[None]:
    """Show `text` on the status line meanwhile."""
    _send("status", text)
    try:
        yield
    finally:
        _send("status", "")


def _send(kind: str, text: str, count: int = 0) -> None:
    notice = ctypes.CDLL(None).rocjitsu_notice  # the shim is preloaded
    notice(kind.encode(), text.encode(), ctypes.c_uint64(count), ctypes.c_uint64(0))
