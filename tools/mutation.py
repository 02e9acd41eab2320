"""Finds the opcodes whose results tests really compare, by mutating one at a time and running a test again.

An instruction is mutated by dropping it. One that is defined to do nothing inverts a register instead.
A test that passes, and fails once the opcode is mutated, must have run it and looked at its result.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import redirect_stdout
from typing import Any, NamedTuple
from unittest.mock import patch

import pytest
from _pytest.runner import runtestprotocol

from rocjitsu.engine.jit.decoding import DecodedOp, OpDecoder
from rocjitsu.engine.scheduling.dispatch import Dispatch
from rocjitsu.isa.encode import encode
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.semantics.definitions import Continuation
from rocjitsu.isa.semantics.dual import name_alone

_TESTS_TRIED = 8  # for each opcode, since those that only set a test up occur in thousands
_INVERT = Instruction("s_not_b32", "SOP1", 0, dict.fromkeys(("dst", "src0"), Operand(Kind.SGPR, 8)), {})
_FAILED_COMPARISONS = (AssertionError, pytest.fail.Exception)
_op_at, _advance = OpDecoder.at, Dispatch.advance


class TargetOpcode(NamedTuple):
    """An opcode of one target, by their names."""

    target: str
    name: str


class _Runaway(Exception):
    """A kernel no longer ends."""


class _TestRun:
    """One run of a test, in which one opcode may be mutated: everywhere, or `only` in these bytes."""

    def __init__(
        self, mutated: TargetOpcode | None = None, only: bytes | None = None, most_slices: int = sys.maxsize
    ) -> None:
        self.mutated, self.only, self.most_slices = mutated, only, most_slices
        self.met: dict[TargetOpcode, dict[bytes, Continuation]] = defaultdict(dict)
        self.slices = 0
        self.error: type[BaseException] | None = None

    def op_at(self, decoder: OpDecoder, code: bytes, offset: int) -> DecodedOp:
        op = _op_at(decoder, code, offset)
        if op.instruction is None or op.problem:
            return op
        target = decoder.config.target
        halves = (op.instruction, op.instruction.paired)
        opcodes = [TargetOpcode(target.name, half.name) for half in halves if half]
        for opcode in opcodes:
            self.met[opcode][op.code] = op.flow
        if self.mutated is None or self.mutated not in opcodes or self.only not in (None, op.code):
            return op
        return _mutate(decoder, target, op, self.mutated.name)

    def advance(self, dispatch: Dispatch, *arguments: Any, **options: Any) -> object:
        self.slices += 1
        if self.slices > self.most_slices:
            raise _Runaway
        return _advance(dispatch, *arguments, **options)


def _mutate(decoder: OpDecoder, target: Target, op: DecodedOp, name: str) -> DecodedOp:
    def dropped(part: DecodedOp) -> DecodedOp:
        return DecodedOp(part.code, part.instruction, Continuation.NO_EFFECT)

    if op.flow is Continuation.NO_EFFECT:
        return _op_at(decoder, encode(target, _INVERT), 0)._replace(code=op.code)
    if not op.before:
        return dropped(op)
    *saving, first = op.before
    first, second = (
        dropped(half) if half.form and half.form.name == name_alone(name) else half for half in (first, op)
    )
    return second._replace(before=(*saving, first))


class _MutationLoop:
    """A pytest plugin that takes the place of pytest's own loop over the tests."""

    def __init__(self, is_wanted: Callable[[str], bool]) -> None:
        self.checked: set[TargetOpcode] = set()
        self.failed: list[str] = []
        self._is_wanted = is_wanted
        self._run = _TestRun()

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:  # to be collected
            raise session.Failed
        tests_of: dict[TargetOpcode, list[tuple[pytest.Item, _TestRun]]] = defaultdict(list)
        for test in session.items:
            if self._is_wanted(test.nodeid):
                baseline = self._attempt(test, _TestRun())
                if baseline.error is None:
                    for opcode in baseline.met:
                        tests_of[opcode].append((test, baseline))
                elif baseline.error is not pytest.skip.Exception:
                    self.failed.append(test.nodeid)
        for opcode, tests in tests_of.items():
            # The test that is about an opcode mostly has it in its name, and few others in its code.
            tests.sort(key=lambda each: (opcode.name not in each[0].name, len(each[1].met)))
            uses = Counter(code for _, baseline in tests for code in baseline.met[opcode])
            if any(
                self._notices(test, baseline, opcode, only)
                for test, baseline in _varied(tests)[:_TESTS_TRIED]
                for only in _ways_to_mutate(baseline.met[opcode], uses)
            ):
                self.checked.add(opcode)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, object, object]:
        if call.excinfo:
            self._run.error = call.excinfo.type
            call.excinfo = None  # which spares formatting thousands of tracebacks
        return (yield)

    def _notices(
        self, test: pytest.Item, baseline: _TestRun, opcode: TargetOpcode, only: bytes | None
    ) -> bool:
        """Whether a test kills a mutant. A fault or a hang counts only for an opcode that steers the wave."""
        error = self._attempt(test, _TestRun(opcode, only, most_slices=10 * baseline.slices + 10)).error
        steers = not {Continuation.BRANCH, Continuation.ELSEWHERE}.isdisjoint(baseline.met[opcode].values())
        return error is not None and (steers or issubclass(error, _FAILED_COMPARISONS))

    def _attempt(self, test: pytest.Item, run: _TestRun) -> _TestRun:
        self._run = run
        with (
            patch.object(OpDecoder, "at", lambda *given: run.op_at(*given)),
            patch.object(Dispatch, "advance", lambda *given, **named: run.advance(*given, **named)),
        ):
            runtestprotocol(test, log=False)
        return run


def _ways_to_mutate(codes: Collection[bytes], uses: Counter[bytes]) -> list[bytes | None]:
    """Mutate an opcode everywhere, then only in its rarest bytes, as a mutated set-up may just fault."""
    return [None, min(codes, key=uses.__getitem__)] if len(codes) > 1 else [None]


def _varied(tests: list[tuple[pytest.Item, _TestRun]]) -> list[tuple[pytest.Item, _TestRun]]:
    """The first case of each test function, and then the other cases."""
    firsts = {test.nodeid.partition("[")[0]: (test, run) for test, run in reversed(tests)}.values()
    return sorted(tests, key=lambda each: each not in firsts)


def checked_opcodes(arguments: Sequence[str], is_wanted: Callable[[str], bool] = bool) -> set[TargetOpcode]:
    """The opcodes that some tests check: those that pytest collects for `arguments`, if they are wanted."""
    plugin = _MutationLoop(is_wanted)
    with redirect_stdout(sys.stderr):
        status = pytest.main(["-qq", "-p", "no:cacheprovider", *arguments], [plugin])
    if status or plugin.failed:
        raise RuntimeError(
            f"tests fail even with nothing mutated: {', '.join(plugin.failed) or repr(status)}"
        )
    return plugin.checked
