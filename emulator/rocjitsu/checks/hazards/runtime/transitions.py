"""Memoises each block's transfer function, in a hash table that callbacks search.

Waves meet few states, so the rules run a few times for each block and then never again.
"""

import ctypes
import threading
from dataclasses import dataclass
from operator import attrgetter

from rocjitsu.checks.common.sites import MAX_SITES
from rocjitsu.checks.hazards.runtime.state import BUCKETS, HASH_MULTIPLIER, MAX_TRANSITIONS, NativeTransition
from rocjitsu.checks.hazards.scoreboard import BlockResult, Outstanding, ScoreboardState, apply_rules
from rocjitsu.isa.features import Target
from rocjitsu.isa.waits import WaitEvent

# Beyond these limits, transitions are worked out anew each time: slowly, but with the same result.
MAX_TRANSITIONS_PER_BLOCK = 1024
_MAX_WEIGHT = MAX_TRANSITIONS  # A transition weighs one, plus one for each instruction that it refers to.
_UNNUMBERED = 0xFFFF_FFFF  # A state that no memoised transition leads to.


@dataclass(slots=True)
class _BlockCode:
    """A block as the rules need it."""

    pc: int
    code: list[bytes]
    lds_reads: list[int]  # The PCs of its reads of the LDS.
    transitions: int = 0  # How many are memoised.


class Transition:
    """The result of the rules for one block and state, and its `NativeTransition`, which lives as long."""

    __slots__ = ("_lds_loads_at_reads", "address", "native", "result")

    def __init__(
        self, result: BlockResult, lds_reads: list[int], *, block: int, before: int, after: int
    ) -> None:
        self.result = result
        counts = [len(self.tagged_loads(pc)) for pc in lds_reads]
        self._lds_loads_at_reads = (ctypes.c_uint32 * len(counts))(*counts)
        self.native = NativeTransition.new(
            block=block,
            state_before=before,
            state_after=after,
            lds_loads=len(self.tagged_loads()),
            lds_loads_at_reads=ctypes.addressof(self._lds_loads_at_reads),
        )
        self.address = ctypes.addressof(self.native)

    def tagged_loads(self, read_pc: int | None = None) -> list[Outstanding]:
        """The outstanding loads to the LDS at a read or at the end, latest first. Tensors leave no tags."""
        at_read = (load for read in self.result.lds_reads if read.pc == read_pc for load in read.loads)
        loads = self.result.state.lds_loads if read_pc is None else at_read
        tagged = (load for load in loads if load.entry.event is not WaitEvent.TENSOR)
        return sorted(tagged, key=attrgetter("age"))


class TransitionTable:
    """The memoised transitions of one kernel. It numbers the kernel's blocks, and the states that occur."""

    def __init__(self, target: Target, lanes: int) -> None:
        self._target, self._lanes = target, lanes
        self._lock = threading.Lock()
        self._blocks: list[_BlockCode] = []
        self._state_numbers = {ScoreboardState(): 0}
        self._by_block_and_state: dict[tuple[int, int], Transition] = {}
        self._weight = 0
        self._buckets = (ctypes.c_uint64 * BUCKETS)()
        self.buckets_address = ctypes.addressof(self._buckets)
        self.by_address: dict[int, Transition] = {}
        self.by_counter: dict[int, Transition] = {}  # Only those that have hazards.

    def add_block(self, pc: int, code: list[bytes], lds_reads: list[int]) -> int:
        """Give a block its number."""
        with self._lock:
            self._blocks.append(_BlockCode(pc, code, lds_reads))
            return len(self._blocks) - 1

    def transition(self, number: int, state: ScoreboardState) -> Transition:
        """The transition through a block from a state.

        If it is not in `by_address` afterwards, it has no counter and lives only while the caller keeps it.
        """
        with self._lock:
            block, before = self._blocks[number], self._state_numbers.get(state, _UNNUMBERED)
            if known := self._by_block_and_state.get((number, before)):
                return known
            result = apply_rules(self._target, self._lanes, state, block.pc, block.code)
            after = self._state_numbers.get(result.state, _UNNUMBERED)
            transition = Transition(result, block.lds_reads, block=number, before=before, after=after)
            has_room = block.transitions < MAX_TRANSITIONS_PER_BLOCK and self._weight < _MAX_WEIGHT
            if has_room and before != _UNNUMBERED:
                self._memoize(block, transition)
            return transition

    def _memoize(self, block: _BlockCode, transition: Transition) -> None:
        native, (state, hazards, lds_reads) = transition.native, transition.result
        block.transitions += 1
        self._weight += 1 + len(state.outstanding) + len(state.lds_loads) + len(hazards)
        self._weight += sum(len(read.loads) for read in lds_reads)
        native.state_after = self._state_numbers.setdefault(state, len(self._state_numbers))
        if hazards:
            native.counter = MAX_SITES + len(self.by_counter)
            self.by_counter[native.counter] = transition
        self._by_block_and_state[native.block, native.state_before] = transition
        self.by_address[transition.address] = transition
        bucket = (native.block * HASH_MULTIPLIER + native.state_before) % BUCKETS
        native.next = self._buckets[bucket]
        self._buckets[bucket] = transition.address  # This comes last, since other threads are searching.
