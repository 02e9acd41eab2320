"""Places the race check's callbacks, and turns their reports into findings."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rocjitsu.checks.common.accesses import accesses_made_by, describe_access
from rocjitsu.checks.common.reports import DISMISSED, ConfirmedReports, site_and_kind
from rocjitsu.checks.common.sites import MAX_SITES, Site, SiteTable
from rocjitsu.checks.common.state_pool import WorkgroupStates
from rocjitsu.checks.races import callbacks, memory_model
from rocjitsu.checks.races.state import (
    GLOBAL_EVENTS,
    LDS_EVENTS,
    AccessEvent,
    AccessKind,
    GlobalHistory,
    RaceHistory,
    RaceState,
)
from rocjitsu.engine.instrumentation import (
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
    RunningWorkgroup,
)
from rocjitsu.isa.apertures import LDS_APERTURE
from rocjitsu.isa.instruction import Instruction
from rocjitsu.isa.properties import traits_of
from rocjitsu.isa.traits import Direction, Space, Trait
from rocjitsu.memory.host import address_of, reserve

_PAST_TENSE = {
    AccessKind.READ: "read",
    AccessKind.WRITE: "wrote",
    AccessKind.ATOMIC_READ: "read atomically",
    AccessKind.ATOMIC_WRITE: "changed atomically",
    AccessKind.ATOMIC_UPDATE: "changed atomically",
    AccessKind.ATOMIC_EXCHANGE: "changed atomically",
}


class RacePlugin(Plugin):
    """Puts a callback before each barrier, release fence, and access that another wave could share."""

    def __init__(self, kernel: InstrumentedKernel, history: RaceHistory) -> None:
        self._target, self.history, self.sites = kernel.target, history, SiteTable(kernel)
        self.conflicts = memory_model.conflicts(kernel.target)
        self.starts_cas_loop = reserve(MAX_SITES)

    def at_start(self) -> Iterable[Callback]:
        return [Callback(callbacks.start_race_check())]

    def in_block(self, block: Sequence[tuple[int, DecodedOp]], mode: int) -> Iterator[tuple[int, Callback]]:
        key = BlockKey(block[0][0], mode)
        for pc, op in block:
            if (instruction := op.instruction) is None:
                continue
            traits = traits_of(instruction.name)
            signals, awaits = traits.has(Trait.SIGNALS_BARRIER), traits.has(Trait.AWAITS_BARRIER)
            if signals or awaits:
                yield pc, Callback(callbacks.on_barrier(signals, awaits))
            elif memory_model.is_release_fence(self._target, instruction):
                yield pc, Callback(callbacks.on_release_fence())
            elif any(access.space is not Space.SCRATCH for access in accesses_made_by(op)):
                yield from self._around_access(Site(pc, op, key), instruction)

    def begin(self, launch: Launch) -> DispatchMonitor:
        return _RaceMonitor(self, launch)

    def _around_access(self, site: Site, instruction: Instruction) -> Iterator[tuple[int, Callback]]:
        pc, op, _ = site
        access, *lds_end = accesses_made_by(op)
        kind = memory_model.kind_of(self._target, instruction, access)
        releases = memory_model.may_release(self._target, kind, access.space)
        is_flat, is_copy = instruction.encoding == "FLAT", bool(lds_end)
        routine = callbacks.on_shared_access(op.form, kind, is_flat, releases, is_copy)
        yield pc, self.sites.add(site, routine)
        if memory_model.may_acquire(instruction, kind):
            yield pc + len(op.code), Callback(callbacks.after_atomic_read(access.space is not Space.LDS))


class _RaceMonitor(DispatchMonitor):
    """The race check of one dispatch."""

    def __init__(self, plugin: RacePlugin, launch: Launch) -> None:
        self._plugin, self._history, self._sites = plugin, plugin.history, plugin.sites
        self._workgroups_in_x, self._workgroups_in_y, _ = launch.workgroups
        self._dispatch = next(self._history.dispatch_numbers)
        self._first_event = self._history.native.events_reserved
        self._racing_sites: dict[Fault, tuple[int, int]] = {}
        self._states = WorkgroupStates(self._history.pool)
        self._reports = ConfirmedReports(self._states, RaceState.report_counters.offset)

    def admit(self, workgroup: RunningWorkgroup) -> int:
        address = self._states.of(workgroup)
        state = RaceState.at(address)
        state.global_history, state.conflicts = self._history.address, self._plugin.conflicts
        state.dispatch, state.first_event, state.next_event = self._dispatch, self._first_event, 0
        state.starts_cas_loop = address_of(self._plugin.starts_cas_loop)
        state.workgroups_in_x, state.workgroups_in_y = self._workgroups_in_x, self._workgroups_in_y
        return address

    def answer(self, workgroup: RunningWorkgroup, first: int, second: int, third: int) -> int:
        """Make a finding of what `CellVisitor.report_race` reports."""
        (site, in_lds), address = site_and_kind(first), third
        number, lane, size = second >> 16, (second >> 8) & 0xFF, second & 0xFF
        earlier = self._copy_of_event(workgroup, number, bool(in_lds))
        if earlier is None:
            return DISMISSED
        earlier_kind, earlier_wave = divmod(earlier.kind_and_wave, 1 << 8)
        row, x = divmod(earlier.workgroup, self._workgroups_in_x)
        z, y = divmod(row, self._workgroups_in_y)

        access = describe_access(self._sites[site].op, size, address)
        place = f"offset {address - LDS_APERTURE} of the LDS" if in_lds else f"{address:#x}"
        who, remedy = ("wave", "barrier") if (x, y, z) == workgroup.id else ("workgroup", "fence and atomic")
        did = _PAST_TENSE[earlier_kind]
        cause = f"{access} at {place}, which another {who} {did} with no {remedy} between"
        other_pc, other_assembly = self._sites[earlier.site].pc, self._sites.assembly(earlier.site)
        other = Related("the other access", other_pc, other_assembly, (x, y, z), earlier_wave)

        finding = self._sites.finding(site, workgroup, FaultKind.RACE, cause)
        finding = finding._replace(lane=lane, address=address, related=other)
        self._racing_sites.setdefault(finding, (site, earlier.site))
        return self._reports.confirm(workgroup, first, finding)

    def end(self, fault: Fault | None, is_cut_short: bool) -> list[Fault]:
        findings = self._reports.collect()
        self._states.release()
        return [finding for finding in findings if not self._is_suppressed(finding)]

    def _copy_of_event(self, workgroup: RunningWorkgroup, number: int, in_lds: bool) -> Any:
        """An `AccessEvent` that other threads cannot overwrite, or None if one just has."""
        if in_lds:
            events, capacity = self._states.of(workgroup) + RaceState.lds_events.offset, LDS_EVENTS
        else:
            events, capacity = self._history.address + GlobalHistory.events.offset, GLOBAL_EVENTS
        event = AccessEvent.at(events + (number % capacity) * AccessEvent.SIZE)
        copy = AccessEvent.copy_of(bytes(event))
        return copy if event.number == number else None

    def _is_suppressed(self, finding: Fault) -> bool:
        """Whether a race is only between an atomic and the load that starts a loop of compare-and-swap."""
        sites = self._racing_sites[finding._replace(times=1)]
        accesses = (access for site in sites for access in accesses_made_by(self._sites[site].op))
        has_atomic = any(access.direction is Direction.UPDATE for access in accesses)
        return has_atomic and any(self._plugin.starts_cas_loop[site] for site in sites)
