"""The rules: steps a wave's unfinished instructions through a run of code, and notes what comes too early.

An instruction's age is the number of later ones in its stream. While it is unfinished so are they, so a
wait that leaves at most that many proves it finished, whatever else shares the counter. In an unordered
stream nothing ages, and only a wait for zero helps.
"""

from collections.abc import Iterable
from typing import NamedTuple

from rocjitsu.checks.hazards.actions import Action, Claim, Mode, actions
from rocjitsu.checks.hazards.counters import ARITHMETIC, SOURCES, UNORDERED, Counter, Stream, counter_of
from rocjitsu.checks.hazards.streams import LdsUse
from rocjitsu.isa.features import Target


class Unfinished(NamedTuple):
    claim: Claim
    pc: int
    age: int


class State(NamedTuple):
    """All that the rules remember. Waves with the same future have equal states."""

    mode: Mode = Mode()
    unfinished: frozenset[Unfinished] = frozenset()  # of each PC, only the latest
    lds_loads: frozenset[Unfinished] = frozenset()
    lds_has_data: bool = False  # whether anything is known to have reached the LDS
    lds_is_located: bool = False  # until it is, no flat address can be in the LDS
    is_merged: bool = False  # from several paths, so that ages do not tell which instruction came first


class Hazard(NamedTuple):
    pc: int
    code: bytes
    overwrites: bool
    registers: int  # none if it is the LDS that is read
    cause: Unfinished
    missing: tuple[tuple[Counter, int], ...]


class LdsRead(NamedTuple):
    """A read of the LDS while loads to it are unfinished. Whether they meet depends on addresses."""

    pc: int
    code: bytes
    loads: tuple[Unfinished, ...]  # oldest first
    lds_has_data: bool


class Outcome(NamedTuple):
    state: State
    hazards: list[Hazard]
    lds_reads: list[LdsRead]


def advance(target: Target, lanes: int, state: State, pc: int, block: Iterable[bytes]) -> Outcome:
    """Run the rules over consecutive instructions.

    After a hazard they go on as if its wait had been there, so that one missing wait is found once.
    """
    wave, known = _Wave(target, state), actions(target, lanes, state.mode)
    for code in block:
        action = known[code]
        if action.touches & wave.claimed:
            wave.check(pc, code, action)
        if action.eventful:
            wave.issue(pc, code, action)
            if action.mode:
                known = actions(target, lanes, action.mode)
        pc += action.size
    return Outcome(wave.state(), wave.hazards, wave.lds_reads)


def lds_hazard(target: Target, pc: int, code: bytes, load: Unfinished) -> Hazard:
    return Hazard(pc, code, False, 0, load, ((counter_of(target)[load.claim.stream], load.age),))


class _Queue:
    """The unfinished instructions of one stream."""

    __slots__ = ("claimed", "counter", "issued", "serials", "step")

    def __init__(self, stream: Stream, counter: Counter) -> None:
        self.counter = counter
        self.step = 0 if stream in UNORDERED else 1
        self.issued = 0
        self.serials: dict[tuple[Claim, int], int] = {}  # what `issued` was just after each claim and PC
        self.claimed = 0  # at least what they hold

    def unfinished(self) -> list[Unfinished]:
        issued, limit = self.issued, self.counter.limit
        ages = [(claim, pc, issued - serial) for (claim, pc), serial in self.serials.items()]
        if self.counter.stalls:
            return [Unfinished(claim, pc, age) for claim, pc, age in ages if age < limit]
        return [Unfinished(claim, pc, min(age, limit)) for claim, pc, age in ages]

    def forget_superseded(self) -> None:
        """Drop those whose results later ones hold too. Arithmetic may go unwaited for without end."""
        held = 0
        for key, _ in sorted(self.serials.items(), key=lambda item: (item[1], item[0][1]), reverse=True):
            claim = key[0]
            if not (claim.results | claim.sources) & ~held:
                del self.serials[key]
            held |= claim.results & ~(claim.halves.low | claim.halves.high)

    def finish(self, age: int) -> list[int]:
        """Forget those that are at least so old, and give their PCs."""
        last, finished = self.issued - age, []
        self.claimed = 0
        for key, serial in list(self.serials.items()):
            if serial <= last:
                del self.serials[key]
                finished.append(key[1])
            else:
                self.claimed |= key[0].results | key[0].sources
        return finished


class _Queues(dict[Stream, _Queue]):
    def __init__(self, target: Target) -> None:
        self._counters = counter_of(target)

    def __missing__(self, stream: Stream) -> _Queue:
        queue = self[stream] = _Queue(stream, self._counters[stream])
        return queue


class _Wave:
    def __init__(self, target: Target, state: State) -> None:
        self.hazards: list[Hazard] = []
        self.lds_reads: list[LdsRead] = []
        self.claimed = 0  # at least the registers that something unfinished has a hold on
        self._mode, self._lds_has_data = state.mode, state.lds_has_data
        self._lds_is_located, self._is_merged = state.lds_is_located, state.is_merged
        self._queues = _Queues(target)
        for claim, pc, age in state.unfinished:
            self._claim(claim, pc, -age)
        self._lds_loads = [(claim, pc, -age) for claim, pc, age in state.lds_loads]

    def state(self) -> State:
        for stream in ARITHMETIC & self._queues.keys():
            self._queues[stream].forget_superseded()
        unfinished = frozenset(each for queue in self._queues.values() for each in queue.unfinished())
        lds_loads = frozenset(self._unfinished_lds_loads())
        is_merged = self._is_merged and bool(unfinished)
        return State(self._mode, unfinished, lds_loads, self._lds_has_data, self._lds_is_located, is_merged)

    def _claim(self, claim: Claim, pc: int, serial: int) -> None:
        queue, registers = self._queues[claim.stream], claim.results | claim.sources
        queue.serials[claim, pc] = serial
        queue.claimed |= registers
        self.claimed |= registers

    def check(self, pc: int, code: bytes, action: Action) -> None:
        conflicts: list[tuple[Unfinished, int]] = []
        for stream, queue in self._queues.items():
            if stream in action.interlocked:
                continue
            writes = 0 if stream is action.writes_after else action.writes
            if (action.reads | writes) & queue.claimed:
                for each in queue.unfinished():
                    registers = each.claim.results & (action.reads | writes) | each.claim.sources & writes
                    if registers := registers & ~action.halves.apart_from(each.claim.halves):
                        conflicts.append((each, registers))
        if conflicts:
            self._report(pc, code, action, conflicts)

    def _report(self, pc: int, code: bytes, action: Action, conflicts: list[tuple[Unfinished, int]]) -> None:
        conflicts.sort(key=lambda conflict: (conflict[0].claim.stream, conflict[0].age, conflict[0].pc))
        missing: dict[Counter, int] = {}
        for each, _ in conflicts:
            counter = self._queues[each.claim.stream].counter
            count = counter.enough_for(each.claim.stream, each.age)
            missing[counter] = min(count, missing.get(counter, count))
        cause, registers = conflicts[0]
        read = registers & action.reads & cause.claim.results
        self.hazards.append(Hazard(pc, code, not read, read or registers, cause, tuple(missing.items())))
        self._wait(wait for counter, count in missing.items() for wait in counter.waits(count))

    def issue(self, pc: int, code: bytes, action: Action) -> None:
        if action.waits:
            self._wait(action.waits)
        for stream in action.joins:
            queue = self._queues[stream]
            queue.issued += queue.step
        for claim in action.claims:
            self._claim(claim, pc, self._queues[claim.stream].issued)
        if self._lds_is_located and (if_lds := action.claim_if_lds):
            self._claim(if_lds, pc, self._queues[if_lds.stream].issued)
        if action.lds is not LdsUse.NONE:
            self._use_lds(pc, code, action)
        if action.mode:
            self._mode = action.mode
            if not action.mode.expert:
                self._wait((stream, 0) for stream in ARITHMETIC | SOURCES)

    def _use_lds(self, pc: int, code: bytes, action: Action) -> None:
        match action.lds:
            case LdsUse.READ if self._lds_loads and (loads := self._unfinished_lds_loads()):
                self.lds_reads.append(LdsRead(pc, code, loads, self._lds_has_data))
            case LdsUse.WRITE:
                self._lds_has_data = True
            case LdsUse.LOAD:
                claim = action.claims[0]
                self._lds_loads.append((claim, pc, self._queues[claim.stream].issued))
            case LdsUse.LOCATE:
                self._lds_is_located = True

    def _wait(self, waits: Iterable[tuple[Stream, int]]) -> None:
        for stream, count in waits:
            if (queue := self._queues.get(stream)) and queue.serials:
                finished = queue.finish(count)
                if self._mode.expert and queue.counter.stalls:
                    self._release_sources(finished)
            if self._lds_loads:
                self._finish_lds_loads(stream, count)
        self.claimed = 0
        for queue in self._queues.values():
            self.claimed |= queue.claimed

    def _release_sources(self, finished: list[int]) -> None:
        """What has completed has read its sources, and so have the instructions before it."""
        for stream in SOURCES & self._queues.keys():
            queue = self._queues[stream]
            serials = [queue.serials.pop(key) for key in list(queue.serials) if key[1] in finished]
            if serials and (not self._is_merged or max(serials) > 0):  # above 0 if it is of this block
                queue.finish(queue.issued - max(serials))

    def _finish_lds_loads(self, stream: Stream, age: int) -> None:
        loads = self._lds_loads
        self._lds_loads = [
            (claim, pc, serial)
            for claim, pc, serial in loads
            if claim.stream is not stream or self._queues[stream].issued - serial < age
        ]
        self._lds_has_data |= len(self._lds_loads) < len(loads)

    def _unfinished_lds_loads(self) -> tuple[Unfinished, ...]:
        for stream in {claim.stream for claim, _, _ in self._lds_loads}:
            self._finish_lds_loads(stream, self._queues[stream].counter.limit)
        loads = (
            Unfinished(claim, pc, self._queues[claim.stream].issued - serial)
            for claim, pc, serial in self._lds_loads
        )
        return tuple(sorted(loads, key=lambda load: (-load.age, load.pc)))
