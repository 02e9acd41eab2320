"""The buffers that one process has opened through one DRM node, and where it has mapped them.

The handles follow Linux's `drm_gem.c`, and the mappings Linux's `amdgpu/amdgpu_vm.c`.
"""

import errno
import heapq

from rocjitsu.driver.errors import DriverError
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.memory.address_space import AddressSpace, Region


class GemHandles:
    """A table of GEM handles, each of which has a reference to its buffer."""

    def __init__(self, space: AddressSpace) -> None:
        self._space = space
        self._buffers: dict[int, Buffer] = {}  # by handle
        self._handles: dict[Buffer, int] = {}
        self._free_handles: list[int] = []  # a heap: libdrm indexes an array by handles, so they stay small
        self._mappings: dict[int, tuple[Buffer, int]] = {}  # by address: the buffer and the size
        self._addresses: dict[Buffer, set[int]] = {}

    def open(self, buffer: Buffer) -> int:
        """Returns a buffer's handle, which is the same however often it is imported."""
        if buffer not in self._handles:
            buffer.hold()
            handle = heapq.heappop(self._free_handles) if self._free_handles else len(self._buffers) + 1
            self._buffers[handle], self._handles[buffer], self._addresses[buffer] = buffer, handle, set()
        return self._handles[buffer]

    def find(self, handle: int) -> Buffer:
        """The buffer behind a handle. Fails with ENOENT if there is none."""
        if handle not in self._buffers:
            raise DriverError(errno.ENOENT)
        return self._buffers[handle]

    def close(self, handle: int) -> None:
        """Frees a handle and undoes the mappings made through it. Fails with EINVAL if it is unknown."""
        buffer = self._buffers.pop(handle, None)
        if buffer is None:
            raise DriverError(errno.EINVAL)
        for address in list(self._addresses[buffer]):
            self.unmap(address)
        del self._handles[buffer], self._addresses[buffer]
        heapq.heappush(self._free_handles, handle)
        buffer.release()

    def close_all(self) -> None:
        for handle in list(self._buffers):
            self.close(handle)

    def map(self, buffer: Buffer, region: Region) -> None:
        """Maps a part of an open buffer. Fails with EINVAL if a mapping starts at that address."""
        if region.start in self._mappings:
            raise DriverError(errno.EINVAL)
        self._mappings[region.start] = buffer, region.size
        self._addresses[buffer].add(region.start)
        self._space.map(region)

    def is_vram(self, address: int) -> bool:
        """Whether an address lies in a mapping of VRAM."""
        mappings = self._mappings.items()
        return any(buffer.is_vram and 0 <= address - start < size for start, (buffer, size) in mappings)

    def unmap(self, address: int) -> None:
        """Removes the mapping that starts at an address. Fails with ENOENT if there is none."""
        if address not in self._mappings:
            raise DriverError(errno.ENOENT)
        buffer, size = self._mappings.pop(address)
        self._addresses[buffer].remove(address)
        self._space.unmap(address, size)
