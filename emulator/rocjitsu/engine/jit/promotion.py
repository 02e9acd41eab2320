"""Decides when a block is hot enough to get faster handlers, and installs them."""

import ctypes
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from rocjitsu.engine.abi.slots import AccessSlot
from rocjitsu.engine.accesses.patterns import Pattern, dominant_pattern
from rocjitsu.engine.jit.plans import Plan, plan
from rocjitsu.engine.jit.threaded_code import ThreadedBlock, ThreadedCode
from rocjitsu.engine.native.library import LibraryCall, Routine, RoutineLibrary

# Executions of a handler. A faster one saves some nanoseconds each time and compiles for some
# milliseconds, which this run may not win back; but later runs only load the result.
WORTH_COMPILING = 100_000
_WORTH_LOADING = 1_000
_DIVERGENT_SHARE = 0.1
_REVIEW_GROWTH = 1.25

AwaitCompiler = Callable[[Future[int]], None]  # it may return before the compiler is done


@dataclass
class _TierState:
    """How far a block has been promoted."""

    accesses: dict[int, int]  # the number of lanes of each tunable access, by slot
    patterns: dict[int, Pattern] | None = None  # the stride patterns that its plan was made for
    planned: Plan = field(default_factory=dict)  # the handlers that are not installed yet
    replaced: dict[int, int] = field(default_factory=dict)  # the general handlers, by slot


class Promoter:
    """Promotes the blocks of one kernel: all at once if `worth_compiling` is 0, and none if it is None."""

    def __init__(self, library: RoutineLibrary, code: ThreadedCode, worth_compiling: int | None) -> None:
        self._library = library
        self._code = code
        self._worth_compiling = math.inf if worth_compiling is None else worth_compiling
        self._worth_loading = _WORTH_LOADING if worth_compiling else self._worth_compiling
        self._executed = 0
        self._next_review = 10 * self._worth_loading
        self._reviewing = threading.Lock()
        self._tiers: dict[int, _TierState] = {}  # by the address of their block
        self._compilation: Future[int] | None = None  # one that the waves have gone on without

    def account(self, instructions: int, await_compiler: AwaitCompiler) -> None:
        """Count instructions that the kernel has executed, and review its blocks if that is due."""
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
        for block, full, divergent in self._code.profile():
            if full + divergent >= self._worth_loading:
                self._review(block, full + divergent, divergent, await_compiler)
        if self._worth_compiling and self._compilation is None:
            self._next_review = self._executed * _REVIEW_GROWTH

    def _review(self, block: ThreadedBlock, runs: int, divergent: int, await_compiler: AwaitCompiler) -> None:
        if block.address not in self._tiers:
            forms = ((slot, op.form) for _, slot, op in block.walk() if op.form)
            accesses = {slot: form.config.lanes for slot, form in forms if form.space}
            self._tiers[block.address] = _TierState(accesses)
        tier = self._tiers[block.address]
        patterns = {
            slot: pattern
            for slot, lanes in tier.accesses.items()
            if (pattern := dominant_pattern(AccessSlot.at(slot).profile, lanes))
        }
        is_new_plan = patterns != tier.patterns
        if is_new_plan:
            tier.patterns = patterns
            tier.planned = plan(block, patterns, divergent >= _DIVERGENT_SHARE * runs)
            while tier.replaced:
                slot, general_handler = tier.replaced.popitem()
                _handler_in(slot).value = general_handler
        for handler, slots in list(tier.planned.items()):
            is_worth_compiling = runs * len(slots) >= self._worth_compiling
            if (is_worth_compiling or is_new_plan) and self._library.is_cached(handler):
                self._install(handler, tier)
            elif is_worth_compiling and self._compilation is None:
                compilation = self._library.address_later(handler)
                await_compiler(compilation)
                if compilation.done():
                    self._install(handler, tier)
                else:
                    self._compilation = compilation

    def _install(self, handler: Routine, tier: _TierState) -> None:
        """Put a handler in its slots, while waves may run. Any mixture of old and new ones is right."""
        # What LLVM's optimiser makes of a handler cannot be foreseen, and the block is right without it.
        with suppress(LibraryCall):
            slots, address = tier.planned.pop(handler), self._library.address(handler)
            for slot in slots:
                tier.replaced[slot] = _handler_in(slot).value
                _handler_in(slot).value = address


def _handler_in(slot: int) -> ctypes.c_uint64:
    return ctypes.c_uint64.from_address(slot)
