"""A software TLB: each memory instruction has an entry, with the whole region that it used last."""

from rocjitsu.engine.abi.requests import Request, ask
from rocjitsu.engine.abi.slots import AccessSlot, HandlerFrame
from rocjitsu.engine.abi.state import SCRATCH_BUFFER, TLB_ENTRIES, TlbEntry, WaveState, WorkgroupState
from rocjitsu.engine.accesses.regions import RegionRow, rows_up_to, scratch_pointer
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.control import leave, parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I64, U32, U64, Mask, where
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE


def assigned_entry(frame: HandlerFrame) -> TlbEntry:
    """The entry that an `AccessSlot` names."""
    return TlbEntry(frame.workgroup.tlb + AccessSlot(frame.slot).tlb_offset)


def hashed_entry(frame: HandlerFrame) -> TlbEntry:
    """An entry for any other slot, chosen by the slot's address."""
    return TlbEntry(frame.workgroup.tlb + ((frame.slot.address >> 3) % TLB_ENTRIES) * TlbEntry.SIZE)


def _extent(entry: TlbEntry, writing: bool) -> U64:
    return entry.writable if writing else entry.readable


def hits(entry: TlbEntry, address: U64, size: int, writing: bool) -> Mask:
    offset, limit = address - entry.start, _extent(entry, writing)
    return (offset < limit) & (offset + size <= limit)


def host_pointer(entry: TlbEntry, address: U64) -> Pointer:
    return entry.backing + (address - entry.start)


def offset_range(entry: TlbEntry, base: U64, size: int, writing: bool) -> tuple[I64, I64]:
    """The lowest and highest 32-bit offset from `base` at which an access of `size` bytes hits."""
    first = (entry.start - base).view(I64)
    return first.max(0), (first + _extent(entry, writing).view(I64)).min(1 << 32) - size


def refill_on_miss(workgroup: WorkgroupState, entry: TlbEntry, address: U64, lanes: int) -> None:
    with when(~hits(entry, address, 1, writing=False), likely=False):
        refill_tlb(lanes).call(U32, workgroup.pointer, entry.pointer, address)


@routine
def refill_tlb(lanes: int) -> None:
    """Set an entry to the last region that starts at or below an address."""
    workgroup, entry = WorkgroupState(parameter(Pointer)), TlbEntry(parameter(Pointer))
    address = parameter(U64)

    def fill(start: U64 | int, size: U64, backing: Pointer, writable: U64) -> None:
        entry.start, entry.readable, entry.backing = start, size, backing
        entry.writable = where(writable != 0, size, 0)
        leave(U32(0))

    with when(address >= LDS_APERTURE):
        fill(LDS_APERTURE, workgroup.lds_bytes.to(U64), workgroup.lds, U64(1))
    with when(address >= SCRATCH_BUFFER):
        size = (workgroup.scratch_bytes * lanes).to(U64) * workgroup.wave_count.to(U64)
        fill(SCRATCH_BUFFER, size, workgroup.scratch, U64(1))

    below = rows_up_to(workgroup.regions, workgroup.region_count, address)
    with when(below != 0):
        row = RegionRow(workgroup.regions + (below - 1) * RegionRow.SIZE)
        fill(row.start, row.size, row.backing, row.writable)
    leave(U32(0))


@routine
def locate_for_update(size: int, lanes: int) -> None:
    """Give the host address of one lane's atomic, or null if only Python can say what becomes of it."""
    wave, workgroup = WaveState(parameter(Pointer)), WorkgroupState(parameter(Pointer))
    entry, address, lane = TlbEntry(parameter(Pointer)), parameter(U64), parameter(U32)
    if size == 4:
        with when(address - SCRATCH_APERTURE < workgroup.scratch_bytes.to(U64)):
            leave(scratch_pointer(wave, address.to(U32), lane, lanes))
    for attempt in range(2):
        if attempt:
            ask(workgroup, Request.REFRESH_REGIONS)
        refill_on_miss(workgroup, entry, address, lanes)
        with when(hits(entry, address, size, writing=True)):
            leave(host_pointer(entry, address))
    leave(Pointer(0))
