"""The buffers that one process has opened through one DRM node, and where it has mapped them."""

import errno
import heapq

from rocjitsu.driver.errors import Refused
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.memory.address_space import AddressSpace, Region


class GemHandles:
    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._buffers: dict[int, Buffer] = {}  # by handle
        self._handles: dict[Buffer, int] = {}
        self._free_handles: list[int] = []  # a heap: libdrm indexes an array by handles, so they stay small
        self._mappings: dict[int, tuple[Buffer, int]] = {}  # by address: the buffer and the size
        self._addresses: dict[Buffer, set[int]] = {}

    def open(self, buffer: Buffer) -> int:
        if buffer not in self._handles:
            buffer.hold()
            handle = heapq.heappop(self._free_handles) if self._free_handles else len(self._buffers) + 1
            self._buffers[handle], self._handles[buffer], self._addresses[buffer] = buffer, handle, set()
        return self._handles[buffer]

    def find(self, handle: int) -> Buffer:
        if handle not in self._buffers:
            raise Refused(errno.ENOENT)
        return self._buffers[handle]

    def close(self, handle: int) -> None:
        """Also undoes the mappings that were made through the handle."""
        buffer = self._buffers.pop(handle, None)
        if buffer is None:
            raise Refused(errno.EINVAL)
        for address in list(self._addresses[buffer]):
            self.unmap(address)
        del self._handles[buffer], self._addresses[buffer]
        heapq.heappush(self._free_handles, handle)
        buffer.release()

    def close_all(self) -> None:
        for handle in list(self._buffers):
            self.close(handle)

    def map(self, buffer: Buffer, region: Region) -> None:
        if region.start in self._mappings:
            raise Refused(errno.EINVAL)
        self._mappings[region.start] = buffer, region.size
        self._addresses[buffer].add(region.start)
        self._space.map(region)

    def unmap(self, address: int) -> None:
        if address not in self._mappings:
            raise Refused(errno.ENOENT)
        buffer, size = self._mappings.pop(address)
        self._addresses[buffer].remove(address)
        self._space.unmap(address, size)
