"""Raw memory of the emulator's own process, for native code to use."""

import ctypes
import mmap


def reserve(size: int, protection: int = mmap.PROT_READ | mmap.PROT_WRITE) -> mmap.mmap:
    """Zeroed memory that costs nothing until it is touched."""
    no_reserve = 0x4000
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve, protection)


def address_of(memory: mmap.mmap | bytearray) -> int:
    """The address of a buffer's first byte. It is valid while the buffer lives and keeps its size."""
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
