"""What one process has allocated through KFD, and where its GPUs see it.

It follows Linux's `amdgpu/amdgpu_amdkfd_gpuvm.c`.
"""

import errno
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from rocjitsu.driver.device import ADDRESS_LIMIT, LOWEST_ADDRESS
from rocjitsu.driver.errors import DriverError
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.memory.intervals import Intervals
from rocjitsu.memory.address_space import AddressSpace, Region
from rocjitsu.memory.shared_memory import PAGE_BYTES


@dataclass(eq=False)
class KfdAllocation:
    """The memory behind a KFD handle, like Linux's `kgd_mem`.

    Its address is 0 if it is only to be exported.
    """

    region: Region
    buffer: Buffer | None  # None for the application's own memory
    spaces: set[AddressSpace] = field(default_factory=set)  # where it is mapped


def check_range(address: int, size: int) -> None:
    """Fails with EINVAL unless a range is whole pages, at addresses that a process may map."""
    is_aligned = address % PAGE_BYTES == size % PAGE_BYTES == 0
    if not (is_aligned and LOWEST_ADDRESS <= address < address + size <= ADDRESS_LIMIT):
        raise DriverError(errno.EINVAL)


class ProcessMemory:
    """The allocations of one process, by handle. An unknown handle fails with EINVAL."""

    def __init__(self) -> None:
        self._handles = itertools.count(1)
        self._allocations: dict[int, KfdAllocation] = {}
        self._buffers: Intervals[tuple[Region, Buffer]] = Intervals()  # by GPU address
        self._registered: Intervals[KfdAllocation] = Intervals()  # those with no buffer, by host address

    def add(self, gpu_id: int, allocation: KfdAllocation) -> int:
        """Returns a handle for an allocation, and takes over the reference to its buffer."""
        serial, region = next(self._handles), allocation.region
        handle = (gpu_id << 32) | serial
        self._allocations[handle] = allocation
        if allocation.buffer:
            self._buffers.add(serial, region.start, region.size, (region, allocation.buffer))
        else:
            self._registered.add(serial, region.backing, region.size, allocation)
        return handle

    def find(self, handle: int) -> KfdAllocation:
        if handle not in self._allocations:
            raise DriverError(errno.EINVAL)
        return self._allocations[handle]

    def buffer(self, handle: int) -> Buffer:
        """The buffer behind a handle. Fails with EINVAL for the application's own memory, which has none."""
        buffer = self.find(handle).buffer
        if buffer is None:
            raise DriverError(errno.EINVAL)
        return buffer

    def holding(self, address: int) -> Iterator[tuple[Region, Buffer]]:
        """The buffers that were allocated at an address, latest first."""
        return reversed(self._buffers.overlapping(address, address + 1))

    def free(self, handle: int) -> None:
        allocation = self.find(handle)
        for space in list(allocation.spaces):
            self.unmap(allocation, space)
        del self._allocations[handle]
        for index in (self._buffers, self._registered):
            index.discard(handle % (1 << 32))
        if allocation.buffer:
            allocation.buffer.release()

    def map(self, allocation: KfdAllocation, space: AddressSpace) -> None:
        check_range(allocation.region.start, allocation.region.size)
        if space not in allocation.spaces:
            allocation.spaces.add(space)
            space.map(allocation.region)
            if allocation.buffer is None:
                _map_at_host_address(allocation.region, space)

    def unmap(self, allocation: KfdAllocation, space: AddressSpace) -> None:
        """Removes an allocation from a GPU, except for pages that other registered ranges share."""
        if space not in allocation.spaces:
            return
        allocation.spaces.remove(space)
        region = allocation.region
        space.unmap(region.start, region.size)
        if allocation.buffer is None and _is_at_host_address(space.find(region.backing)):
            space.unmap(region.backing, region.size)
            for other in self._registered.overlapping(region.backing, region.backing + region.size):
                if space in other.spaces:
                    _map_at_host_address(other.region, space)

    def release_all(self) -> None:
        for allocation in self._allocations.values():
            if allocation.buffer:
                allocation.buffer.release()


def _is_at_host_address(region: Region | None) -> bool:
    return region is not None and region.remote is not None and region.start == region.backing


def _map_at_host_address(region: Region, space: AddressSpace) -> None:
    """Maps registered memory at its host address too. With SVM, programs may pass that to kernels."""
    present = space.find(region.backing)
    if present is None or _is_at_host_address(present):
        space.map(region._replace(start=region.backing))
