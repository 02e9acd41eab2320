"""Finding the memory behind a GPU address, in native code."""

from rocjitsu.engine.handlers.requests import ask
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.state import SCRATCH_BUFFER, GroupState, Request, WaveState, Window
from rocjitsu.ir.control import forever, leave, parameter, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import I64, U32, U64, Mask, where
from rocjitsu.isa.apertures import APERTURE_BYTES, LDS_APERTURE, SCRATCH_APERTURE


def extent(window: Window, writing: bool) -> U64:
    return window.writable if writing else window.readable


def holds(window: Window, address: U64, size: int, writing: bool) -> Mask:
    offset, limit = address - window.start, extent(window, writing)
    return (offset < limit) & (offset + size <= limit)


def host_pointer(window: Window, address: U64) -> Pointer:
    return window.backing + (address - window.start)


def offset_range(window: Window, base: U64, size: int, writing: bool) -> tuple[I64, I64]:
    """The lowest and highest 32-bit offset from `base` at which `size` bytes lie in a window."""
    first = (window.start - base).view(I64)
    return first.max(0), (first + extent(window, writing).view(I64)).min(1 << 32) - size


def in_aperture(address: U64, aperture: int) -> Mask:
    return address - aperture < APERTURE_BYTES


def scratch_pointer(state: WaveState, offset: U32, lane: U32, lanes: int) -> Pointer:
    return state.scratch + (offset // 4 * lanes + lane) * 4 + offset % 4


def rows_up_to(table: Pointer, rows: U64, address: U64) -> U64:
    """How many rows of an address space's table start at or below an address."""
    below, above = Variable(U64(0)), Variable(rows)
    with forever() as loop:
        loop.stop_if(below.value == above.value)
        middle = (below.value + above.value) // 2
        is_below = Window(table + middle * Window.SIZE).start <= address
        below.value, above.value = (
            where(is_below, middle + 1, below.value),
            where(is_below, above.value, middle),
        )
    return below.value


def aim_unless_it_holds(group: GroupState, window: Window, address: U64, lanes: int) -> None:
    with when(~holds(window, address, 1, writing=False), likely=False):
        aim(lanes).call(U32, group.pointer, window.pointer, address)


@routine
def aim(lanes: int) -> None:
    """Set a window to the last region that starts at or below an address."""
    group, window, address = GroupState(parameter(Pointer)), Window(parameter(Pointer)), parameter(U64)

    def show(start: U64 | int, size: U64, backing: Pointer, writable: U64) -> None:
        window.start, window.readable, window.backing, window.writable = start, size, backing, size * writable
        leave(U32(0))

    with when(address >= LDS_APERTURE):
        show(LDS_APERTURE, group.lds_bytes.to(U64), group.lds, U64(1))
    with when(address >= SCRATCH_BUFFER):
        size = (group.scratch_bytes * lanes).to(U64) * group.wave_count.to(U64)
        show(SCRATCH_BUFFER, size, group.scratch, U64(1))

    below = rows_up_to(group.regions, group.region_count, address)
    with when(below != 0):
        row = Window(group.regions + (below - 1) * Window.SIZE)
        show(row.start, row.readable, row.backing, row.writable)
    leave(U32(0))


@routine
def locate_for_update(size: int, lanes: int) -> None:
    """The host address of one lane's atomic, or null if only Python can say what becomes of it."""
    state, group = WaveState(parameter(Pointer)), GroupState(parameter(Pointer))
    window, address, lane = Window(parameter(Pointer)), parameter(U64), parameter(U32)
    if size == 4:
        with when(address - SCRATCH_APERTURE < group.scratch_bytes.to(U64)):
            leave(scratch_pointer(state, address.to(U32), lane, lanes))
    for attempt in range(2):
        if attempt:
            ask(group, Request.REFRESH_REGIONS)
        aim_unless_it_holds(group, window, address, lanes)
        with when(holds(window, address, size, writing=True)):
            leave(host_pointer(window, address))
    leave(Pointer(0))
