"""A forward dataflow analysis that applies the rules along every path, until no block meets a new state."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, reduce
from operator import attrgetter

from rocjitsu.checks.hazards.lint.path_conditions import PathConditions, feasible_successors
from rocjitsu.checks.hazards.scoreboard import (
    BlockResult,
    Hazard,
    MissingWait,
    ScoreboardState,
    apply_rules,
    lds_hazard,
)
from rocjitsu.checks.hazards.summaries import HazardMode
from rocjitsu.code.blocks import CALLS, RETURNS, BasicBlock, BlockExit
from rocjitsu.code.flow import ControlFlowGraph
from rocjitsu.isa.features import Target

_MAX_CALL_DEPTH = 64
_MAX_CONTEXTS = 8  # How many callers' states are followed past the first block of one function.
_MAX_DISTINCT_STATES = 64  # How many a path-sensitive analysis keeps apart at one block.


def after_unknown_code(mode: HazardMode) -> ScoreboardState:
    """What can be assumed after code that is not followed, be it a caller or a callee."""
    return ScoreboardState(mode, lds_has_data=True, knows_aperture=True)


class _EntryStates:
    """The states in which waves enter a block. Up to a limit they stay apart, each with its conditions."""

    def __init__(self, limit: int) -> None:
        self.conditions: dict[ScoreboardState, PathConditions] = {}
        self.pending: dict[ScoreboardState, None] = {}  # An ordered set of those yet to be followed.
        self._remaining = limit

    def add(self, state: ScoreboardState, conditions: PathConditions) -> None:
        before = self.conditions
        if state not in before:
            self._remaining -= 1
        if self._remaining < 0:
            state = reduce(_join, before, state)
            self.conditions = {state: reduce(PathConditions.join, before.values(), conditions)}
            if self.conditions != before:
                self.pending = {state: None}
        elif (joined := conditions.join(before.get(state, conditions))) != before.get(state):
            self.conditions[state], self.pending[state] = joined, None


class HazardDataflow:
    """Gathers hazards by their PCs, and the blocks whose ends could not be followed.

    Unless it is `path_sensitive`, it takes every branch both ways and joins all states, which is quicker.
    """

    def __init__(self, flow: ControlFlowGraph, *, path_sensitive: bool) -> None:
        self.hazards: dict[int, tuple[Hazard, int]] = {}  # Each with its wave size.
        self.dead_ends: set[BasicBlock] = set()
        self._flow, self._path_sensitive = flow, path_sensitive
        # The states in which a function returns, by its address and the state after its first block.
        self._return_states: dict[tuple[int, ScoreboardState], list[ScoreboardState]] = {}
        self._call_stack: list[int] = []
        self._contexts = Counter[int]()
        self._ranks, self._state_after = cache(self._reverse_postorder), cache(self._transfer)

    def analyze(self, starts: Iterable[int], state: ScoreboardState) -> None:
        """Gather afresh from these addresses. Code met in the same state before adds no hazards again."""
        self.hazards, self.dead_ends, self._contexts = {}, set(), Counter()
        for start in starts:
            self._analyze_function(start, state)

    def _analyze_function(self, start: int, state: ScoreboardState) -> list[ScoreboardState]:
        """Give the states in which the code at an address returns."""
        # A function begins by waiting, so its callers' states mostly become one within its first block.
        first_block = self._flow.blocks[start]
        key = (start, self._state_after(first_block, state))
        if key not in self._return_states and self._call_stack:
            self._contexts[start] += 1
            if self._contexts[start] > _MAX_CONTEXTS:
                state = after_unknown_code(state.mode)
                key = (start, self._state_after(first_block, state))
        if key not in self._return_states:
            self._call_stack.append(start)
            self._return_states[key] = self._run_to_fixed_point(start, state)
            self._call_stack.pop()
        return self._return_states[key]

    def _run_to_fixed_point(self, start: int, first: ScoreboardState) -> list[ScoreboardState]:
        ranks, limit = self._ranks(start), _MAX_DISTINCT_STATES if self._path_sensitive else 0
        entry_states: dict[tuple[int, HazardMode], _EntryStates] = {}
        returning: dict[HazardMode, ScoreboardState] = {}
        worklist: list[tuple[int, int, HazardMode]] = []

        def arrive(pc: int, state: ScoreboardState, conditions: PathConditions) -> None:
            if (states := entry_states.get((pc, state.mode))) is None:
                states = entry_states[pc, state.mode] = _EntryStates(limit)
            was_queued = bool(states.pending)
            states.add(state, conditions)
            if states.pending and not was_queued:
                heapq.heappush(worklist, (ranks[pc], pc, state.mode))

        arrive(start, first, PathConditions())
        while worklist:
            _, pc, mode = heapq.heappop(worklist)
            block, states = self._flow.blocks[pc], entry_states[pc, mode]
            entering, states.pending = [(state, states.conditions[state]) for state in states.pending], {}
            for before, conditions in entering:
                after = self._state_after(block, before)
                if self._jumps_to_another_file(block):
                    returning[after.mode] = after_unknown_code(after.mode)
                    continue
                if block.exit in RETURNS:
                    returning[after.mode] = _join(returning.get(after.mode, after), after)
                for edge in self._edges_from(block, after, conditions):
                    arrive(*edge)
        return list(returning.values())

    def _jumps_to_another_file(self, block: BasicBlock) -> bool:
        """Whether a block ends in a tail call of a function that the file does not have."""
        through_register = block.exit is BlockExit.JUMP and "src0" in block.ops[-1].instruction.operands
        return through_register and not any(map(self._flow.holds_code, block.successors))

    def _edges_from(
        self, block: BasicBlock, state: ScoreboardState, conditions: PathConditions
    ) -> Iterator[tuple[int, ScoreboardState, PathConditions]]:
        """The successors of a block, each with the state and the conditions in which a wave reaches it."""
        if _ends_in_call(block):
            for returned in self._states_after_call(block, state):
                yield from ((pc, returned, PathConditions()) for pc in block.successors)
        elif self._path_sensitive:
            yield from ((pc, state, known) for pc, known in feasible_successors(block, conditions))
        else:
            yield from ((pc, state, conditions) for pc in block.successors)

    def _states_after_call(self, block: BasicBlock, state: ScoreboardState) -> Iterable[ScoreboardState]:
        if not block.callees:
            yield after_unknown_code(state.mode)
        for callee in block.callees:
            too_deep = callee in self._call_stack or len(self._call_stack) >= _MAX_CALL_DEPTH
            if too_deep or not self._flow.holds_code(callee):
                yield after_unknown_code(state.mode)
            else:
                yield from self._analyze_function(callee, state)

    def _transfer(self, block: BasicBlock, state: ScoreboardState) -> ScoreboardState:
        """Gather a block's hazards, and give the state at its end."""
        target = self._flow.target
        if block.exit in (BlockExit.ILLEGAL, BlockExit.UNRESOLVED) and not _ends_in_call(block):
            self.dead_ends.add(block)
        state, hazards, lds_reads = _apply_rules_to(target, block, state)
        # Addresses are unknown here. But where nothing else has reached the LDS, a read can only be early.
        if early := next((read for read in lds_reads if not read.lds_has_data), None):
            hazards = [*hazards, lds_hazard(target, early.pc, early.code, early.loads[-1])]
        for hazard in hazards:
            known = self.hazards.get(hazard.pc)
            if known is None or _urgency(hazard) > _urgency(known[0]):
                self.hazards[hazard.pc] = hazard, block.lanes
        if early or state.lds_has_data:
            return state._replace(lds_loads=frozenset(), lds_has_data=True)
        return state

    def _reverse_postorder(self, start: int) -> dict[int, int]:
        """A rank for each block that `start` leads to. Only a loop's branch leads to a lower one."""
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


@lru_cache(4096)  # The path-sensitive pass mostly meets the states that the quick one did.
def _apply_rules_to(target: Target, block: BasicBlock, state: ScoreboardState) -> BlockResult:
    return apply_rules(target, block.lanes, state, block.start, [op.data for op in block.ops])


def _urgency(hazard: Hazard) -> tuple[bool, int]:
    """Of the hazards at one PC, that with the highest needs the strongest wait."""
    return (True, -hazard.cause.age) if isinstance(hazard, MissingWait) else (False, hazard.missing)


def _ends_in_call(block: BasicBlock) -> bool:
    return block.exit in CALLS or (block.exit is BlockExit.UNRESOLVED and block.end in block.successors)


def _join(one: ScoreboardState, other: ScoreboardState) -> ScoreboardState:
    """The state in which all is outstanding that is so on either path, at the lesser of its ages."""
    if one == other:
        return one
    oldest_first = sorted(one.outstanding | other.outstanding, key=attrgetter("age"), reverse=True)
    youngest = {(each.entry, each.pc): each for each in oldest_first}
    lds_has_data = one.lds_has_data or other.lds_has_data
    return ScoreboardState(
        one.mode,
        outstanding=frozenset(youngest.values()),
        lds_loads=frozenset() if lds_has_data else one.lds_loads | other.lds_loads,
        lds_has_data=lds_has_data,
        knows_aperture=one.knows_aperture or other.knows_aperture,
        is_joined=one.mode.expert,  # Only the rules of expert scheduling ask which instruction came first.
        pipeline=one.pipeline.join(other.pipeline),
    )
