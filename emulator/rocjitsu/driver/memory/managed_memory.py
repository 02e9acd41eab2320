"""Shared virtual memory (SVM): ranges of a process's own addresses that its GPUs may use as they are.

It follows Linux's `amdkfd/kfd_svm.c`, and is what lies behind `hipMallocManaged`.
"""

import bisect
import copy
from dataclasses import dataclass, field

from rocjitsu.driver.abi import Struct, constants
from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.gpu.checking import AllocationTracker
from rocjitsu.memory.address_space import AddressSpace, Region

NO_ACCESS = constants.KFD_IOCTL_SVM_ATTR_NO_ACCESS


@dataclass
class SvmAttributes:
    """The attributes of SVM pages.

    No page migrates, so only access and the read-only flag have any effect.
    """

    preferred_location: int = constants.KFD_IOCTL_SVM_LOCATION_UNDEFINED
    prefetch_location: int = constants.KFD_IOCTL_SVM_LOCATION_UNDEFINED
    flags: int = constants.KFD_IOCTL_SVM_FLAG_HOST_ACCESS | constants.KFD_IOCTL_SVM_FLAG_COHERENT
    granularity: int = 9  # as a power of two, in pages
    access: dict[int, int] = field(default_factory=dict)  # by GPU id; NO_ACCESS if absent


@dataclass
class SvmRange:
    """Consecutive pages with the same attributes and backing, like Linux's `svm_range`."""

    region: Region
    buffer: Buffer | None = None  # a reference, if the pages have moved to the shared memory
    attributes: SvmAttributes = field(default_factory=SvmAttributes)


class ManagedMemory:
    """The SVM ranges of one process, which never overlap."""

    def __init__(
        self,
        service: Channel,
        spaces: dict[int, AddressSpace],
        state: Struct,
        allocations: AllocationTracker | None,
    ) -> None:
        """`state` gets the bounds of all the ranges, so that the shim reports a munmap between them."""
        self._service = service
        self._spaces = spaces
        self._state = state
        self._allocations = allocations
        self._ranges: list[SvmRange] = []  # in order

    def attributes(self, start: int, end: int) -> list[SvmAttributes]:
        """The attributes of each part of [start, end), with the defaults for parts that have none."""
        ranges = self._ranges[self._overlap(start, end)]
        return [part.attributes for part in ranges] + [SvmAttributes() for _ in _gaps(ranges, start, end)]

    def add_buffer(self, start: int, buffer: Buffer) -> None:
        """Notes that the pages at `start` are now the buffer's. Takes over a reference to it."""
        self.forget(start, start + buffer.size)
        self._replace(start, start + buffer.size, [SvmRange(buffer.region(start, writable=True), buffer)])

    def drop_stale_buffers(self, start: int, end: int) -> None:
        """Notes that the pages are the process's own again: the C library can unmap without the shim."""
        if any(part.buffer for part in self._ranges[self._overlap(start, end)]):
            self.forget(start, end)

    def cover(self, start: int, end: int) -> list[SvmRange]:
        """Returns ranges that make up exactly [start, end). After changing their attributes, call `apply`."""
        ranges = self._cut_out(start, end)
        for first, last in _gaps(ranges, start, end):
            ranges.append(SvmRange(Region(first, last - first, first, remote=self._service)))
        self._replace(start, end, sorted(ranges, key=lambda part: part.region.start))
        return ranges

    def apply(self, part: SvmRange) -> None:
        """Maps or unmaps a range on each GPU, as its attributes say."""
        is_read_only = part.attributes.flags & constants.KFD_IOCTL_SVM_FLAG_GPU_RO
        region = part.region._replace(writable=not is_read_only)
        for gpu_id, access in part.attributes.access.items():
            if access == NO_ACCESS:
                self._spaces[gpu_id].unmap(region.start, region.size)
            else:
                self._spaces[gpu_id].map(region)

    def forget(self, start: int, end: int) -> None:
        """Takes [start, end) away from every GPU, and drops its attributes and buffers."""
        if self._allocations and self._ranges[self._overlap(start, end)]:
            self._allocations.unmapped(start, end)
        for part in self._cut_out(start, end):
            for gpu_id in part.attributes.access:
                self._spaces[gpu_id].unmap(part.region.start, part.region.size)
            if part.buffer:
                part.buffer.release()
        self._replace(start, end, [])

    def _overlap(self, start: int, end: int) -> slice:
        first = bisect.bisect_right(self._ranges, start, key=lambda part: part.region.end)
        return slice(first, bisect.bisect_left(self._ranges, end, key=lambda part: part.region.start))

    def _cut_out(self, start: int, end: int) -> list[SvmRange]:
        """Splits the ranges that cross `start` or `end`, and returns those in between."""
        for edge in (start, end):
            across = self._overlap(edge, edge)
            for part in self._ranges[across]:
                whole = part.region
                buffer = part.buffer.hold() if part.buffer else None
                part.region = whole.part(whole.start, edge)
                rest = SvmRange(whole.part(edge, whole.end), buffer, copy.deepcopy(part.attributes))
                self._ranges.insert(across.stop, rest)
        return self._ranges[self._overlap(start, end)]

    def _replace(self, start: int, end: int, ranges: list[SvmRange]) -> None:
        self._ranges[self._overlap(start, end)] = ranges
        self._state.managed_start = self._ranges[0].region.start if self._ranges else 0
        self._state.managed_end = self._ranges[-1].region.end if self._ranges else 0


def _gaps(ranges: list[SvmRange], start: int, end: int) -> list[tuple[int, int]]:
    """The start and end of each part of [start, end) that no range covers."""
    starts = [start, *(part.region.end for part in ranges)]
    ends = [*(part.region.start for part in ranges), end]
    return [(first, last) for first, last in zip(starts, ends, strict=True) if first < last]
