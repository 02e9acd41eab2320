"""Places the memory check's probes, and turns their complaints into findings."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from rocjitsu.checks.memory import twin, wording
from rocjitsu.checks.memory.ledger import Allocation, Ledger
from rocjitsu.checks.memory.notes import AIMS, Complaint, Notes, Origin, WaveNotes
from rocjitsu.checks.memory.probes import check_access, start_wave
from rocjitsu.checks.memory.zones import Zone
from rocjitsu.checks.notes import NotePool, Sheets
from rocjitsu.checks.sites import MOST_COMPLAINTS, MOST_SITES, Complaints, Site, Sites
from rocjitsu.checks.traffic import access_in_words, family_of, traffic_of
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
from rocjitsu.isa.apertures import LDS_APERTURE
from rocjitsu.isa.branches import TRANSFERS, Transfer
from rocjitsu.isa.semantics import atomics, barriers, control, hardware_registers
from rocjitsu.isa.semantics.definitions import Flow
from rocjitsu.isa.traits import Direction
from rocjitsu.memory.host import address_of, reserve

_POOL = NotePool(Notes.SIZE)
# To run these a second time would be seen, or would give something else.
_UNREPEATABLE = {barriers.__name__, control.__name__, hardware_registers.__name__}
# s_add_pc_i64 is a JUMP whose distance may be in a register.
_JUMPS = (Transfer.JUMP, Transfer.JUMP_TO_REGISTER, Transfer.CALL_TO_REGISTER)


def _is_arithmetic(step: DecodedOp) -> bool:
    if step.form is None:
        return step.flow is Flow.NO_EFFECT
    return (
        step.flow is Flow.ONWARD and family_of(step.form.name) not in _UNREPEATABLE and not traffic_of(step)
    )


def _may_turn(step: DecodedOp) -> bool:
    """Whether registers decide where the wave goes next."""
    return step.flow is Flow.BRANCH or bool(step.form and TRANSFERS.get(step.form.name) in _JUMPS)


class MemoryWatcher(Plugin):
    def __init__(self, kernel: InstrumentedKernel, ledger: Ledger, only_copies: bool) -> None:
        self.kernel, self.ledger, self.only_copies = kernel, ledger, only_copies
        self.sites = Sites(kernel)
        self.detours = reserve(8 * MOST_SITES)
        self.state_bytes = kernel.wave_bytes

    def at_start(self) -> Iterable[Callback]:
        return [Callback(start_wave())]

    def in_block(self, block: Sequence[tuple[int, DecodedOp]], mode: int) -> Iterator[tuple[int, Callback]]:
        place = BlockKey(block[0][0], mode)
        for is_arithmetic, members in groupby(block, key=lambda member: _is_arithmetic(member[1])):
            stretch = list(members)
            if not is_arithmetic:
                for pc, step in stretch:
                    if routine := self._routine_for(step, mode):
                        yield pc, self.sites.probe(routine, Site(pc, step, place))
            elif mode & PLUGIN_MODE_BIT:
                yield stretch[0][0], self._repetition([step for _, step in stretch])

    def begin(self, launch: Launch) -> DispatchMonitor:
        return _MemoryWatch(self, launch)

    def detour(self, workgroup: RunningWorkgroup, site: Site) -> int:
        """The record of a site's probe in the closely watched form of its block."""
        place = site.block._replace(mode=site.block.mode | PLUGIN_MODE_BIT)
        routine = self._routine_for(site.step, place.mode)
        assert routine
        return self.kernel.callback_slot(workgroup, place, site.pc, routine)

    def _routine_for(self, step: DecodedOp, mode: int) -> Routine | None:
        if step.form is None:
            return None
        traffic = traffic_of(step)
        is_swap = bool(traffic and traffic.operation is atomics.swap)
        if not mode & PLUGIN_MODE_BIT:
            return traffic and check_access(step.form, is_swap)
        if traffic:
            return twin.follow_access(step.form, traffic.direction.value, is_swap)
        return twin.follow_control(step.form, _may_turn(step))

    def _repetition(self, steps: list[DecodedOp]) -> Callback:
        high, low = divmod(self.kernel.replayable(steps), 1 << 32)
        return Callback(twin.repeat_arithmetic(self.kernel.lanes), [low, high])


class _MemoryWatch(DispatchMonitor):
    def __init__(self, watcher: MemoryWatcher, launch: Launch) -> None:
        self._watcher, self._sites, self._ledger = watcher, watcher.sites, watcher.ledger
        self._lds_bytes = launch.lds_bytes
        self._scratch_bytes = max(launch.scratch_bytes, watcher.kernel.descriptor.scratch_bytes)
        self._sheets = Sheets(_POOL)
        self._complaints = Complaints(lambda workgroup: self._sheets.of(workgroup) + Notes.tallies.offset)
        self._in_use: dict[RunningWorkgroup, object] = {}
        self._ledger.shared(launch.kernarg)  # the host writes arguments straight into VRAM

    def admit(self, workgroup: RunningWorkgroup) -> int:
        address, notes = self._sheets.of(workgroup), self._notes(workgroup)
        notes.detours, notes.only_copies = address_of(self._watcher.detours), self._watcher.only_copies
        notes.state_bytes = self._watcher.state_bytes
        notes.scratch_bytes = self._scratch_bytes + -self._scratch_bytes % 4
        lds = Zone.at(address + Notes.lds.offset)
        lds.start, lds.size, lds.shadow = LDS_APERTURE, self._lds_bytes, address + Notes.lds_shadow.offset
        self._show_zones(workgroup)
        return address

    def answer(self, workgroup: RunningWorkgroup, first: int, second: int, third: int) -> int:
        site, complaint = divmod(first, MOST_COMPLAINTS)
        size, lane = divmod(second, 1 << 8)
        match Complaint(complaint):
            case Complaint.WANTS_TWIN:
                return self._watcher.detour(workgroup, self._sites[site])
            case Complaint.WANTS_ZONES:
                self._show_zones(workgroup)
                return 0
            case Complaint.OUTSIDE:
                fault = self._outside(workgroup, site, third, size)
            case Complaint.UPDATES_UNWRITTEN:
                fault = self._unwritten(workgroup, site, third, size)
            case Complaint.USES_UNWRITTEN:
                return self._complaints.uphold(workgroup, first, self._use(workgroup, site, lane % MAX_LANES))
        return self._complaints.uphold(workgroup, first, fault and fault._replace(lane=lane, address=third))

    def end(self, fault: Fault | None, is_cut_short: bool) -> list[Fault]:
        findings = list(self._complaints.close())
        self._sheets.give_back()
        if fault and fault.kind is FaultKind.MEMORY and fault.pc not in {each.pc for each in findings}:
            findings += self._explain(fault)
        return findings

    def _notes(self, workgroup: RunningWorkgroup) -> Any:
        return Notes.at(self._sheets.of(workgroup))

    def _show_zones(self, workgroup: RunningWorkgroup) -> None:
        notes = self._notes(workgroup)
        notes.changes, notes.changes_seen = ctypes.addressof(self._ledger.changes), self._ledger.changes.value
        table, _ = self._in_use[workgroup] = self._ledger.snapshot()
        gap = Zone.at(ctypes.addressof(notes.unchecked))
        gap.size = gap.clean = 0
        notes.zones, notes.zone_count = table.address, table.rows
        nowhere = (ctypes.c_uint64 * AIMS).from_buffer(notes.aims)
        nowhere[:] = [ctypes.addressof(notes.nowhere)] * AIMS

    def _outside(self, workgroup: RunningWorkgroup, site: int, address: int, size: int) -> Fault | None:
        access = access_in_words(self._sites[site].step, size, address)
        if address >= SCRATCH_BUFFER:
            place = wording.outside_private(address, self._lds_bytes, self._scratch_bytes)
            return self._sites.fault(site, workgroup, FaultKind.OUT_OF_BOUNDS, f"{access} {place}")
        allocation = self._ledger.nearest(address)
        if allocation is None or allocation.holds(address, size):  # the ledger has changed meanwhile
            return None
        kind, place = wording.outside(allocation, address, size)
        return _of(allocation, self._sites.fault(site, workgroup, kind, f"{access} {place}"))

    def _explain(self, fault: Fault) -> Iterator[Fault]:
        """Say which allocation an access was meant for that found no memory at all."""
        address = fault.address or 0
        allocation = self._ledger.nearest(address)
        if allocation and not allocation.holds(address, 1) and fault.lane is not None:
            kind, place = wording.outside(allocation, address, 1)
            yield _of(
                allocation, fault._replace(kind=kind, cause=f"{fault.cause.partition(' at ')[0]} {place}")
            )

    def _unwritten(self, workgroup: RunningWorkgroup, site: int, address: int, size: int) -> Fault | None:
        allocation = self._ledger.nearest(address) if address < SCRATCH_BUFFER else None
        if allocation and allocation.was_written_unseen(address):
            allocation.trust()
            return None
        access = access_in_words(self._sites[site].step, size, address)
        cause = f"{access} {wording.unwritten(allocation, address)}"
        return _of(allocation, self._sites.fault(site, workgroup, FaultKind.UNINITIALIZED, cause))

    def _use(self, workgroup: RunningWorkgroup, site: int, lane: int) -> Fault | None:
        """Blame the latest read of unwritten bytes: that of the same lane, if it has made one."""
        notes = self._sheets.of(workgroup)
        own = notes + Notes.waves.offset + workgroup.current_wave * WaveNotes.SIZE + WaveNotes.origins.offset
        origin = Origin.at(own + lane * Origin.SIZE)
        if not origin.site:
            origin = Origin.at(notes + Notes.latest_origin.offset)
        fault = self._unwritten(workgroup, origin.site - 1, origin.address, origin.size)
        if fault is None:
            return None
        traffic = traffic_of(self._sites[site].step)
        part = (
            "the branch"
            if not traffic
            else "the load"
            if traffic.direction is Direction.READ
            else "the store"
        )
        use = Related(f"{part} that depends on it", self._sites[site].pc, self._sites.text(site))
        return fault._replace(wave=origin.wave, lane=origin.lane, address=origin.address, related=use)


def _of(allocation: Allocation | None, fault: Fault) -> Fault:
    return fault._replace(allocation=(allocation.start, allocation.size)) if allocation else fault
