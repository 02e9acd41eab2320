"""Shared virtual memory: ranges of a process's own addresses that its GPUs may use as they are."""

import bisect
import copy
from dataclasses import dataclass, field

from rocjitsu.driver.abi import Struct, constants
from rocjitsu.driver.client.channel import Channel
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.gpu.checking import Ledger
from rocjitsu.memory.address_space import AddressSpace, Region

NO_ACCESS = constants.KFD_IOCTL_SVM_ATTR_NO_ACCESS


@dataclass
class Attributes:
    """Only access and the read-only flag have any effect, since no page ever migrates."""

    preferred_location: int = constants.KFD_IOCTL_SVM_LOCATION_UNDEFINED
    prefetch_location: int = constants.KFD_IOCTL_SVM_LOCATION_UNDEFINED
    flags: int = constants.KFD_IOCTL_SVM_FLAG_HOST_ACCESS | constants.KFD_IOCTL_SVM_FLAG_COHERENT
    granularity: int = 9  # as a power of two, in pages
    access: dict[int, int] = field(default_factory=dict)  # by GPU id; NO_ACCESS if absent


@dataclass
class Span:
    """Pages that are alike."""

    region: Region
    buffer: Buffer | None = None  # which it holds, if its pages have moved to the shared memory
    attributes: Attributes = field(default_factory=Attributes)


class ManagedMemory:
    def __init__(
        self, service: Channel, spaces: dict[int, AddressSpace], state: Struct, ledger: Ledger | None
    ) -> None:
        """The shim reads in `state` which addresses it must not unmap without telling."""
        self._service = service
        self._spaces = spaces
        self._state = state
        self._ledger = ledger
        self._spans: list[Span] = []  # in order

    def attributes(self, start: int, end: int) -> list[Attributes]:
        """Those of each part of a range."""
        spans = self._spans[self._overlap(start, end)]
        return [span.attributes for span in spans] + [Attributes() for _ in _gaps(spans, start, end)]

    def add_buffer(self, start: int, buffer: Buffer) -> None:
        """Note that the pages at `start` are now the buffer's. Takes over a hold on it."""
        self.forget(start, start + buffer.size)
        self._replace(start, start + buffer.size, [Span(buffer.region(start, writable=True), buffer)])

    def disown(self, start: int, end: int) -> None:
        """Note that the pages there are the process's own: the C library can unmap behind the shim."""
        if any(span.buffer for span in self._spans[self._overlap(start, end)]):
            self.forget(start, end)

    def cover(self, start: int, end: int) -> list[Span]:
        """Spans that make up exactly this range. After changing their attributes, call `apply`."""
        spans = self._cut_out(start, end)
        for first, last in _gaps(spans, start, end):
            spans.append(Span(Region(first, last - first, first, remote=self._service)))
        self._replace(start, end, sorted(spans, key=lambda span: span.region.start))
        return spans

    def apply(self, span: Span) -> None:
        region = span.region._replace(
            writable=not span.attributes.flags & constants.KFD_IOCTL_SVM_FLAG_GPU_RO
        )
        for gpu_id, access in span.attributes.access.items():
            if access == NO_ACCESS:
                self._spaces[gpu_id].unmap(region.start, region.size)
            else:
                self._spaces[gpu_id].map(region)

    def forget(self, start: int, end: int) -> None:
        if self._ledger and self._spans[self._overlap(start, end)]:
            self._ledger.unmapped(start, end)
        for span in self._cut_out(start, end):
            for gpu_id in span.attributes.access:
                self._spaces[gpu_id].unmap(span.region.start, span.region.size)
            if span.buffer:
                span.buffer.release()
        self._replace(start, end, [])

    def _overlap(self, start: int, end: int) -> slice:
        first = bisect.bisect_right(self._spans, start, key=lambda span: span.region.end)
        return slice(first, bisect.bisect_left(self._spans, end, key=lambda span: span.region.start))

    def _cut_out(self, start: int, end: int) -> list[Span]:
        for edge in (start, end):
            across = self._overlap(edge, edge)
            for span in self._spans[across]:
                whole, buffer = span.region, span.buffer.hold() if span.buffer else None
                span.region = whole.part(whole.start, edge)
                rest = Span(whole.part(edge, whole.end), buffer, copy.deepcopy(span.attributes))
                self._spans.insert(across.stop, rest)
        return self._spans[self._overlap(start, end)]

    def _replace(self, start: int, end: int, spans: list[Span]) -> None:
        self._spans[self._overlap(start, end)] = spans
        self._state.managed_start = self._spans[0].region.start if self._spans else 0
        self._state.managed_end = self._spans[-1].region.end if self._spans else 0


def _gaps(spans: list[Span], start: int, end: int) -> list[tuple[int, int]]:
    starts = [start, *(span.region.end for span in spans)]
    ends = [*(span.region.start for span in spans), end]
    return [(first, last) for first, last in zip(starts, ends, strict=True) if first < last]
