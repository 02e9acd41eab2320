"""Decides when a block is hot enough to get faster handlers, and installs them."""

import ctypes
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from rocjitsu.engine.native.library import Library, LibraryCall, Routine
from rocjitsu.engine.patterns import Pattern, elected
from rocjitsu.engine.plans import Plan, plan
from rocjitsu.engine.state import AccessRecord
from rocjitsu.engine.translation import Block, Translation

# Executions of a handler. A faster one saves some nanoseconds each time and compiles for some
# milliseconds, which this run may not win back; but later runs only load the result.
WORTH_COMPILING = 100_000
_WORTH_LOADING = 1_000
_DIVERGENT_SHARE = 0.1
_REVIEW_GROWTH = 1.25

AwaitCompiler = Callable[[Future[int]], None]  # it may return before the compiler is done


@dataclass
class _Standing:
    """How far a block has been promoted."""

    accesses: dict[int, int]  # the number of lanes, by record
    patterns: dict[int, Pattern] | None = None  # those that its plan was made for
    waiting: Plan = field(default_factory=dict)
    replaced: dict[int, int] = field(default_factory=dict)  # first handlers, by record


class Promoter:
    """Follows one kernel. If `worth_compiling` is 0, every block is promoted at once; if None, none is."""

    def __init__(self, library: Library, translation: Translation, worth_compiling: int | None) -> None:
        self._library = library
        self._translation = translation
        self._worth_compiling = math.inf if worth_compiling is None else worth_compiling
        self._worth_loading = _WORTH_LOADING if worth_compiling else self._worth_compiling
        self._executed = 0
        self._next_review = 10 * self._worth_loading
        self._reviewing = threading.Lock()
        self._standings: dict[int, _Standing] = {}  # by the address of their block
        self._compilation: Future[int] | None = None  # one that the waves have gone on without

    def account(self, instructions: int, await_compiler: AwaitCompiler) -> None:
        self._executed += instructions
        if self._executed >= self._next_review and self._reviewing.acquire(blocking=False):
            try:
                if not self._is_compiling() and self._library.has_room:
                    self._review_all(await_compiler)
            finally:
                self._reviewing.release()

    def _is_compiling(self) -> bool:
        if self._compilation and self._compilation.done():
            self._compilation = None
        return self._compilation is not None

    def _review_all(self, await_compiler: AwaitCompiler) -> None:
        for block, full, divergent in self._translation.profile():
            if full + divergent >= self._worth_loading:
                self._review(block, full + divergent, divergent, await_compiler)
        if self._worth_compiling and self._compilation is None:
            self._next_review = self._executed * _REVIEW_GROWTH

    def _review(self, block: Block, runs: int, divergent: int, await_compiler: AwaitCompiler) -> None:
        if block.address not in self._standings:
            forms = ((record, step.form) for _, record, step in block.walk() if step.form)
            accesses = {record: form.setting.lanes for record, form in forms if form.space}
            self._standings[block.address] = _Standing(accesses)
        standing = self._standings[block.address]
        patterns = {
            record: pattern
            for record, lanes in standing.accesses.items()
            if (pattern := elected(AccessRecord.at(record).sighting, lanes))
        }
        is_new_plan = patterns != standing.patterns
        if is_new_plan:
            standing.patterns = patterns
            standing.waiting = plan(block, patterns, divergent >= _DIVERGENT_SHARE * runs)
            while standing.replaced:
                record, first_handler = standing.replaced.popitem()
                _handler_of(record).value = first_handler
        for handler, records in list(standing.waiting.items()):
            is_worth_compiling = runs * len(records) >= self._worth_compiling
            if (is_worth_compiling or is_new_plan) and self._library.is_cached(handler):
                self._install(handler, standing)
            elif is_worth_compiling and self._compilation is None:
                compilation = self._library.address_later(handler)
                await_compiler(compilation)
                if compilation.done():
                    self._install(handler, standing)
                else:
                    self._compilation = compilation

    def _install(self, handler: Routine, standing: _Standing) -> None:
        """Waves may be running the block. Any mixture of old and new handlers is right."""
        # What LLVM's optimiser makes of a run cannot be foreseen, and the run is right without it.
        with suppress(LibraryCall):
            records, address = standing.waiting.pop(handler), self._library.address(handler)
            for record in records:
                standing.replaced[record] = _handler_of(record).value
                _handler_of(record).value = address


def _handler_of(record: int) -> ctypes.c_uint64:
    return ctypes.c_uint64.from_address(record)
