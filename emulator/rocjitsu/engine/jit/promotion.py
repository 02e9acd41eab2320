"""Decides which instructions are hot enough to get faster handlers, and installs them."""

import ctypes
import heapq
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from rocjitsu.engine.abi.slots import CodeSlot, Replacement, TerminatorSlot, TraceCounters
from rocjitsu.engine.handlers.tuned import tuned_handler
from rocjitsu.engine.jit.formation import Position, Trace, TraceFormer
from rocjitsu.engine.jit.idling import IdleTraceFormer
from rocjitsu.engine.jit.lookahead import Lookahead
from rocjitsu.engine.jit.outlines import OutlinedOp, Outlines
from rocjitsu.engine.jit.profile import RARE, Profile, tuned_pattern
from rocjitsu.engine.jit.threaded_code import BlockKey, ThreadedBlock, ThreadedCode
from rocjitsu.engine.native.library import LibraryCall, Routine, RoutineLibrary
from rocjitsu.engine.traces.compiler import idle_trace_handler, trace_handler
from rocjitsu.isa.traits import Space

_WORTH_LOADING = 1_000  # executions, if the cache has the faster handler
_REVIEW_GROWTH = 1.5
_TOO_MANY_MISSES = 3 * RARE  # as a share of a trace's runs

AwaitCompiler = Callable[[Future[int]], None]  # it may return before the compiler is done


@dataclass
class _Candidate:
    """A faster handler for one slot."""

    slot: int
    handler: Routine
    runs: float
    trace: Trace | None = None  # or else it is a tuned access, or an idle trace
    is_idle_trace: bool = False  # which goes beside the slot's handler, and stays for good
    slices: int = 0  # that its kernel had run when its counters were last cleared


class Promoter:
    """Promotes the blocks of one kernel: all at once if `worth_compiling` is 0, and none if it is None."""

    def __init__(self, library: RoutineLibrary, code: ThreadedCode, worth_compiling: int | None) -> None:
        self._library, self._code = library, code
        self._worth_compiling = math.inf if worth_compiling is None else worth_compiling
        self._worth_loading = math.inf if worth_compiling is None else min(_WORTH_LOADING, worth_compiling)
        self._executed = self._slices = 0
        self._next_review = 10 * self._worth_loading
        self._reviewing = threading.Lock()
        self._profile, self._lookahead, self._outlines = Profile(code), Lookahead(code), Outlines(code)
        self._installed: dict[int, _Candidate] = {}  # by slot
        self._replacements: dict[int, Any] = {}  # the `Replacement` of each slot that ever had one
        self._compilation: Future[int] | None = None  # one that the waves have gone on without

    def account(self, instructions: int, await_compiler: AwaitCompiler) -> None:
        """Count instructions that the kernel has executed, and review its blocks if that is due."""
        self._executed += instructions
        self._slices += 1
        if self._executed >= self._next_review and self._reviewing.acquire(blocking=False):
            try:
                if not self._is_compiling() and self._library.has_room:
                    self._review(await_compiler)
            finally:
                self._reviewing.release()

    def _is_compiling(self) -> bool:
        if self._compilation and self._compilation.done():
            self._compilation = None
        return self._compilation is not None

    def _review(self, await_compiler: AwaitCompiler) -> None:
        for candidate in list(self._installed.values()):
            if candidate.trace:
                self._review_trace(candidate, candidate.trace)
        wanted: dict[Routine, list[_Candidate]] = defaultdict(list)
        blocks = self._outlines.refresh()
        for candidate in chain(self._candidates(blocks), self._idle_candidates(blocks)):
            wanted[candidate.handler].append(candidate)
        for handler, candidates in wanted.items():
            is_worth_compiling = sum(each.runs for each in candidates) >= self._worth_compiling
            if self._library.is_cached(handler):
                self._install(handler, candidates)
            elif is_worth_compiling and self._compilation is None:
                compilation = self._library.address_later(handler)
                await_compiler(compilation)
                if compilation.done():
                    self._install(handler, candidates)
                else:
                    self._compilation = compilation
        if self._worth_compiling and self._compilation is None:
            self._next_review = self._executed * _REVIEW_GROWTH

    def _review_trace(self, installed: _Candidate, trace: Trace) -> None:
        """Add a trace's runs to the profile, and give it up if it has missed too often."""
        offset = self._replacements[installed.slot].counter_offset
        counters = TraceCounters.at(self._code.block_counters + offset)
        runs, misses, slices = counters.runs, counters.misses, self._slices - installed.slices
        if runs + misses < self._worth_loading:
            return
        counters.runs, counters.misses, installed.slices = 0, 0, self._slices
        for counter, share in trace.counted:
            self._profile.credit(counter, runs * share)
        # Each dispatch starts with an empty TLB, which is no fault of the trace.
        if misses - slices > max(_TOO_MANY_MISSES * runs, self._worth_loading):
            self._profile.learn_from_misses(trace.sites, trace.sites[counters.culprit % len(trace.sites)])
            self._uninstall(installed.slot)

    def _candidates(self, blocks: dict[BlockKey, ThreadedBlock]) -> Iterator[_Candidate]:
        """Follow the waves through the warm blocks, and find where they are outside any trace."""
        arrivals: dict[Position, float] = defaultdict(float)
        arrivals.update({Position(key, 0): self._profile.runs_of(block) for key, block in blocks.items()})
        waiting = sorted(position for position, runs in arrivals.items() if runs >= self._worth_loading)
        while waiting:
            position = heapq.heappop(waiting)
            if (runs := arrivals[position]) < self._worth_loading:
                continue
            ops = self._outlines[position.block].ops
            op = ops[position.op]
            candidate = self._candidate_at(position, op, runs)
            if candidate is not self._installed.get(op.slot):
                self._uninstall(op.slot)
                yield from [candidate] if candidate else ()
            exits = [(position._replace(op=position.op + 1), 1.0)] if op is not ops[-1] else []
            if candidate and candidate.trace:
                exits = candidate.trace.exits
                for key, share in candidate.trace.entered:
                    arrivals[Position(key, 0)] -= runs * share
            for later, share in exits:
                if later not in arrivals:
                    heapq.heappush(waiting, later)
                arrivals[later] += runs * share

    def _idle_candidates(self, blocks: dict[BlockKey, ThreadedBlock]) -> Iterator[_Candidate]:
        former = IdleTraceFormer(self._outlines, self._profile, self._lookahead)
        for key, block in blocks.items():
            if (runs := self._profile.runs_of(block)) >= self._worth_loading:
                outline = self._outlines[key]
                slot = outline.ops[-1].slot
                if not TerminatorSlot.at(slot).idle_trace and (trace := former.after(outline)):
                    yield _Candidate(
                        slot, idle_trace_handler(trace, self._code.lanes), runs, is_idle_trace=True
                    )

    def _candidate_at(self, position: Position, op: OutlinedOp, runs: float) -> _Candidate | None:
        installed = self._installed.get(op.slot)
        if installed and installed.trace:
            return installed
        if op.starts_instruction:
            trace = TraceFormer(self._outlines, self._profile, self._lookahead, position).form()
            if trace.is_worthwhile:
                return _Candidate(op.slot, trace_handler(trace.tree, self._code.lanes), runs, trace)
        form = op.decoded.form
        pattern = (
            tuned_pattern(op.slot, self._code.lanes)
            if form and form.space in (Space.GLOBAL, Space.LDS)
            else None
        )
        if form is None or pattern is None:
            return None
        handler = tuned_handler(form._replace(pattern=pattern))
        return installed if installed and installed.handler == handler else _Candidate(op.slot, handler, runs)

    def _install(self, handler: Routine, candidates: list[_Candidate]) -> None:
        """Put a handler in its slots, while waves may run. Any mixture of old and new ones is right."""
        # What LLVM's optimiser makes of a handler cannot be foreseen, and the block is right without it.
        with suppress(LibraryCall):
            address = self._library.address(handler)
            for candidate in candidates:
                if candidate.is_idle_trace:
                    TerminatorSlot.at(candidate.slot).idle_trace = address
                else:
                    self._replace_handler(candidate, address)

    def _replace_handler(self, candidate: _Candidate, address: int) -> None:
        slot = CodeSlot.at(candidate.slot)
        if candidate.slot not in self._replacements:
            replacement = Replacement.new(
                general_handler=slot.handler, counter_offset=self._code.allocate_counters()
            )
            self._replacements[candidate.slot], slot.replacement = replacement, ctypes.addressof(replacement)
        candidate.slices, self._installed[candidate.slot] = self._slices, candidate
        slot.handler = address

    def _uninstall(self, slot: int) -> None:
        if self._installed.pop(slot, None):
            CodeSlot.at(slot).handler = self._replacements[slot].general_handler
