"""What one process has allocated, and where its GPUs see it."""

import errno
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from rocjitsu.driver.buffers import Buffer
from rocjitsu.driver.device import ADDRESS_LIMIT, LOWEST_ADDRESS
from rocjitsu.driver.errors import Refused
from rocjitsu.engine.address_space import AddressSpace, Region
from rocjitsu.gpu.shared_memory import PAGE_BYTES


@dataclass(eq=False)
class Allocation:
    """What a KFD handle stands for. It starts at address 0 if it is only to be exported."""

    region: Region
    buffer: Buffer | None  # None for the application's own memory
    spaces: set[AddressSpace] = field(default_factory=set)  # where it is mapped


def check_range(address: int, size: int) -> None:
    is_aligned = address % PAGE_BYTES == size % PAGE_BYTES == 0
    if not (is_aligned and LOWEST_ADDRESS <= address < address + size <= ADDRESS_LIMIT):
        raise Refused(errno.EINVAL)


class ProcessMemory:
    def __init__(self) -> None:
        self._handles = itertools.count(1)
        self._allocations: dict[int, Allocation] = {}
        self._registered: set[Allocation] = set()  # those with no buffer
        self._gem_handles: dict[tuple[int, int], Buffer] = {}  # by GPU and handle
        self._gem_mappings: dict[tuple[AddressSpace, int], tuple[Buffer, int]] = {}  # to a buffer and size

    def add(self, gpu_id: int, allocation: Allocation) -> int:
        """Takes over a hold on its buffer, and returns its handle."""
        handle = gpu_id << 32 | next(self._handles)
        self._allocations[handle] = allocation
        if allocation.buffer is None:
            self._registered.add(allocation)
        return handle

    def find(self, handle: int) -> Allocation:
        if handle not in self._allocations:
            raise Refused(errno.EINVAL)
        return self._allocations[handle]

    def buffer(self, handle: int) -> Buffer:
        buffer = self.find(handle).buffer
        if buffer is None:
            raise Refused(errno.EINVAL)
        return buffer

    def holding(self, address: int) -> Iterator[tuple[Region, Buffer]]:
        """The buffers that were allocated at an address, latest first."""
        for allocation in reversed(self._allocations.values()):
            if allocation.buffer and allocation.region.start <= address < allocation.region.end:
                yield allocation.region, allocation.buffer

    def free(self, handle: int) -> None:
        allocation = self.find(handle)
        for space in list(allocation.spaces):
            self.unmap(allocation, space)
        del self._allocations[handle]
        self._registered.discard(allocation)
        if allocation.buffer:
            allocation.buffer.release()

    def map(self, allocation: Allocation, space: AddressSpace) -> None:
        check_range(allocation.region.start, allocation.region.size)
        if space not in allocation.spaces:
            allocation.spaces.add(space)
            space.map(allocation.region)
            if allocation.buffer is None:
                _map_at_host_address(allocation.region, space)

    def unmap(self, allocation: Allocation, space: AddressSpace) -> None:
        if space not in allocation.spaces:
            return
        allocation.spaces.remove(space)
        region = allocation.region
        space.unmap(region.start, region.size)
        if allocation.buffer is None and _is_at_host_address(space.find(region.backing)):
            space.unmap(region.backing, region.size)
            for other in self._registered:  # which may have had pages in common with it
                distance = other.region.backing - region.backing
                if space in other.spaces and -other.region.size < distance < region.size:
                    _map_at_host_address(other.region, space)

    def open_gem(self, gpu_id: int, buffer: Buffer) -> int:
        for (its_gpu, handle), known in self._gem_handles.items():
            if its_gpu == gpu_id and known is buffer:
                return handle
        # libdrm keeps an array that handles index, so they must stay small.
        handle = next(handle for handle in itertools.count(1) if (gpu_id, handle) not in self._gem_handles)
        self._gem_handles[gpu_id, handle] = buffer.hold()
        return handle

    def find_gem(self, gpu_id: int, handle: int) -> Buffer:
        if (gpu_id, handle) not in self._gem_handles:
            raise Refused(errno.ENOENT)
        return self._gem_handles[gpu_id, handle]

    def close_gem(self, gpu_id: int, handle: int, space: AddressSpace) -> None:
        """Also undoes the mappings that were made through the handle."""
        buffer = self._gem_handles.pop((gpu_id, handle), None)
        if buffer is None:
            raise Refused(errno.EINVAL)
        for (its_space, address), (mapped, _) in list(self._gem_mappings.items()):
            if its_space is space and mapped is buffer:
                self.unmap_gem(space, address)
        buffer.release()

    def map_gem(self, space: AddressSpace, buffer: Buffer, region: Region) -> None:
        if (space, region.start) in self._gem_mappings:
            raise Refused(errno.EINVAL)
        self._gem_mappings[space, region.start] = buffer, region.size
        space.map(region)

    def unmap_gem(self, space: AddressSpace, address: int) -> None:
        if (space, address) not in self._gem_mappings:
            raise Refused(errno.ENOENT)
        _, size = self._gem_mappings.pop((space, address))
        space.unmap(address, size)

    def release_all(self) -> None:
        held = [allocation.buffer for allocation in self._allocations.values() if allocation.buffer]
        for buffer in held + list(self._gem_handles.values()):
            buffer.release()


def _is_at_host_address(region: Region | None) -> bool:
    return region is not None and region.remote is not None and region.start == region.backing


def _map_at_host_address(region: Region, space: AddressSpace) -> None:
    """Programs pass kernels the host's address of registered memory, as a driver with SVM lets them."""
    present = space.find(region.backing)
    if present is None or _is_at_host_address(present):
        space.map(region._replace(start=region.backing))
