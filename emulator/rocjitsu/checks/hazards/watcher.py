"""`--check hazards`: holds each wave to the rules along the path that it really takes."""

import struct
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from rocjitsu.checks.hazards import probes
from rocjitsu.checks.hazards.counters import Stream
from rocjitsu.checks.hazards.passages import Known, Passages
from rocjitsu.checks.hazards.probes import Notes, WaveNotes
from rocjitsu.checks.hazards.rules import Hazard, State, lds_hazard
from rocjitsu.checks.hazards.streams import LdsUse, traffic_of
from rocjitsu.checks.hazards.wording import describe
from rocjitsu.checks.notes import NotePool, Sheets
from rocjitsu.checks.sites import Site, Sites
from rocjitsu.engine.instrumentation import (
    MAX_WAVES,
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
from rocjitsu.isa.semantics.definitions import Flow

_TALLY = struct.Struct("<Q")


@cache
def _pool() -> NotePool:
    return NotePool(Notes.SIZE)


class HazardWatcher(Plugin):
    def __init__(self, kernel: InstrumentedKernel) -> None:
        self.target, self.lanes = kernel.target, kernel.lanes
        self.passages = Passages(kernel.target, kernel.lanes)
        self.sites = Sites(kernel)
        self._can_load_to_lds = kernel.target.has_loads_to_lds

    def at_start(self) -> Iterable[Callback]:
        return [Callback(probes.start_wave_for_hazards())]

    def in_block(self, block: Sequence[tuple[int, DecodedOp]], mode: int) -> Iterator[tuple[int, Callback]]:
        start, reads = block[0][0], list[int]()
        code = [step.code for _, step in block if step.instruction and not step.problem]
        yield start, Callback(probes.enter_block(), [self.passages.add_block(start, code, reads)])
        for pc, step in block if self._can_load_to_lds else ():
            if not (step.instruction and step.form and step.flow is Flow.ONWARD):
                continue
            streams, lds = traffic_of(self.target, step.instruction)
            site = Site(pc, step, BlockKey(start, mode))
            if lds is LdsUse.LOAD and Stream.TENSOR not in streams:
                yield pc, self.sites.probe(probes.mark_load_to_lds(step.form), site)
            elif lds is LdsUse.READ:
                routine, fields = self.sites.probe(probes.check_lds_read(step.form), site)
                yield pc, Callback(routine, [*fields, len(reads)])
                reads.append(pc)

    def begin(self, launch: Launch) -> DispatchMonitor:
        return _HazardWatch(self)


class _HazardWatch(DispatchMonitor):
    def __init__(self, watcher: HazardWatcher) -> None:
        self._watcher, self._passages = watcher, watcher.passages
        self._sheets = Sheets(_pool())
        self._lock = threading.Lock()
        self._unremembered: dict[
            tuple[RunningWorkgroup, int], Known
        ] = {}  # the last such passage of each wave
        self._first: dict[int, Fault] = {}  # by PC
        self._times: Counter[int] = Counter()
        self._tallied: list[tuple[RunningWorkgroup, int, list[int]]] = []  # with the PCs that each counts

    def admit(self, workgroup: RunningWorkgroup) -> int:
        Notes.at(self._sheets.of(workgroup)).buckets = self._passages.buckets
        return self._sheets.of(workgroup)

    def answer(self, workgroup: RunningWorkgroup, first: int, second: int, third: int) -> int:
        with self._lock:
            if first == probes.UNKNOWN_PASSAGE:
                self._pass_through(workgroup, block=second)
            elif known := self._passages.by_tally.get(second):
                self._tallied.append((workgroup, second, self._note(workgroup, known.outcome.hazards)))
            else:
                self._tallied.append(
                    (workgroup, second, self._note_lds_read(workgroup, site=second, mark=third))
                )
        return 0

    def end(self, fault: Fault | None, is_cut_short: bool) -> list[Fault]:
        for workgroup, tally, pcs in self._tallied:
            tallies = Notes.at(self._sheets.of(workgroup)).tallies
            self._times.update(dict.fromkeys(pcs, _TALLY.unpack_from(tallies, tally * _TALLY.size)[0]))
            _TALLY.pack_into(tallies, tally * _TALLY.size, 0)
        for workgroup, sheet in self._sheets.taken.items():
            Notes.at(sheet).loads_to_lds = 0
            for index in range(MAX_WAVES) if is_cut_short else ():  # a wave that ends finishes its loads
                self._wave(workgroup, index).lds_loads = 0
        self._sheets.give_back()
        return [finding._replace(times=self._times[pc]) for pc, finding in self._first.items()]

    def _wave(self, workgroup: RunningWorkgroup, index: int) -> Any:
        return WaveNotes.at(self._sheets.of(workgroup) + Notes.waves.offset + index * WaveNotes.SIZE)

    def _last_passage(self, workgroup: RunningWorkgroup, index: int) -> Known:
        return (
            self._passages.at.get(self._wave(workgroup, index).passage)
            or self._unremembered[workgroup, index]
        )

    def _pass_through(self, workgroup: RunningWorkgroup, block: int) -> None:
        index = workgroup.current_wave
        wave = self._wave(workgroup, index)
        state = self._last_passage(workgroup, index).outcome.state if wave.state else State()
        known = self._passages.through(block, state)
        wave.passage = known.address
        if known.address not in self._passages.at:
            self._unremembered[workgroup, index] = known
            self._times.update(self._note(workgroup, known.outcome.hazards))

    def _note_lds_read(self, workgroup: RunningWorkgroup, site: int, mark: int) -> list[int]:
        pc, step, _ = self._watcher.sites[site]
        number, loader = divmod(mark, 1 << probes.WAVE_BITS)
        loads = self._last_passage(workgroup, loader).lds_loads(
            pc if loader == workgroup.current_wave else None
        )
        load = loads[self._wave(workgroup, loader).lds_loads_issued - number & probes.LOAD_MASK]
        return self._note(workgroup, [lds_hazard(self._watcher.target, pc, step.code, load)], loader)

    def _note(
        self, workgroup: RunningWorkgroup, hazards: Sequence[Hazard], earlier_wave: int | None = None
    ) -> list[int]:
        """Keep the first finding at each PC, and give the PCs."""
        watcher, wave = self._watcher, workgroup.current_wave
        for hazard in hazards:
            if hazard.pc not in self._first:
                cause, pc, text, part, other_pc, other = describe(watcher.target, watcher.lanes, hazard)
                related = Related(part, other_pc, other)
                if earlier_wave not in (None, wave):
                    related = related._replace(workgroup=workgroup.id, wave=earlier_wave)
                self._first[pc] = Fault(
                    FaultKind.HAZARD, cause, pc, text, workgroup.id, wave, related=related
                )
        return [hazard.pc for hazard in hazards]
