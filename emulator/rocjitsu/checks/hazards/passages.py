"""Remembers what the rules made of each block of a kernel in each state, in a table that probes search.

Waves meet few states, so the rules run a few times for each block and then never again.
"""

import ctypes
import threading
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from rocjitsu.checks.hazards.counters import Stream
from rocjitsu.checks.hazards.probes import BUCKETS, MOST_PASSAGES, SPREAD, Passage
from rocjitsu.checks.hazards.rules import Outcome, State, Unfinished, advance
from rocjitsu.checks.sites import MOST_SITES
from rocjitsu.isa.features import Target

# Beyond these, passages are worked out anew each time: slowly, but with the same result.
MOST_PASSAGES_OF_BLOCK = 1024
MOST_REMEMBERED = MOST_PASSAGES  # each unfinished instruction in a passage counts as one more
UNNUMBERED = 0xFFFF_FFFF


@dataclass(slots=True)
class _Block:
    pc: int
    code: list[bytes]
    lds_reads: list[int]
    passages: int = 0


class Known(NamedTuple):
    """A passage, with what Python needs to know of it."""

    outcome: Outcome
    native: Any
    lds_loads_at_reads: Any

    @property
    def address(self) -> int:
        return ctypes.addressof(self.native)

    def lds_loads(self, read_pc: int | None = None) -> list[Unfinished]:
        return _marked_loads(self.outcome, read_pc)


def _marked_loads(outcome: Outcome, read_pc: int | None) -> list[Unfinished]:
    """The unfinished loads to the LDS at a read or at the end, latest first. Tensors leave no marks."""
    at_read = (load for read in outcome.lds_reads if read.pc == read_pc for load in read.loads)
    loads = outcome.state.lds_loads if read_pc is None else at_read
    return sorted((each for each in loads if each.claim.stream is not Stream.TENSOR), key=attrgetter("age"))


class Passages:
    def __init__(self, target: Target, lanes: int) -> None:
        self._target, self._lanes = target, lanes
        self._lock = threading.Lock()
        self._blocks: list[_Block] = []
        self._numbers = {State(): 0}
        self._known: dict[tuple[int, int], Known] = {}  # by block and state
        self._remembered = 0
        self._buckets = (ctypes.c_uint64 * BUCKETS)()
        self.buckets = ctypes.addressof(self._buckets)
        self.at: dict[int, Known] = {}  # by address
        self.by_tally: dict[int, Known] = {}

    def add_block(self, pc: int, code: list[bytes], lds_reads: list[int]) -> int:
        with self._lock:
            self._blocks.append(_Block(pc, code, lds_reads))
            return len(self._blocks) - 1

    def through(self, number: int, state: State) -> Known:
        """A passage that is not in `at` afterwards has no tally, and lives only while the caller keeps it."""
        with self._lock:
            block, before = self._blocks[number], self._numbers.get(state, UNNUMBERED)
            if known := self._known.get((number, before)):
                return known
            outcome = advance(self._target, self._lanes, state, block.pc, block.code)
            counts = [len(_marked_loads(outcome, pc)) for pc in block.lds_reads]
            at_reads = (ctypes.c_uint32 * len(counts))(*counts)
            native = Passage.new(
                block=number,
                before=before,
                after=self._numbers.get(outcome.state, UNNUMBERED),
                lds_loads=len(_marked_loads(outcome, None)),
                lds_loads_at_reads=ctypes.addressof(at_reads),
            )
            known = Known(outcome, native, at_reads)
            has_room = block.passages < MOST_PASSAGES_OF_BLOCK and self._remembered < MOST_REMEMBERED
            if has_room and before != UNNUMBERED:
                self._remember(block, known)
            return known

    def _remember(self, block: _Block, known: Known) -> None:
        native, (state, hazards, lds_reads) = known.native, known.outcome
        block.passages += 1
        self._remembered += 1 + len(state.unfinished) + len(state.lds_loads) + len(hazards)
        self._remembered += sum(len(read.loads) for read in lds_reads)
        native.after = self._numbers.setdefault(state, len(self._numbers))
        if hazards:
            native.tally = MOST_SITES + len(self.by_tally)
            self.by_tally[native.tally] = known
        self._known[native.block, native.before] = self.at[known.address] = known
        bucket = (native.block * SPREAD + native.before) % BUCKETS
        native.next = self._buckets[bucket]
        self._buckets[bucket] = known.address  # last, since other threads' probes are searching
