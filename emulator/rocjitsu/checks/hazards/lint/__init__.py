"""`rocjitsu lint`: the hazards of a code object, found without running it.

`dataflow` applies the rules along every path, and `path_conditions` rules out paths that no wave can take.
"""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from rocjitsu.checks.hazards.lint.dataflow import HazardDataflow, after_unknown_code
from rocjitsu.checks.hazards.messages import HazardFinding, describe
from rocjitsu.checks.hazards.scoreboard import ScoreboardState
from rocjitsu.checks.hazards.summaries import HazardMode
from rocjitsu.code import elf
from rocjitsu.code.blocks import BasicBlock, BlockExit
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph, entries
from rocjitsu.isa.features import Target

_KERNELS_PER_PART = 64  # A library's object has thousands, and decoded code is large.


class LintPart(NamedTuple):
    """Some kernels or some functions of a code object, which can be checked without the others."""

    kind: Literal["kernel", "function"]
    names: list[str]


class LintGap(NamedTuple):
    """A place beyond which code was not checked."""

    pc: int
    problem: str
    is_illegal: bool  # Otherwise it is a jump to an address that only a run knows.


class LintResult(NamedTuple):
    """What lint found in one kernel or function, and in all that it calls."""

    name: str
    findings: list[HazardFinding]
    gaps: list[LintGap]


def parts(code: CodeObject, is_wanted: Callable[[str], bool]) -> Iterator[LintPart]:
    """Divide up the kernels and functions whose names are wanted."""
    kernels = list(filter(is_wanted, code.kernels))
    for first in range(0, len(kernels), _KERNELS_PER_PART):
        yield LintPart("kernel", kernels[first : first + _KERNELS_PER_PART])
    if functions := list(filter(is_wanted, _functions(code))):
        yield LintPart("function", functions)


def lint(code: CodeObject, part: LintPart) -> list[LintResult]:
    """Check each kernel or function of a part."""
    if part.kind == "kernel":
        flow, state = ControlFlowGraph(code, part.names), ScoreboardState()
        starts = {name: entries(kernel) for name, kernel in flow.kernels.items()}
    else:
        any_kernel = list(code.kernels)[:1]  # It tells the wave size.
        flow, state = ControlFlowGraph(code, any_kernel, whole=True), after_unknown_code(HazardMode())
        starts = {name: (address,) for name, address in _functions(code).items()}
    quick, precise = HazardDataflow(flow, path_sensitive=False), HazardDataflow(flow, path_sensitive=True)
    results = []
    for name in part.names:
        quick.analyze(starts[name], state)
        # Compilers wait on every path, feasible or not, so their code never needs the second pass.
        if quick.hazards:
            precise.analyze(starts[name], state)
        results.append(_result(name, flow.target, precise if quick.hazards else quick))
    return results


def _functions(code: CodeObject) -> dict[str, int]:
    """The address of each function that is not a kernel."""
    kernels = {entry for kernel in code.kernels.values() for entry in entries(kernel)}
    texts = [each.header for each in code.elf.sections if each.header.flags & elf.SHF_EXECINSTR]
    return {
        symbol.name: symbol.address
        for symbol in code.symbols
        if symbol.type == elf.STT_FUNC
        and symbol.address not in kernels
        and any(text.address <= symbol.address < text.address + text.size for text in texts)
    }


def _result(name: str, target: Target, analysis: HazardDataflow) -> LintResult:
    findings = [describe(target, lanes, hazard) for _, (hazard, lanes) in sorted(analysis.hazards.items())]
    return LintResult(name, findings, sorted(map(_gap, analysis.dead_ends)))


def _gap(block: BasicBlock) -> LintGap:
    is_illegal = block.exit is BlockExit.ILLEGAL
    return LintGap(block.end if is_illegal else block.ops[-1].pc, block.problem, is_illegal)
