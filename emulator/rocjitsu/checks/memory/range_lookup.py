"""Native code that finds the valid range for an address."""

from rocjitsu.checks.common.sites import SITE
from rocjitsu.checks.memory.ranges import ShadowByte, ValidRange
from rocjitsu.checks.memory.shadow_memory import fill
from rocjitsu.checks.memory.state import RANGE_CACHE_ENTRIES, MemoryReport, MemoryState
from rocjitsu.engine.instrumentation import (
    SCRATCH_BUFFER,
    CallbackFrame,
    RegionRow,
    in_aperture,
    routine,
    rows_up_to,
)
from rocjitsu.ir.control import either, leave, parameter, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U64, where
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE


class RangeCache:
    """Remembers the range that a callback's site accessed last, since the next is mostly the same."""

    def __init__(self, frame: CallbackFrame, state: MemoryState) -> None:
        self._frame, self._state = frame, state
        self._entry = state.range_cache + (frame.field(SITE) % RANGE_CACHE_ENTRIES) * 8

    def range_at(self, address: U64) -> ValidRange:
        frame, state = self._frame, self._state

        def miss() -> list[Pointer]:
            found = find_range().call(Pointer, *frame.arguments, address)
            # The next wave has other scratch, and a new allocation may appear in a gap.
            is_uncacheable = found.address == state.wave(frame.wave_index).scratch.address
            is_uncacheable |= found.address == state.untracked.address
            self._entry.store(where(is_uncacheable, state.empty_range, found))
            return [found]

        last = ValidRange(self._entry.load(Pointer))
        (found,) = either(last.holds(address, 1, last.size), lambda: [last.pointer], miss, likely=True)
        return ValidRange(found)


@routine
def find_range() -> None:
    """Give the range to which an access at an address is held. It need not contain the address."""
    frame, address = CallbackFrame.parameters(), parameter(U64)
    state = MemoryState(frame.plugin_state)
    gap = ValidRange(state.untracked)
    with when(in_aperture(address, LDS_APERTURE)):
        leave(state.lds)
    with when(in_aperture(address, SCRATCH_APERTURE)):
        leave(_scratch(frame, state).pointer)
    with when(address >= SCRATCH_BUFFER):
        leave(state.empty_range)
    pages = ValidRange(state.variable_pages)
    with when(pages.holds(address, 1, pages.size)):
        leave(state.variables)
    with when(state.latest_version.load(U64) != state.range_table_version, likely=False):
        frame.ask(MemoryReport.NEEDS_RANGE_TABLE)
    with when(gap.holds(address, 1, gap.size)):
        leave(gap.pointer)

    index = rows_up_to(state.range_table, state.range_table_rows, address)
    gap_start = Variable(U64(0))
    with when(index != 0):
        row = RegionRow(state.range_table + (index - 1) * RegionRow.SIZE)
        with when(address - row.start < row.size):
            leave(where(row.writable != 0, row.backing, state.empty_range))
        gap_start.value = row.start + row.size

    # The table knows nothing of this memory, so all of it up to the next row counts as valid and written.
    following = RegionRow(state.range_table + index * RegionRow.SIZE)
    is_last = index == state.range_table_rows
    (gap_end,) = either(is_last, lambda: [U64(SCRATCH_BUFFER)], lambda: [following.start])
    is_below = address < pages.start
    gap.start = where(is_below, gap_start.value, gap_start.value.max(pages.start + pages.size))
    gap.size = gap.written_prefix = where(is_below, gap_end.min(pages.start), gap_end) - gap.start
    leave(gap.pointer)


def _scratch(frame: CallbackFrame, state: MemoryState) -> ValidRange:
    """The wave's scratch. Many waves never touch theirs, so it is cleared at the first access."""
    scratch = ValidRange(state.wave(frame.wave_index).scratch)
    with when(scratch.shadow.is_null(), likely=False):
        size = state.scratch_bytes * state.lanes
        scratch.shadow = state.scratch_shadow + frame.wave_index * size
        fill(scratch.shadow, size, ShadowByte.NEVER_WRITTEN)
        fill(frame.scratch, frame.scratch_bytes * state.lanes, 0)
    return scratch
