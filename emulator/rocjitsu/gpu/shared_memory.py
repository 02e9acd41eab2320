"""The one sparse file that holds all the memory which the GPUs share with applications."""

import bisect
import ctypes
import fcntl
import mmap
import os
import threading

PAGE_BYTES = 4096
FILE_NAME = "rocjitsu"

_FIXED_SIZE = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL


def round_up(size: int, unit: int = PAGE_BYTES) -> int:
    return size + -size % unit


class SharedMemory:
    """The whole file stays mapped, so a wave that touches freed memory still touches memory.

    Places in it are offsets. `octets`, `dwords` and `qwords` are views of it all.
    """

    def __init__(self, size: int) -> None:
        self.descriptor = os.memfd_create(FILE_NAME, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        try:
            os.fchmod(self.descriptor, 0o600)
            os.ftruncate(self.descriptor, size)
            fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, _FIXED_SIZE)
            self._mapping = mmap.mmap(self.descriptor, size)
        except OSError:
            os.close(self.descriptor)
            raise
        self._mapping.madvise(mmap.MADV_DONTDUMP)
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))  # in the emulator
        self.octets = memoryview(self._mapping)
        self.dwords = self.octets.cast("I")
        self.qwords = self.octets.cast("Q")
        self._gaps = [(0, size)]  # (start, end) of what is free, in order
        self._lock = threading.Lock()

    def allocate(self, size: int, alignment: int = PAGE_BYTES) -> int:
        """The offset of `size` zeroed bytes, which cost nothing until touched. Raises MemoryError."""
        size = round_up(size)
        with self._lock:
            for index, (start, end) in enumerate(self._gaps):
                offset = round_up(start, alignment)
                if offset + size <= end:
                    leftovers = [(start, offset), (offset + size, end)]
                    self._gaps[index : index + 1] = [gap for gap in leftovers if gap[0] < gap[1]]
                    return offset
        raise MemoryError

    def free(self, offset: int, size: int) -> None:
        """Give the pages back to the operating system."""
        start, end = offset, offset + round_up(size)
        self._mapping.madvise(mmap.MADV_REMOVE, start, end - start)
        with self._lock:
            first = last = bisect.bisect(self._gaps, (start, end))
            if first > 0 and self._gaps[first - 1][1] == start:
                first -= 1
                start = self._gaps[first][0]
            if last < len(self._gaps) and self._gaps[last][0] == end:
                end = self._gaps[last][1]
                last += 1
            self._gaps[first:last] = [(start, end)]

    def reopen(self) -> int:
        """A descriptor of the file with a position of its own."""
        return os.open(f"/proc/self/fd/{self.descriptor}", os.O_RDWR)

    def close(self) -> None:
        for view in (self.qwords, self.dwords, self.octets):
            view.release()
        self._mapping.close()
        os.close(self.descriptor)
