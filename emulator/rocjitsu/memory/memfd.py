"""Files in memory. Some builds of Python, such as conda-forge's, lack `os.memfd_create` and the seals."""

import ctypes
import fcntl
import os

_SYS_MEMFD_CREATE = 319
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS = 1033
_F_SEAL_SEAL, _F_SEAL_SHRINK, _F_SEAL_GROW = 1, 2, 4

_Syscall = ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_long, ctypes.c_char_p, ctypes.c_ulong, use_errno=True)
_syscall = _Syscall(("syscall", ctypes.CDLL(None)))


def create(name: str) -> int:
    descriptor: int = _syscall(_SYS_MEMFD_CREATE, name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def fix_size(descriptor: int, size: int) -> None:
    """Set a file's size and seal it, so that no process can change the size afterwards."""
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW | _F_SEAL_SEAL)
