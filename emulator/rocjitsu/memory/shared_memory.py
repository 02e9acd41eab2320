"""The one sparse file that holds all the memory which the GPUs share with applications."""

import bisect
import ctypes
import mmap
import os
import threading

from rocjitsu.memory import memfd

PAGE_BYTES = 4096


def round_up(size: int, unit: int = PAGE_BYTES) -> int:
    return size + -size % unit


class SharedMemory:
    """The file, and a best-fit allocator of its pages. `octets`, `dwords` and `qwords` are views of it all.

    The whole file stays mapped, so a wave that touches freed memory still touches memory.
    """

    def __init__(self, size: int) -> None:
        self.descriptor = memfd.create("rocjitsu")
        try:
            os.fchmod(self.descriptor, 0o600)
            memfd.fix_size(self.descriptor, size)
            self._mapping = mmap.mmap(self.descriptor, size)
        except OSError:
            os.close(self.descriptor)
            raise
        self._mapping.madvise(mmap.MADV_DONTDUMP)
        self.base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))  # in the emulator
        self.octets = memoryview(self._mapping)
        self.dwords = self.octets.cast("I")
        self.qwords = self.octets.cast("Q")
        self._gaps: list[tuple[int, int]] = []  # the size and start of each that is free, smallest first
        self._gap_ends: dict[int, int] = {}  # by start
        self._gap_starts: dict[int, int] = {}  # by end
        self._lock = threading.Lock()
        self._add_gap(0, size)

    def allocate(self, size: int, alignment: int = PAGE_BYTES) -> int:
        """The offset of `size` zeroed bytes, which cost nothing until touched. Raises MemoryError."""
        size = round_up(size)
        with self._lock:
            best = bisect.bisect_left(self._gaps, (size + alignment - PAGE_BYTES,))
            if best == len(self._gaps):
                raise MemoryError
            _, start = self._gaps[best]
            offset, end = round_up(start, alignment), self._remove_gap(start)
            self._add_gap(start, offset)
            self._add_gap(offset + size, end)
        return offset

    def free(self, offset: int, size: int) -> None:
        """Give the pages back to the operating system."""
        start, end = offset, offset + round_up(size)
        self._mapping.madvise(mmap.MADV_REMOVE, start, end - start)
        with self._lock:
            if start in self._gap_starts:
                start = self._gap_starts[start]
                self._remove_gap(start)
            self._add_gap(start, self._remove_gap(end) if end in self._gap_ends else end)

    def _add_gap(self, start: int, end: int) -> None:
        if start < end:
            bisect.insort(self._gaps, (end - start, start))
            self._gap_ends[start], self._gap_starts[end] = end, start

    def _remove_gap(self, start: int) -> int:
        """Take a gap off the free list, and give its end."""
        end = self._gap_ends.pop(start)
        del self._gap_starts[end], self._gaps[bisect.bisect_left(self._gaps, (end - start, start))]
        return end

    def reopen(self) -> int:
        """A descriptor of the file with a position of its own."""
        return os.open(f"/proc/self/fd/{self.descriptor}", os.O_RDWR)

    def close(self) -> None:
        for view in (self.qwords, self.dwords, self.octets):
            view.release()
        self._mapping.close()
        os.close(self.descriptor)
