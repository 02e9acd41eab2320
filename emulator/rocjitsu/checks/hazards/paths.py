"""Runs the rules along every path through some code, until no block meets a new state."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, reduce
from operator import attrgetter

from rocjitsu.checks.hazards.actions import Mode
from rocjitsu.checks.hazards.conditions import Conditions, onward
from rocjitsu.checks.hazards.rules import Hazard, Outcome, State, advance, lds_hazard
from rocjitsu.code.flow import Block, Exit, Flow
from rocjitsu.isa.features import Target

MAX_CALL_DEPTH = 64
MAX_CONTEXTS = 8  # states of callers that are followed past the first block of one function
MAX_STATES_APART = 64
_CALLS = (Exit.CALL, Exit.INDIRECT_CALL)
_RETURNS = (Exit.RETURN, Exit.INDIRECT_JUMP)


def unseen(mode: Mode) -> State:
    """What can be assumed after code that is not followed, be it a caller or a callee."""
    return State(mode, lds_has_data=True, lds_is_located=True)


class _Arrivals:
    """The states in which waves reach a block. While they are few, each keeps its own conditions."""

    def __init__(self, states_apart: int) -> None:
        self.known: dict[State, Conditions] = {}
        self.new: dict[State, None] = {}
        self._room = states_apart

    def add(self, state: State, conditions: Conditions) -> None:
        if state not in self.known:
            self._room -= 1
        before = self.known
        if self._room < 0:
            state = reduce(_joined, before, state)
            self.known = {state: reduce(Conditions.either, before.values(), conditions)}
            if self.known != before:
                self.new = {state: None}
        elif (after := conditions.either(before.get(state, conditions))) != before.get(state):
            self.known[state], self.new[state] = after, None


class Paths:
    """Gathers hazards by their PCs, and the blocks whose ends could not be followed.

    Unless it is `discerning`, it takes every branch both ways and merges all that meets, which is quicker.
    """

    def __init__(self, flow: Flow, *, discerning: bool) -> None:
        self.hazards: dict[int, tuple[Hazard, int]] = {}  # each with its wave size
        self.dead_ends: set[Block] = set()
        self._flow, self._discerning = flow, discerning
        self._returned: dict[tuple[int, State], list[State]] = {}
        self._calling: list[int] = []
        self._contexts = Counter[int]()
        self._ranks, self._through = cache(self._rank), cache(self._advance)

    def follow(self, starts: Iterable[int], state: State) -> None:
        """Start afresh, but for what is known of functions: their hazards are not gathered again."""
        self.hazards, self.dead_ends, self._contexts = {}, set(), Counter()
        for start in starts:
            self._enter(start, state)

    def _enter(self, start: int, state: State) -> list[State]:
        """Give the states in which the code returns."""
        # A function begins by waiting, so its callers' states mostly become one within its first block.
        key = (start, self._through(self._flow.blocks[start], state))
        if key not in self._returned and self._calling:
            self._contexts[start] += 1
            if self._contexts[start] > MAX_CONTEXTS:
                state = unseen(state.mode)
                key = (start, self._through(self._flow.blocks[start], state))
        if key not in self._returned:
            self._calling.append(start)
            self._returned[key] = self._settle(start, state)
            self._calling.pop()
        return self._returned[key]

    def _settle(self, start: int, first: State) -> list[State]:
        ranks = self._ranks(start)
        arrivals: dict[tuple[int, Mode], _Arrivals] = {}
        returning: dict[Mode, State] = {}
        waiting: list[tuple[int, int, Mode]] = []

        def arrive(pc: int, state: State, conditions: Conditions) -> None:
            if (place := (pc, state.mode)) not in arrivals:
                arrivals[place] = _Arrivals(MAX_STATES_APART * self._discerning)
            was_waiting = bool(arrivals[place].new)
            arrivals[place].add(state, conditions)
            if arrivals[place].new and not was_waiting:
                heapq.heappush(waiting, (ranks[pc], *place))

        arrive(start, first, Conditions())
        while waiting:
            _, pc, mode = heapq.heappop(waiting)
            block, here = self._flow.blocks[pc], arrivals[pc, mode]
            entering, here.new = [(state, here.known[state]) for state in here.new], {}
            for state, conditions in entering:
                state = self._through(block, state)
                if self._jumps_to_another_file(block):
                    returning[state.mode] = unseen(state.mode)
                    continue
                if block.exit in _RETURNS:
                    returning[state.mode] = _joined(returning.get(state.mode, state), state)
                for arrival in self._leave(block, state, conditions):
                    arrive(*arrival)
        return list(returning.values())

    def _jumps_to_another_file(self, block: Block) -> bool:
        """As a tail call in an object file may."""
        through_register = block.exit is Exit.JUMP and "src0" in block.steps[-1].instruction.operands
        return through_register and not any(map(self._flow.holds_code, block.successors))

    def _leave(
        self, block: Block, state: State, conditions: Conditions
    ) -> Iterator[tuple[int, State, Conditions]]:
        if _calls(block):
            for returned in self._call(block, state):
                yield from ((pc, returned, Conditions()) for pc in block.successors)
        elif self._discerning:
            yield from ((pc, state, known) for pc, known in onward(block, conditions))
        else:
            yield from ((pc, state, conditions) for pc in block.successors)

    def _call(self, block: Block, state: State) -> Iterable[State]:
        if not block.callees:
            yield unseen(state.mode)
        for callee in block.callees:
            too_deep = callee in self._calling or len(self._calling) >= MAX_CALL_DEPTH
            if too_deep or not self._flow.holds_code(callee):
                yield unseen(state.mode)
            else:
                yield from self._enter(callee, state)

    def _advance(self, block: Block, state: State) -> State:
        target = self._flow.target
        if block.exit in (Exit.ILLEGAL, Exit.UNRESOLVED) and not _calls(block):
            self.dead_ends.add(block)
        state, hazards, lds_reads = _outcome(target, block, state)
        # Addresses are unknown here. But where nothing else has reached the LDS, a read can only be early.
        if early := next((read for read in lds_reads if not read.lds_has_data), None):
            hazards = [*hazards, lds_hazard(target, early.pc, early.code, early.loads[-1])]
        for hazard in hazards:
            known = self.hazards.get(hazard.pc)
            if known is None or hazard.cause.age < known[0].cause.age:
                self.hazards[hazard.pc] = hazard, block.lanes
        if early or state.lds_has_data:
            return state._replace(lds_loads=frozenset(), lds_has_data=True)
        return state

    def _rank(self, start: int) -> dict[int, int]:
        """An order of the blocks in which only a loop's branch leads back."""
        ranks: dict[int, int] = {}
        seen, stack = {start}, [(start, iter(self._flow.blocks[start].successors))]
        while stack:
            pc, successors = stack[-1]
            successor = next((each for each in successors if each not in seen), None)
            if successor is None:
                ranks[pc] = -len(ranks)
                stack.pop()
            else:
                seen.add(successor)
                stack.append((successor, iter(self._flow.blocks[successor].successors)))
        return ranks


@lru_cache(4096)  # a second, discerning look mostly meets the states that the first one did
def _outcome(target: Target, block: Block, state: State) -> Outcome:
    return advance(target, block.lanes, state, block.start, [step.data for step in block.steps])


def _calls(block: Block) -> bool:
    return block.exit in _CALLS or (block.exit is Exit.UNRESOLVED and block.end in block.successors)


def _joined(one: State, other: State) -> State:
    """What is unfinished on either path, at the lesser of its ages."""
    if one == other:
        return one
    oldest_first = sorted(one.unfinished | other.unfinished, key=attrgetter("age"), reverse=True)
    unfinished = frozenset({each[:2]: each for each in oldest_first}.values())
    has_data = one.lds_has_data or other.lds_has_data
    lds_loads = frozenset() if has_data else one.lds_loads | other.lds_loads
    is_located = one.lds_is_located or other.lds_is_located
    # Only the rules of expert scheduling ask which of two instructions came first.
    return State(one.mode, unfinished, lds_loads, has_data, is_located, is_merged=one.mode.expert)
