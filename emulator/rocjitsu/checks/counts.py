"""Counts exactly how often each instruction of a kernel runs, and the bytes that it moves."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rocjitsu.checks.notes import NotePool, Sheets
from rocjitsu.checks.traffic import traffic_of
from rocjitsu.engine.instrumentation import (
    Callback,
    DecodedOp,
    DispatchMonitor,
    Fault,
    InstrumentedKernel,
    Launch,
    Plugin,
    RunningWorkgroup,
    callback_body,
    routine,
)
from rocjitsu.ir.values import U64
from rocjitsu.isa.effects import EXEC, effects
from rocjitsu.isa.matrix.catalog import MATRIX_NAMES
from rocjitsu.isa.traits import Direction

_MOST_COUNTERS = 1 << 20
_COUNTER_BYTES = 16  # runs, and the sum of their active lanes

_UNITS = {"SOPP": "control", "SMEM": "scalar_memory", "DS": "lds"}
_UNITS |= dict.fromkeys(("SOP1", "SOP2", "SOPK", "SOPC"), "scalar")
_UNITS |= dict.fromkeys(("FLAT", "GLOBAL", "SCRATCH", "MUBUF", "MTBUF"), "vector_memory")
_SPACES = {"DS": "lds", "SCRATCH": "scratch"}
_VERBS = {Direction.READ: ("read",), Direction.WRITE: ("written",), Direction.UPDATE: ("read", "written")}


@routine
def count_run(lanes: int) -> None:
    with callback_body(fields=1) as frame:
        runs = frame.plugin_state + frame.field(0) * _COUNTER_BYTES
        active = frame.exec(lanes).count_ones()
        runs.store(runs.load(U64) + 1)
        (runs + 8).store((runs + 8).load(U64) + active.to(U64))


class Counts:
    """Of one kernel as it was loaded once. They outlive the kernel."""

    def __init__(self, origin: int = 0) -> None:
        self._origin = origin  # the address that PCs are counted from
        self.stretches: list[list[tuple[int, DecodedOp]]] = []  # the instructions behind each counter
        self.sheets = NotePool(_MOST_COUNTERS * _COUNTER_BYTES)

    def by_pc(self) -> Counter[int]:
        """How many times a wave ran the instruction at each PC."""
        runs_at: Counter[int] = Counter()
        for pc, _, runs, _ in self._instructions():
            runs_at[pc - self._origin] += runs
        return runs_at

    def instruction_mix(self) -> Counter[str]:
        mix: Counter[str] = Counter()
        for _, step, runs, _ in self._instructions():
            if instruction := step.instruction:
                is_matrix = instruction.name in MATRIX_NAMES
                mix["matrix" if is_matrix else _UNITS.get(instruction.encoding, "vector")] += runs
        return +mix

    def bytes_moved(self) -> Counter[str]:
        moved: Counter[str] = Counter()
        for _, step, runs, lanes in self._instructions():
            if traffic := traffic_of(step):
                for verb in _VERBS[traffic.direction]:
                    space = _SPACES.get(traffic.encoding, "global")
                    moved[f"{space}_{verb}"] += traffic.size * (runs if traffic.is_scalar else lanes)
                moved[f"lds_{_VERBS[traffic.direction_in_lds][0]}"] += traffic.lds_size * lanes
        return +moved

    def _instructions(self) -> Iterator[tuple[int, DecodedOp, int, int]]:
        sheets = [memoryview(sheet).cast("Q") for sheet in self.sheets.all]
        for index, stretch in enumerate(self.stretches):
            runs, lanes = (sum(sheet[2 * index + column] for sheet in sheets) for column in (0, 1))
            for pc, step in stretch:
                yield pc, step, runs, lanes


class CountingWatcher(Plugin):
    def __init__(self, kernel: InstrumentedKernel, counts: Counts) -> None:
        self._target, self._lanes, self._counts = kernel.target, kernel.lanes, counts

    def in_block(self, block: Sequence[tuple[int, DecodedOp]], mode: int) -> Iterator[tuple[int, Callback]]:
        """One counter serves until memory is accessed under an EXEC that may have changed."""
        stretches = self._counts.stretches
        stretch: list[tuple[int, DecodedOp]] = []
        last_access = max((pc for pc, step in block if traffic_of(step)), default=0)
        exec_changed = False
        for pc, step in block:
            if not stretch or (exec_changed and traffic_of(step)):
                if len(stretches) == _MOST_COUNTERS:
                    raise RuntimeError(f"a kernel has more than {_MOST_COUNTERS:,} blocks to count")
                yield pc, Callback(count_run(self._lanes), [len(stretches)])
                stretches.append(stretch := [])
                exec_changed = False
            stretch.append((pc, step))
            if step.instruction and pc < last_access:
                exec_changed |= bool(effects(self._target, step.instruction, self._lanes).writes & EXEC)

    def begin(self, launch: Launch) -> DispatchMonitor:
        return _CountingWatch(Sheets(self._counts.sheets))


class _CountingWatch(DispatchMonitor):
    def __init__(self, sheets: Sheets) -> None:
        self._sheets = sheets

    def admit(self, workgroup: RunningWorkgroup) -> int:
        return self._sheets.of(workgroup)

    def end(self, fault: Fault | None, is_cut_short: bool) -> list[Fault]:
        self._sheets.give_back()
        return []
