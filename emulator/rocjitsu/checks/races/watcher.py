"""Places the race check's probes, and turns their complaints into findings."""

from collections.abc import Iterable, Iterator, Sequence

from rocjitsu.checks.notes import Sheets
from rocjitsu.checks.races import ordering, probes
from rocjitsu.checks.races.history import GLOBAL_EVENTS, LDS_EVENTS, Event, History, Kind, Notes, Shared
from rocjitsu.checks.sites import MOST_COMPLAINTS, MOST_SITES, Complaints, Site, Sites
from rocjitsu.checks.traffic import access_in_words, traffic_of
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
from rocjitsu.isa.traits import Direction
from rocjitsu.memory.host import address_of, reserve

_PAST = {Kind.READ: "read", Kind.ATOMIC_READ: "read atomically", Kind.WRITE: "wrote"}


class RaceWatcher(Plugin):
    def __init__(self, kernel: InstrumentedKernel, history: History) -> None:
        self.target, self.history, self.sites = kernel.target, history, Sites(kernel)
        self.conflicts = ordering.conflicts(kernel.target)
        self.guesses = reserve(MOST_SITES)

    def at_start(self) -> Iterable[Callback]:
        return [Callback(probes.start_wave_for_races())]

    def in_block(self, block: Sequence[tuple[int, DecodedOp]], mode: int) -> Iterator[tuple[int, Callback]]:
        for pc, step in block:
            if (instruction := step.instruction) is None:
                continue
            if instruction.name in ordering.BARRIERS:
                yield pc, Callback(probes.count_barrier(*ordering.BARRIERS[instruction.name]))
            elif ordering.is_release_fence(self.target, instruction):
                yield pc, Callback(probes.note_fence())
            elif (traffic := traffic_of(step)) and (traffic.encoding != "SCRATCH" or traffic.lds_size):
                kind = ordering.kind_of(self.target, instruction, traffic)
                signals = ordering.may_signal(self.target, kind, traffic)
                routine = probes.check_for_races(
                    step.form, int(kind), traffic.encoding == "FLAT", signals, traffic.lds_size > 0
                )
                yield pc, self.sites.probe(routine, Site(pc, step, BlockKey(block[0][0], mode)))
                if ordering.observes(instruction, kind):
                    yield pc + len(step.code), Callback(probes.note_observation(traffic.encoding != "DS"))

    def begin(self, launch: Launch) -> DispatchMonitor:
        return _RaceWatch(self, launch)


class _RaceWatch(DispatchMonitor):
    def __init__(self, watcher: RaceWatcher, launch: Launch) -> None:
        self._watcher, self._history, self._sites = watcher, watcher.history, watcher.sites
        self._across = launch.workgroups
        self._dispatch, self._first_event = (
            next(self._history.dispatches),
            self._history.shared.events_reserved,
        )
        self._rivals: dict[Fault, tuple[int, int]] = {}  # the two sites of each
        self._sheets = Sheets(self._history.sheets)
        self._complaints = Complaints(lambda workgroup: self._sheets.of(workgroup) + Notes.tallies.offset)

    def admit(self, workgroup: RunningWorkgroup) -> int:
        notes = Notes.at(self._sheets.of(workgroup))
        notes.shared, notes.conflicts = self._history.address, self._watcher.conflicts
        notes.dispatch, notes.first_event, notes.next_event = self._dispatch, self._first_event, 0
        notes.guesses = address_of(self._watcher.guesses)
        notes.across_x, notes.across_y, _ = self._across
        return self._sheets.of(workgroup)

    def answer(self, workgroup: RunningWorkgroup, first: int, second: int, third: int) -> int:
        (site, in_lds), address = divmod(first, MOST_COMPLAINTS), third
        number, lane, size = second >> 16, second >> 8 & 0xFF, second & 0xFF
        if in_lds:
            events, place = (
                self._sheets.of(workgroup) + Notes.lds_events.offset,
                f"offset {address - LDS_APERTURE} of the LDS",
            )
        else:
            events, place = self._history.address + Shared.events.offset, f"{address:#x}"
        event = Event.at(events + number % (LDS_EVENTS if in_lds else GLOBAL_EVENTS) * Event.SIZE)
        rival, (kind, wave) = Event.copy_of(bytes(event)), divmod(event.kind_and_wave, 1 << 8)
        if event.number != number:  # it has just been forgotten
            return 0

        rest, x = divmod(rival.workgroup, self._across[0])
        z, y = divmod(rest, self._across[1])
        fault = self._sites.fault(site, workgroup, FaultKind.RACE, "")
        who, remedy = (
            ("wave", "barrier") if (x, y, z) == fault.workgroup else ("workgroup", "fence and atomic")
        )
        access = access_in_words(self._sites[site].step, size, address)
        done = _PAST.get(kind, "changed atomically")
        cause = f"{access} at {place}, which another {who} {done} with no {remedy} between"
        other = Related(
            "the other access", self._sites[rival.site].pc, self._sites.text(rival.site), (x, y, z), wave
        )
        fault = fault._replace(cause=cause, lane=lane, address=address, related=other)
        self._rivals.setdefault(fault, (site, rival.site))
        return self._complaints.uphold(workgroup, first, fault)

    def end(self, fault: Fault | None, is_cut_short: bool) -> list[Fault]:
        findings = list(self._complaints.close())
        self._sheets.give_back()
        return [each for each in findings if not self._is_excused(*self._rivals[each._replace(times=1)])]

    def _is_excused(self, *sites: int) -> bool:
        """Whether one is only the first guess of a compare-and-swap, and the other an atomic."""
        traffic = (traffic_of(self._sites[site].step) for site in sites)
        has_atomic = any(each and each.direction is Direction.UPDATE for each in traffic)
        return has_atomic and any(self._watcher.guesses[site] for site in sites)
