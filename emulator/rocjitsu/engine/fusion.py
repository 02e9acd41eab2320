"""Decides which runs of instructions are hot enough to get a fused handler."""

import ctypes
import math
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from rocjitsu.engine.forms import VECTOR_ALU
from rocjitsu.engine.handlers.fused import Part, fused
from rocjitsu.engine.native.library import Library, LibraryCall, Routine
from rocjitsu.engine.steps import Step
from rocjitsu.engine.translation import Block, Translation
from rocjitsu.isa.matrix.catalog import CATALOG

# Executions of a block. Fusing saves a few nanoseconds for each instruction and compiles for a few
# milliseconds, which this run may not win back; but later runs only load the result.
WORTH_COMPILING = 100_000
_WORTH_LOADING = 1_000
_DIVERGENT_SHARE = 0.1
_LONGEST_RUN = 256
_REVIEW_GROWTH = 1.25

# Memory and matrix instructions take too long for fusing to matter, and are slow to compile.
_ARITHMETIC = VECTOR_ALU | {"SOP1", "SOP2", "SOPK", "SOPC", "SOPP"}
_MATRIX = {row.name for row in CATALOG}
_ROUNDING_BITS = 0xF


class Candidate(NamedTuple):
    record: int  # the first of a run
    handler: Routine  # that would replace its own


def _is_fusable(step: Step) -> bool:
    if step.form is None or step.instruction is None:
        return False
    rounds_as_llvm_assumes = not step.form.setting.mode & _ROUNDING_BITS
    return (
        step.instruction.encoding in _ARITHMETIC and step.form.name not in _MATRIX and rounds_as_llvm_assumes
    )


def _candidates(block: Block, often_divergent: bool) -> Iterator[Candidate]:
    located = [(record, step) for _, record, step in block.walk() if step.handler]
    for is_fusable, members in groupby(located, key=lambda member: _is_fusable(member[1])):
        stretch = list(members) if is_fusable else []
        for first in range(0, len(stretch) - 1, _LONGEST_RUN):
            run = stretch[first : first + _LONGEST_RUN]
            parts = tuple(Part(step.form, _fields(step)) for _, step in run if step.form)
            loops = block.loops and len(run) == len(located)
            yield Candidate(run[0][0], fused(parts, loops, often_divergent))


def _fields(step: Step) -> tuple[int, ...]:
    return struct.unpack(f"<{len(step.fields) // 4}I", step.fields)


class Fuser:
    """Follows one kernel. If `worth_compiling` is 0, every block is fused at once; if None, none is."""

    def __init__(self, library: Library, translation: Translation, worth_compiling: int | None) -> None:
        self._library = library
        self._translation = translation
        self._worth_compiling = math.inf if worth_compiling is None else worth_compiling
        self._worth_loading = _WORTH_LOADING if worth_compiling else self._worth_compiling
        self._executed = 0
        self._next_review = 10 * self._worth_loading
        self._reviewing = threading.Lock()
        self._waiting: dict[int, list[Candidate]] = {}  # by the address of their block

    def account(self, instructions: int) -> None:
        self._executed += instructions
        if self._executed >= self._next_review and self._reviewing.acquire(blocking=False):
            try:
                self._next_review = self._executed * _REVIEW_GROWTH if self._worth_compiling else 0
                for block, full, divergent in self._translation.profile():
                    if full + divergent >= self._worth_loading:
                        self._review(block, full + divergent, divergent)
            finally:
                self._reviewing.release()

    def _review(self, block: Block, runs: int, divergent: int) -> None:
        if block.address not in self._waiting:
            self._waiting[block.address] = []
            for candidate in _candidates(block, divergent >= _DIVERGENT_SHARE * runs):
                if self._library.is_cached(candidate.handler):
                    self._install(candidate)
                else:
                    self._waiting[block.address].append(candidate)
        while runs >= self._worth_compiling and self._waiting[block.address]:
            self._install(self._waiting[block.address].pop())

    def _install(self, candidate: Candidate) -> None:
        # What LLVM's optimiser makes of a run cannot be foreseen, and the run is right without it.
        with suppress(LibraryCall):
            ctypes.c_uint64.from_address(candidate.record).value = self._library.address(candidate.handler)
