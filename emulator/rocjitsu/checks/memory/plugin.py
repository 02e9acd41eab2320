"""Places the memory check's callbacks, and turns their reports into findings."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from rocjitsu.checks.common.accesses import accesses_made_by, describe_access, is_in_aperture
from rocjitsu.checks.common.reports import DISMISSED, ConfirmedReports, site_and_kind
from rocjitsu.checks.common.sites import MAX_SITES, Site, SiteTable
from rocjitsu.checks.common.state_pool import StatePool, WorkgroupStates
from rocjitsu.checks.memory import callbacks, messages, shadow_wave
from rocjitsu.checks.memory.allocations import AllocationTable, TrackedAllocation, UnwrittenCopy
from rocjitsu.checks.memory.ranges import ValidRange
from rocjitsu.checks.memory.state import (
    RANGE_CACHE_ENTRIES,
    MemoryReport,
    MemoryState,
    MemoryWaveState,
    UnwrittenRead,
)
from rocjitsu.engine.instrumentation import (
    MAX_LANES,
    PLUGIN_MODE_BIT,
    SCRATCH_BUFFER,
    BlockKey,
    Callback,
    DecodedOp,
    DispatchMonitor,
    Fault,
    FaultKind,
    InstrumentedKernel,
    Launch,
    Plugin,
    Related,
    Routine,
    RunningWorkgroup,
)
from rocjitsu.isa.apertures import APERTURE_BYTES, LDS_APERTURE
from rocjitsu.isa.properties import traits_of
from rocjitsu.isa.semantics.definitions import Continuation
from rocjitsu.isa.traits import Direction, Trait, Transfer
from rocjitsu.memory.host import address_of, reserve

_POOL = StatePool(MemoryState.SIZE)
# The transfers for which registers may decide where the wave goes. A JUMP may take its distance from one.
_DATA_DEPENDENT = (Transfer.BRANCH, Transfer.JUMP, Transfer.JUMP_TO_REGISTER, Transfer.CALL_TO_REGISTER)


class MemoryPlugin(Plugin):
    """Gives each block two versions: one with `PLUGIN_MODE_BIT` also runs a shadow wave."""

    def __init__(
        self,
        kernel: InstrumentedKernel,
        name: str,
        origin: int,
        allocations: AllocationTable,
        only_copies: bool,
    ) -> None:
        """If the kernel `only_copies`, it passes on which bytes are unwritten, and that is no finding."""
        self.kernel, self.allocations, self.only_copies = kernel, allocations, only_copies
        self.name, self.origin = name, origin
        self.sites = SiteTable(kernel)
        self.shadow_slots = reserve(8 * MAX_SITES)
        self.wave_bytes = kernel.wave_bytes

    def at_start(self) -> Iterable[Callback]:
        return [Callback(callbacks.start_memory_check())]

    def in_block(self, block: Sequence[tuple[int, DecodedOp]], mode: int) -> Iterator[tuple[int, Callback]]:
        key, is_shadowed = BlockKey(block[0][0], mode), bool(mode & PLUGIN_MODE_BIT)
        for is_arithmetic, members in groupby(block, key=lambda member: _is_arithmetic(member[1])):
            if not is_arithmetic:
                for pc, op in members:
                    if routine := _routine_for(op, is_shadowed):
                        yield pc, self.sites.add(Site(pc, op, key), routine)
            elif is_shadowed:
                pcs, ops = zip(*members, strict=True)
                high, low = divmod(self.kernel.replayable(ops), 1 << 32)
                yield pcs[0], Callback(shadow_wave.shadow_arithmetic(self.kernel.lanes), [low, high])

    def begin(self, launch: Launch) -> DispatchMonitor:
        return _MemoryMonitor(self, launch)

    def shadow_slot(self, workgroup: RunningWorkgroup, site: Site) -> int:
        """The address of a site's callback in the version of its block that runs a shadow wave."""
        key = site.block._replace(mode=site.block.mode | PLUGIN_MODE_BIT)
        routine = _routine_for(site.op, is_shadowed=True)
        assert routine
        return self.kernel.callback_slot(workgroup, key, site.pc, routine)


def _is_arithmetic(op: DecodedOp) -> bool:
    """Whether an op changes nothing but registers, so that a shadow wave can repeat it."""
    if op.form is None:
        return op.flow is Continuation.NO_EFFECT
    has_side_effect = traits_of(op.form.name).has(Trait.SIDE_EFFECT)
    return op.flow is Continuation.ONWARD and not has_side_effect and not accesses_made_by(op)


def _routine_for(op: DecodedOp, is_shadowed: bool) -> Routine | None:
    """The routine of the callback before an op that is not arithmetic."""
    if op.form is None:
        return None
    if accesses := accesses_made_by(op):
        direction, _, _, atomic = accesses[0]
        if not is_shadowed:
            return callbacks.check_memory_instruction(op.form, atomic)
        if atomic:
            return shadow_wave.shadow_atomic(op.form, atomic)
        if len(accesses) == 2:
            return shadow_wave.shadow_copy(op.form)
        return (shadow_wave.shadow_load if direction is Direction.READ else shadow_wave.shadow_store)(op.form)
    if is_shadowed:
        may_diverge = traits_of(op.form.name).transfer in _DATA_DEPENDENT
        return shadow_wave.shadow_other_instruction(op.form, may_diverge)
    return None


class _MemoryMonitor(DispatchMonitor):
    """The memory check of one dispatch."""

    def __init__(self, plugin: MemoryPlugin, launch: Launch) -> None:
        self._plugin, self._sites, self._allocations = plugin, plugin.sites, plugin.allocations
        self._lds_bytes = launch.lds_bytes
        self._scratch_bytes = max(launch.scratch_bytes, plugin.kernel.descriptor.scratch_bytes)
        self._states = WorkgroupStates(_POOL)
        self._reports = ConfirmedReports(self._states, MemoryState.report_counters.offset)
        self._copies = ConfirmedReports(self._states, MemoryState.report_counters.offset)  # No findings yet.
        self._reached_host: set[UnwrittenCopy] = set()
        self._snapshots: dict[RunningWorkgroup, object] = {}  # Keeps alive what native code points to.
        self._allocations.shared(launch.kernarg)  # The host writes arguments straight into VRAM.

    def admit(self, workgroup: RunningWorkgroup) -> int:
        address = self._states.of(workgroup)
        state = MemoryState.at(address)
        state.shadow_slots = address_of(self._plugin.shadow_slots)
        state.only_copies, state.wave_bytes = self._plugin.only_copies, self._plugin.wave_bytes
        state.lanes = self._plugin.kernel.lanes
        state.scratch_bytes = self._scratch_bytes + (-self._scratch_bytes % 4)
        lds = ValidRange.at(address + MemoryState.lds.offset)
        lds.start, lds.size = LDS_APERTURE, self._lds_bytes
        lds.shadow = address + MemoryState.lds_shadow.offset
        self._refresh_range_table(workgroup)
        return address

    def answer(self, workgroup: RunningWorkgroup, first: int, second: int, third: int) -> int:
        site, kind = site_and_kind(first)
        size, lane = divmod(second, 1 << 8)
        address = third
        match MemoryReport(kind):
            case MemoryReport.NEEDS_SHADOW_SLOT:
                return self._plugin.shadow_slot(workgroup, self._sites[site])
            case MemoryReport.NEEDS_RANGE_TABLE:
                self._refresh_range_table(workgroup)
                return 0
            case MemoryReport.OUT_OF_RANGE:
                finding = self._out_of_range(workgroup, site, lane, address, size)
            case MemoryReport.ATOMIC_ON_UNWRITTEN:
                finding = self._unwritten(workgroup, site, lane, address, size)
            case MemoryReport.MISALIGNED_ATOMIC:
                place = messages.misaligned(address, size)
                finding = self._finding(workgroup, site, FaultKind.MISALIGNED, lane, address, size, place)
            case MemoryReport.COPY_OF_UNWRITTEN | MemoryReport.COPY_TO_HOST:
                copy = self._follow_copy(workgroup, site, lane, address)
                return self._copies.confirm(workgroup, first, copy.fault) if copy else DISMISSED
            case MemoryReport.USE_OF_UNWRITTEN:
                finding = self._use_of_unwritten(workgroup, site, lane % MAX_LANES)
        return self._reports.confirm(workgroup, first, finding) if finding else DISMISSED

    def end(self, fault: Fault | None, is_cut_short: bool) -> list[Fault]:
        findings = self._reports.collect()
        self._copies.collect()
        self._states.release()
        for copy in self._reached_host:
            self._allocations.on_finding(*copy)
        if fault and fault.kind is FaultKind.MEMORY and fault.pc not in {each.pc for each in findings}:
            findings += self._explain_memory_fault(fault)
        return findings

    def _refresh_range_table(self, workgroup: RunningWorkgroup) -> None:
        """Give a workgroup the current allocations, and drop what it has cached of earlier ones."""
        state, version = MemoryState.at(self._states.of(workgroup)), self._allocations.version
        state.latest_version, state.range_table_version = ctypes.addressof(version), version.value
        table, _ = self._snapshots[workgroup] = self._allocations.snapshot()
        gap = ValidRange.at(ctypes.addressof(state.untracked))
        gap.size = gap.written_prefix = 0
        state.range_table, state.range_table_rows = table.address, table.rows
        cache = (ctypes.c_uint64 * RANGE_CACHE_ENTRIES).from_buffer(state.range_cache)
        cache[:] = [ctypes.addressof(state.empty_range)] * RANGE_CACHE_ENTRIES

    def _out_of_range(
        self, workgroup: RunningWorkgroup, site: int, lane: int, address: int, size: int
    ) -> Fault | None:
        if address >= SCRATCH_BUFFER:
            allocation, kind = None, FaultKind.OUT_OF_BOUNDS
            place = messages.outside_lds_or_scratch(address, self._lds_bytes, self._scratch_bytes)
        else:
            allocation = self._allocations.nearest(address)
            if allocation is None or allocation.holds(address, size):  # The table has changed meanwhile.
                return None
            kind = _kind_of_misuse(allocation, address)
            place = messages.outside_allocation(allocation, address, size)
        finding = self._finding(workgroup, site, kind, lane, address, size, place)
        return finding._replace(allocation=_extent(allocation))

    def _finding(
        self,
        workgroup: RunningWorkgroup,
        site: int,
        kind: FaultKind,
        lane: int,
        address: int,
        size: int,
        place: str,
    ) -> Fault:
        cause = f"{describe_access(self._sites[site].op, size, address)} {place}"
        return self._sites.finding(site, workgroup, kind, cause)._replace(lane=lane, address=address)

    def _explain_memory_fault(self, fault: Fault) -> Iterator[Fault]:
        """Say which allocation an access was meant for that found no memory at all."""
        address = fault.address or 0
        allocation = self._allocations.nearest(address)
        if allocation and not allocation.holds(address, 1) and fault.lane is not None:
            access, _, _ = fault.cause.partition(" at ")
            cause = f"{access} {messages.outside_allocation(allocation, address, 1)}"
            kind = _kind_of_misuse(allocation, address)
            yield fault._replace(kind=kind, cause=cause, allocation=_extent(allocation))

    def _unwritten(
        self, workgroup: RunningWorkgroup, site: int, lane: int, address: int, size: int
    ) -> Fault | None:
        allocation = self._allocations.nearest(address) if address < SCRATCH_BUFFER else None
        if self._reaches_past_the_end(allocation, address, size):  # It had passed for a widened access.
            return self._out_of_range(workgroup, site, lane, address, size)
        if allocation and allocation.may_be_written_by_host(address):
            allocation.assume_written()
            return None
        place = messages.never_written(allocation, address)
        finding = self._finding(workgroup, site, FaultKind.UNINITIALIZED, lane, address, size, place)
        return finding._replace(allocation=_extent(allocation))

    def _reaches_past_the_end(self, allocation: TrackedAllocation | None, address: int, size: int) -> bool:
        if allocation:
            return address + size > allocation.end
        is_lds = is_in_aperture(address, LDS_APERTURE)
        return address % APERTURE_BYTES + size > (self._lds_bytes if is_lds else self._scratch_bytes)

    def _read_to_blame(self, workgroup: RunningWorkgroup, lane: int) -> Any:
        """The lane's latest `UnwrittenRead`, or the workgroup's if the lane has made none."""
        state = self._states.of(workgroup)
        wave = state + MemoryState.waves.offset + workgroup.current_wave * MemoryWaveState.SIZE
        read = UnwrittenRead.at(wave + MemoryWaveState.unwritten_reads.offset + lane * UnwrittenRead.SIZE)
        return read if read.site else UnwrittenRead.at(state + MemoryState.latest_unwritten_read.offset)

    def _use_of_unwritten(
        self, workgroup: RunningWorkgroup, site: int, lane: int, part: str = ""
    ) -> Fault | None:
        read = self._read_to_blame(workgroup, lane)
        finding = self._unwritten(workgroup, read.site - 1, read.lane, read.address, read.size)
        if finding is None:
            return None
        pc, op, _ = self._sites[site]
        use = Related(part or f"{_describe_user(op)} that depends on it", pc, self._sites.assembly(site))
        return finding._replace(wave=read.wave, related=use)

    def _follow_copy(
        self, workgroup: RunningWorkgroup, site: int, lane: int, address: int
    ) -> UnwrittenCopy | None:
        """Remember whose copy of unwritten bytes is now at an address, or that it has reached the host."""
        plugin, destination = self._plugin, self._allocations.nearest(address)
        if plugin.only_copies:
            read = self._read_to_blame(workgroup, lane)
            source = self._allocations.nearest(read.address)
            copy = source.copy_to_blame(read.address, read.address + read.size) if source else None
        elif fault := self._use_of_unwritten(workgroup, site, lane, "the store whose copy reached the host"):
            copy = UnwrittenCopy(fault, plugin.name, plugin.origin)
        else:
            copy = None
        if not (destination and destination.shadow and destination.holds(address, 1)):
            self._reached_host.update([copy] if copy else [])
        elif copy:
            destination.unwritten_copy = copy
        else:  # The host has written the source, after all.
            destination.assume_written()
        return copy


def _kind_of_misuse(allocation: TrackedAllocation, address: int) -> FaultKind:
    is_inside = allocation.distance_to(address) == 0
    return FaultKind.USE_AFTER_FREE if allocation.is_freed and is_inside else FaultKind.OUT_OF_BOUNDS


def _extent(allocation: TrackedAllocation | None) -> tuple[int, int] | None:
    return (allocation.start, allocation.size) if allocation else None


def _describe_user(op: DecodedOp) -> str:
    """The part that an instruction has in a use of unwritten memory."""
    if not (accesses := accesses_made_by(op)):
        return "the branch"
    return "the load" if accesses[0].direction is Direction.READ else "the store"
