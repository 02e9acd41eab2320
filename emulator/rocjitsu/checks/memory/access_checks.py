"""Native code that holds an access to its valid range, and keeps the range's shadow memory up to date."""

from collections.abc import Callable
from functools import reduce
from operator import and_

from rocjitsu.checks.common.reports import report
from rocjitsu.checks.common.sites import SITE
from rocjitsu.checks.memory.range_lookup import RangeCache
from rocjitsu.checks.memory.ranges import ShadowByte, ValidRange
from rocjitsu.checks.memory.shadow_memory import extend_written_prefix
from rocjitsu.checks.memory.state import MemoryReport, MemoryState, UnwrittenRead
from rocjitsu.engine.instrumentation import (
    SCRATCH_BUFFER,
    CallbackFrame,
    ObservedAccess,
    OpForm,
    PassedAccess,
    in_aperture,
    routine,
)
from rocjitsu.ir.control import either, leave, set_bits, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import I32, U8, U32, U64, UNSIGNED, Int, Mask, where
from rocjitsu.ir.vectors import any_lane, every_lane, unpack_mask
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE
from rocjitsu.isa.traits import Direction

# A read outside the LDS gives zeros, and rocBLAS's hand-written kernels clear registers by reading here.
_SOURCE_OF_ZEROS = LDS_APERTURE + 0xF0_0000


def check_access(
    form: OpForm,
    frame: CallbackFrame,
    access: ObservedAccess,
    *,
    is_swap: bool = False,
    may_be_tainted: bool = False,
) -> U32:
    """Emit a call of `check_read`, `check_write` or `check_atomic`, and give its result."""
    check, option = {
        Direction.READ: (check_read, access.is_scalar),
        Direction.WRITE: (check_write, may_be_tainted),
        Direction.UPDATE: (check_atomic, is_swap),
    }[access.direction]
    passed = access if may_be_tainted else access._replace(dwords=())
    return passed.pass_to(frame, lambda shape: check(shape, option, form.config.fast_paths))


@routine
def check_read(shape: tuple[int, bool, int], is_scalar: bool, fast_paths: bool) -> None:
    """Give 1 if the load reads unwritten bytes. The state's `unwritten_mask` then says which."""
    check = _AccessCheck(shape, Direction.READ, fast_paths)
    frame, state, size = check.access.frame, check.state, check.size
    reads_unwritten = Variable(U32(0))
    state.unwritten_mask.store(U8(0).spread(size if is_scalar else size * check.access.shape.lanes))

    def read(lane: U32, address: U64, valid: ValidRange, shadow: Pointer) -> None:
        unwritten = check.unwritten_bytes(valid, address, shadow)
        with when(any_lane(unwritten)):
            reads_unwritten.value = U32(1)
            (state.unwritten_mask + lane * size).store(where(unwritten, U8(0xFF), 0))
            of_lane = UnwrittenRead(state.wave(frame.wave_index).unwritten_reads + lane * UnwrittenRead.SIZE)
            with when(any_lane(shadow.load(U8, size) == ShadowByte.NEVER_WRITTEN)):
                for latest in (of_lane, UnwrittenRead(state.latest_unwritten_read)):
                    latest.address, latest.site, latest.size = address, frame.field(SITE) + 1, size
                    latest.wave, latest.lane = frame.wave_index, lane

    # For the scalar unit, compilers round bytes up to a dword, and three dwords up to four.
    scalar_overrun = 4 if size == 16 else 3
    check.each_lane(read, allowed_overrun=scalar_overrun if is_scalar else 0)
    leave(reads_unwritten.value)


@routine
def check_write(shape: tuple[int, bool, int], may_be_tainted: bool, fast_paths: bool) -> None:
    """Give 1 + the first lane that stores tainted bytes to global memory, or 0 if none does.

    If the store `may_be_tainted`, its data is not zero in just the bytes that depend on unwritten memory.
    """
    check = _AccessCheck(shape, Direction.WRITE, fast_paths and not may_be_tainted)
    access, state, size = check.access, check.state, check.size
    escaping = Variable(U32(0))

    def tainted(lane: U32) -> Mask:
        return (access.staged(lane).load(U8, size) != 0) if may_be_tainted else Mask(False).spread(size)

    def is_lds_or_scratch(address: U64) -> Mask:
        return address >= SCRATCH_BUFFER

    def write(lane: U32, address: U64, valid: ValidRange, shadow: Pointer) -> None:
        # A use of memory that a copy has filled from unwritten memory is blamed on the load from the copy.
        in_global = where(state.only_copies != 0, U8(ShadowByte.NEVER_WRITTEN), ShadowByte.WRITTEN)
        if_tainted = where(is_lds_or_scratch(address), U8(ShadowByte.TAINTED), in_global)
        shadow.store(where(tainted(lane), if_tainted, ShadowByte.WRITTEN))
        with when(any_lane(tainted(lane)) & (if_tainted != ShadowByte.WRITTEN)):
            valid.written_prefix = valid.written_prefix.min(address - valid.start)

    check.each_lane(write)
    if may_be_tainted:
        for lane in set_bits(access.chosen):
            escapes = any_lane(tainted(lane)) & ~is_lds_or_scratch(access.address(lane))
            escapes &= state.only_copies == 0
            escaping.value = where(escapes & (escaping.value == 0), lane + 1, escaping.value)
    leave(escaping.value)


@routine
def check_atomic(shape: tuple[int, bool, int], is_swap: bool, fast_paths: bool) -> None:
    """Report an atomic on unwritten bytes, unless it is a swap, whose new value ignores the old. Give 0."""
    check = _AccessCheck(shape, Direction.UPDATE, fast_paths)
    is_suppressed = Variable(Mask(is_swap))

    def update(lane: U32, address: U64, valid: ValidRange, shadow: Pointer) -> None:
        with when(any_lane(check.unwritten_bytes(valid, address, shadow)) & ~is_suppressed.value):
            is_suppressed.value = Mask(True)  # One lane's report is enough.
            check.report(MemoryReport.ATOMIC_ON_UNWRITTEN, lane, address)
        shadow.store(U8(ShadowByte.WRITTEN).spread(check.size))

    check.each_lane(update)
    leave(U32(0))


class _AccessCheck:
    """Emits the parts that the routines for reads, writes and atomics have in common."""

    def __init__(self, shape: tuple[int, bool, int], direction: Direction, has_fast_path: bool) -> None:
        """Start the routine. It returns 0 here if no lane is active, or if the fast path applies."""
        self.access = access = PassedAccess.parameters(shape)
        self.size, self._direction = access.shape.size, direction
        self.state = MemoryState(access.frame.plugin_state)
        self._ranges = RangeCache(access.frame, self.state)
        with when(access.chosen == 0):
            leave(U32(0))
        if has_fast_path:
            self._fast_path()

    def each_lane(
        self, visit: Callable[[U32, U64, ValidRange, Pointer], None], allowed_overrun: int = 0
    ) -> None:
        """The reference path: report the first lane out of range, and visit those that have shadow memory."""
        has_reported = Variable(Mask(False))
        for lane in set_bits(self.access.chosen):
            address = self._per_lane_address(self.access.address(lane))
            valid = self._ranges.range_at(address)
            shadow = valid.shadow
            with when(valid.holds(address, self.size, valid.size) & ~shadow.is_null()):
                offset = address - valid.start + valid.lane_stride * lane.to(U64)
                visit(lane, address, valid, shadow + offset)
            is_deliberate = (address == _SOURCE_OF_ZEROS) & (self._direction is Direction.READ)
            is_inside = valid.holds(address, self.size - allowed_overrun, valid.size)
            with when(~(is_inside | is_deliberate | has_reported.value)):
                has_reported.value = Mask(True)
                self.report(MemoryReport.OUT_OF_RANGE, lane, address)

    def unwritten_bytes(self, valid: ValidRange, address: U64, shadow: Pointer) -> Mask:
        """For each byte that a lane accesses, whether it is unwritten or tainted."""
        is_in_prefix = valid.holds(address, self.size, valid.written_prefix)
        return (shadow.load(U8, self.size) != ShadowByte.WRITTEN) & ~is_in_prefix

    def report(self, kind: MemoryReport, lane: U32, address: U64) -> None:
        report(self.access.frame, self.state.report_counters, kind, lane | (self.size << 8), address)

    def _per_lane_address(self, address: U64) -> U64:
        """gfx90a also reaches scratch as a buffer that interleaves the lanes' dwords. Undo that layout."""
        frame, lanes = self.access.frame, self.access.shape.lanes
        in_wave = (address.to(U32) - frame.wave_index * frame.scratch_bytes * lanes).view(I32)
        dword = in_wave >> ((4 * lanes).bit_length() - 1)
        offset = ((dword << 2) | (in_wave & 3)).view(U32)
        return where(in_aperture(address, SCRATCH_BUFFER), offset.to(U64) + SCRATCH_APERTURE, address)

    def _fast_path(self) -> None:
        """Return 0 from the routine if all lanes are in one range, and read nothing unwritten."""
        access, size, lanes = self.access, self.size, self.access.shape.lanes
        first = access.chosen.trailing_zeros().to(U32)
        lows, inactive = access.low_offsets.load(U32, lanes), ~unpack_mask(access.chosen)
        address = access.address(first)
        valid = self._ranges.range_at(address)
        base = address - access.low_offsets.element_at(U32, first).to(U64)
        has_same_high = Mask(True)
        if access.shape.far:
            has_same_high = access.high_offsets.load(U32, lanes) == access.high_offsets.element_at(U32, first)

        def all_within(limit: U64) -> Mask:
            # Measuring from the first lane, which must be inside, keeps the comparison to 32 bits.
            below = (address - valid.start).min(address - base).to(U32)
            lowest = (address - base).to(U32) - below
            above = (valid.start + limit - size - address).min(0xFFFF_FFFF - (address - base)).to(U32)
            inside = (lows - lowest <= below + above) & has_same_high
            return valid.holds(address, size, limit) & every_lane(inside | inactive)

        with when(all_within(valid.written_prefix), likely=True):
            leave(U32(0))
        shadow = valid.shadow
        with when(all_within(valid.size) & ~shadow.is_null() & (valid.lane_stride == 0)):
            shadow_base = shadow + (base - valid.start)
            handle = self._mark_all_written if self._direction is Direction.WRITE else self._are_all_written
            with when(handle(shadow_base)):
                with when((shadow + valid.written_prefix).load(U8) == ShadowByte.WRITTEN):
                    extend_written_prefix().call(U32, valid.pointer)
                leave(U32(0))

    def _mark_all_written(self, shadow_base: Pointer) -> Mask:
        def mark(shadows: list[Pointer]) -> None:
            for shadow in shadows:
                shadow.store(U8(ShadowByte.WRITTEN).spread(self.size))

        self._visit_shadows(shadow_base, mark)
        return Mask(True)

    def _are_all_written(self, shadow_base: Pointer) -> Mask:
        kind: type[Int] = UNSIGNED[8 * min(self.size, 4)]
        dwords = self.size // 4 if self.size > 4 else 0
        written = kind(int.from_bytes(bytes([ShadowByte.WRITTEN]) * 4)).spread(dwords)
        common = Variable(written)

        def gather(shadows: list[Pointer]) -> None:
            common.value = reduce(and_, [shadow.load(kind, dwords) for shadow in shadows], common.value)

        self._visit_shadows(shadow_base, gather)
        return every_lane(common.value == written)

    def _visit_shadows(self, shadow_base: Pointer, visit: Callable[[list[Pointer]], None]) -> None:
        """Visit the active lanes' shadow memory: unrolled if all are active, and otherwise in a loop."""
        access = self.access

        def shadow(lane: U32 | int) -> Pointer:
            return shadow_base + (access.low_offsets + lane * 4).load(U32, volatile=True)

        def all_lanes() -> None:
            visit([shadow(lane) for lane in range(access.shape.lanes)])

        def some_lanes() -> None:
            for lane in set_bits(access.chosen):
                visit([shadow(lane)])

        either(access.chosen == -1, all_lanes, some_lanes)
