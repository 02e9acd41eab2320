"""Copies to and from another process with process_vm_readv(2) and process_vm_writev(2).

That is ten times as fast as asking the shim, but not every system allows it.
"""

import ctypes
import struct

_LIBC = ctypes.CDLL(None)
_IOVEC = struct.Struct("PN")  # struct iovec
_ARGUMENTS = (ctypes.c_int, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_ulong)
_TRANSFER = ctypes.CFUNCTYPE(ctypes.c_ssize_t, *_ARGUMENTS)
_READ, _WRITE = _TRANSFER(("process_vm_readv", _LIBC)), _TRANSFER(("process_vm_writev", _LIBC))


def transfer(pid: int, address: int, size: int, emulator_address: int, *, writing: bool) -> bool:
    """Reads or writes `size` bytes at `address` in a process, and says whether all of them were copied."""
    here, there = _IOVEC.pack(emulator_address, size), _IOVEC.pack(address % (1 << 64), size)
    copied: int = (_WRITE if writing else _READ)(pid, here, 1, there, 1, 0)
    return copied == size
