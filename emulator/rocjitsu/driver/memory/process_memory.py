"""What one process has allocated through KFD, and where its GPUs see it.

It follows Linux's `amdgpu/amdgpu_amdkfd_gpuvm.c`.
"""

import contextlib
import errno
import itertools
import select
from collections.abc import Iterator
from dataclasses import dataclass, field

from rocjitsu.driver.abi import constants
from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.device import ADDRESS_LIMIT, LOWEST_ADDRESS
from rocjitsu.driver.errors import DriverError
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.memory.intervals import Intervals
from rocjitsu.driver.memory.moved_pages import MovedPages, movable
from rocjitsu.engine.settings import wants_fast_paths
from rocjitsu.memory.address_space import AddressSpace, Region
from rocjitsu.memory.shared_memory import PAGE_BYTES, SharedMemory


@dataclass(eq=False)
class KfdAllocation:
    """The memory behind a KFD handle, like Linux's `kgd_mem`.

    Its address is 0 if it is only to be exported.
    """

    region: Region
    buffer: Buffer | None  # None for the application's own memory
    spaces: set[AddressSpace] = field(default_factory=set)  # where it is mapped
    moved: list[MovedPages] = field(default_factory=list)  # parts of the application's own memory


def check_range(address: int, size: int) -> None:
    """Fails with EINVAL unless a range is whole pages, at addresses that a process may map."""
    is_aligned = address % PAGE_BYTES == size % PAGE_BYTES == 0
    if not (is_aligned and LOWEST_ADDRESS <= address < address + size <= ADDRESS_LIMIT):
        raise DriverError(errno.EINVAL)


class ProcessMemory:
    """The allocations of one process, by handle. An unknown handle fails with EINVAL."""

    def __init__(self, memory: SharedMemory, service: Channel) -> None:
        self._memory, self._service = memory, service
        self._handles = itertools.count(1)
        self._allocations: dict[int, KfdAllocation] = {}
        self._buffers: Intervals[tuple[Region, Buffer]] = Intervals()  # by GPU address
        self._registered: Intervals[KfdAllocation] = Intervals()  # those with no buffer, by host address
        self._moved: dict[int, tuple[KfdAllocation, MovedPages]] = {}  # by the descriptor of their watcher
        self._changes = select.epoll()
        self._changes.register(service, select.EPOLLRDHUP)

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
        for pages in list(allocation.moved):
            self._move_back(allocation, pages)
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
            self._show(allocation, space)

    def unmap(self, allocation: KfdAllocation, space: AddressSpace) -> None:
        """Removes an allocation from a GPU, except for pages that other registered ranges share."""
        if space not in allocation.spaces:
            return
        allocation.spaces.remove(space)
        region = allocation.region
        space.unmap(region.start, region.size)
        if allocation.buffer is None and self._is_at_host_address(space.find(region.backing)):
            space.unmap(region.backing, region.size)
            for other in self._registered.overlapping(region.backing, region.backing + region.size):
                if space in other.spaces:
                    self._show(other, space)

    def move(self, address: int, size: int) -> None:
        """Moves what it can of a range that has just been registered into the shared memory."""
        end, registered = address + size, self._registered.overlapping(address, address + 1)
        holders = [each for each in registered if end <= each.region.backing + each.region.size]
        if not (holders and wants_fast_paths()):
            return
        allocation = holders[-1]
        with contextlib.suppress(OSError, MemoryError):  # kernels reach what stays through the process
            for part in movable(self._service.pid, address, size):
                if len(self._moved) < constants.MAX_MOVED_RANGES:
                    allocation.moved.append(pages := MovedPages(self._memory, self._service, *part))
                    self._moved[pages.watcher.descriptor] = allocation, pages
                    self._changes.register(pages.watcher.descriptor, select.EPOLLIN)
        for space in allocation.spaces:
            self._show(allocation, space)

    def moved_within(self, start: int, end: int) -> list[tuple[KfdAllocation, MovedPages]]:
        """The moved pages that overlap a range of host addresses."""
        moved = self._moved.values()
        return [(owner, pages) for owner, pages in moved if start - pages.size < pages.start < end]

    def move_back(self, start: int, end: int) -> None:
        """Makes any moved pages in a range the process's own again, with those that moved with them."""
        for allocation, pages in self.moved_within(start, end):
            self._move_back(allocation, pages)

    def await_change(self) -> bool:
        """Waits until the process changes the mapping of moved pages. Returns False once it has gone."""
        return self._service.fileno() not in dict(self._changes.poll())

    def follow_changes(self) -> None:
        """Moves back the pages whose mapping the process is changing, which lets it go on."""
        for descriptor, _ in self._changes.poll(0):
            if descriptor in self._moved:
                self._move_back(*self._moved[descriptor])

    def release_all(self) -> None:
        for allocation in self._allocations.values():
            if allocation.buffer:
                allocation.buffer.release()
        for _, pages in self._moved.values():
            pages.abandon()
        self._changes.close()

    def _move_back(self, allocation: KfdAllocation, pages: MovedPages) -> None:
        allocation.moved.remove(pages)
        for space in allocation.spaces:
            self._show(allocation, space)
            space.await_slices()
        del self._moved[pages.watcher.descriptor]
        self._changes.unregister(pages.watcher.descriptor)
        pages.move_back()

    def _show(self, allocation: KfdAllocation, space: AddressSpace) -> None:
        """Maps an allocation. With SVM, kernels may also be given the host address of registered memory."""
        views = [region := allocation.region]
        if allocation.buffer is None:
            present = space.find(region.backing)
            if present is None or self._is_at_host_address(present):
                views.append(region._replace(start=region.backing))
        for view in views:
            space.map(view)
            for pages in allocation.moved:
                space.map(pages.within(view))

    def _is_at_host_address(self, region: Region | None) -> bool:
        if region is None:
            return False
        if region.remote:
            return region.start == region.backing
        return bool(self.moved_within(region.start, region.start + 1))
