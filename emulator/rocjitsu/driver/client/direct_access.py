"""Reaches another process's memory without its help: ten times as fast, but not every system allows it."""

import ctypes
import struct

_LIBC = ctypes.CDLL(None)
_SPAN = struct.Struct("PN")  # struct iovec
_ARGUMENTS = (ctypes.c_int, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_ulong)
_TRANSFER = ctypes.CFUNCTYPE(ctypes.c_ssize_t, *_ARGUMENTS)
_READ, _WRITE = _TRANSFER(("process_vm_readv", _LIBC)), _TRANSFER(("process_vm_writev", _LIBC))


def transfer(pid: int, address: int, size: int, emulator_address: int, *, writing: bool) -> bool:
    """Says whether all of it was copied."""
    here, there = _SPAN.pack(emulator_address, size), _SPAN.pack(address % (1 << 64), size)
    copied: int = (_WRITE if writing else _READ)(pid, here, 1, there, 1, 0)
    return copied == size
