"""The allocations of one process, exact to the byte, and which of their bytes have been written."""

import bisect
import ctypes
import mmap
import threading
from collections import Counter, deque

from rocjitsu.checks.memory.zones import Byte, Zone
from rocjitsu.memory.address_space import AddressSpace, Region, RegionTable
from rocjitsu.memory.host import address_of, reserve

QUARANTINE_BYTES = 256 << 20
NEARBY_BYTES = 1 << 30  # an address any further from an allocation is not put down to it
_REMEMBERED = 4096  # allocations whose memory has gone back to the runtime
_SMALLEST_HELD = 8192  # what even the smallest allocation takes up, with its red zone

_libc = ctypes.CDLL(None)


class Allocation:
    def __init__(self, start: int, size: int, block: Region, is_shadowed: bool) -> None:
        self.start, self.size, self.block = start, size, block
        self.is_freed = False
        self.shadow = reserve(size) if is_shadowed else None
        self.zone = Zone.new(start=start, size=size, clean=size)
        if self.shadow:
            self.zone.shadow, self.zone.clean = address_of(self.shadow), 0

    @property
    def end(self) -> int:
        return self.start + self.size

    def distance_to(self, address: int) -> int:
        return max(self.start - address, address + 1 - self.end, 0)

    def holds(self, address: int, size: int) -> bool:
        return not self.is_freed and self.start <= address <= self.end - size

    def was_written_unseen(self, address: int) -> bool:
        """The host can write VRAM directly. That shows in unwritten bytes nearby that are not zero."""
        if self.is_freed or not (self.shadow and self.zone.shadow):
            return True
        first = (address - self.start) // mmap.PAGESIZE * mmap.PAGESIZE
        size = min(mmap.PAGESIZE, self.size - first)
        # A kernel marks bytes before it writes them, so they are read first.
        content = ctypes.string_at(self.block.backing + self.start - self.block.start + first, size)
        states = self.shadow[first : first + size]
        return any(byte and state != Byte.WRITTEN for byte, state in zip(content, states, strict=True))

    def die(self) -> None:
        self.is_freed = True
        self.zone.size = self.zone.clean = 0
        if self.shadow:
            self.shadow.madvise(mmap.MADV_DONTNEED)

    def trust(self) -> None:
        """From now on, count all of it as written."""
        self.zone.shadow, self.zone.clean = 0, self.zone.size


class Ledger:
    """In `zones`, each allocation is a writable region whose backing is its `Zone`.

    What lies between the allocations in one of the driver's blocks is a region that is not writable.
    Addresses outside those blocks are none of its business.
    """

    def __init__(self) -> None:
        self.zones = AddressSpace()
        self.changes = ctypes.c_uint64()  # counts allocations, for kernels that are running meanwhile
        self._allocations: list[Allocation] = []  # in order, with those in quarantine
        self._tenants: Counter[Region] = Counter()  # of each block
        self._quarantine: deque[Allocation] = deque()
        self._quarantined_bytes = 0
        self._released: deque[Allocation] = deque(maxlen=_REMEMBERED)
        self._lock = threading.RLock()

    def allocated(self, address: int, size: int, block: Region, is_vram: bool) -> None:
        """The host writes its own memory unseen, so only VRAM has a shadow."""
        if not (size and block.start <= address <= block.end - size):
            return
        allocation = Allocation(address, size, block, is_shadowed=is_vram)
        if is_vram:  # so that anything but a zero proves a write that went unseen
            first = block.backing + address - block.start
            pages = ctypes.c_size_t(size + -size % mmap.PAGESIZE)
            _libc.madvise(ctypes.c_void_p(first), pages, mmap.MADV_REMOVE)
        with self._lock:
            self.unmapped(address, address + size)
            if not self._tenants[block]:
                self._fence_off(block.start, block.end)
            self._tenants[block] += 1
            bisect.insort(self._allocations, allocation, key=lambda each: each.start)
            self.zones.map(Region(address, size, ctypes.addressof(allocation.zone)))
            self.changes.value += 1

    def freed(self, address: int, may_hold: bool = True) -> bool:
        with self._lock:
            allocation = self._at(address)
            if allocation is None or allocation.start != address or allocation.is_freed:
                return False
            allocation.die()
            if not may_hold:  # it stays on record until its addresses are used again
                return False
            if allocation.size > QUARANTINE_BYTES:
                self._remove(allocation)
                return False
            self._quarantine.append(allocation)
            self._quarantined_bytes += max(allocation.size, _SMALLEST_HELD)
            return True

    def unmapped(self, start: int, end: int) -> None:
        with self._lock:
            for allocation in self._overlapping(start, end):
                allocation.die()
                self._remove(allocation)

    def next_to_release(self, urgently: bool) -> int:
        with self._lock:
            if self._quarantined_bytes <= (0 if urgently else QUARANTINE_BYTES):
                return 0
            allocation = self._quarantine.popleft()
            self._quarantined_bytes -= max(allocation.size, _SMALLEST_HELD)
            if self._at(allocation.start) is allocation:
                self._remove(allocation)
            return allocation.start

    def written(self, address: int, size: int) -> None:
        with self._lock:
            for allocation in self._overlapping(address, address + size):
                zone = allocation.zone
                first, end = max(address - zone.start, 0), min(address + size - zone.start, zone.size)
                if zone.shadow and end > zone.clean:
                    ctypes.memset(zone.shadow + first, Byte.WRITTEN, end - first)
                    zone.clean = end if first <= zone.clean else zone.clean

    def shared(self, address: int) -> None:
        with self._lock:
            if allocation := self._at(address):
                allocation.trust()

    def forget_all(self) -> None:
        with self._lock:
            self.unmapped(0, 1 << 64)
            self._released.clear()

    def nearest(self, address: int) -> Allocation | None:
        """The allocation that an address most likely was meant for, freed or not."""
        with self._lock:
            index = self._index_after(address)
            candidates = self._allocations[max(index - 1, 0) : index + 1]
            if self.zones.find(address) is None:  # the runtime may have given it back to the driver
                candidates += [each for each in reversed(self._released) if not each.distance_to(address)][:1]
        closest = min(candidates, key=lambda each: each.distance_to(address), default=None)
        return closest if closest and closest.distance_to(address) <= NEARBY_BYTES else None

    def snapshot(self) -> tuple[RegionTable, list[Allocation]]:
        """Native code may use the table, and the zones in it, for as long as both are kept."""
        with self._lock:
            return self.zones.table(), self._allocations[:]

    def _index_after(self, address: int) -> int:
        return bisect.bisect_right(self._allocations, address, key=lambda each: each.start)

    def _overlapping(self, start: int, end: int) -> list[Allocation]:
        candidates = self._allocations[max(self._index_after(start) - 1, 0) : self._index_after(end - 1)]
        return [each for each in candidates if each.end > start]

    def _at(self, address: int) -> Allocation | None:
        return next(iter(self._overlapping(address, address + 1)), None)

    def _fence_off(self, start: int, end: int) -> None:
        self.zones.map(Region(start, end - start, 0, writable=False))

    def _remove(self, allocation: Allocation) -> None:
        block = allocation.block
        del self._allocations[self._index_after(allocation.start) - 1]
        self._released.append(allocation)
        self._fence_off(allocation.start, allocation.end)
        self._tenants[block] -= 1
        if not self._tenants[block]:
            del self._tenants[block]
            self.zones.unmap(block.start, block.size)
