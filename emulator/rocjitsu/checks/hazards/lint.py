"""The hazards of a code object, found without running it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rocjitsu.checks.hazards.actions import Mode
from rocjitsu.checks.hazards.paths import Paths, unseen
from rocjitsu.checks.hazards.rules import State
from rocjitsu.checks.hazards.wording import Finding, describe
from rocjitsu.code import elf
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import Block, Exit, Flow, entries
from rocjitsu.isa.features import Target

_KERNELS_AT_ONCE = 64  # a library's object has thousands, and decoded code is large


class Part(NamedTuple):
    """Some of a code object, which can be checked by itself."""

    kind: str  # "kernel" or "function"
    names: list[str]


class Gap(NamedTuple):
    """A place beyond which code was not checked."""

    pc: int
    problem: str
    is_illegal: bool  # rather than a jump to an address that only a run knows


class Verdict(NamedTuple):
    """On a kernel or a function, with all that it calls."""

    name: str
    findings: list[Finding]
    gaps: list[Gap]


def parts(code: CodeObject, is_wanted: Callable[[str], bool]) -> Iterator[Part]:
    kernels = list(filter(is_wanted, code.kernels))
    for first in range(0, len(kernels), _KERNELS_AT_ONCE):
        yield Part("kernel", kernels[first : first + _KERNELS_AT_ONCE])
    if functions := list(filter(is_wanted, _functions(code))):
        yield Part("function", functions)


def lint(code: CodeObject, part: Part) -> list[Verdict]:
    if part.kind == "kernel":
        flow, state = Flow(code, part.names), State()
        starts = {name: entries(kernel) for name, kernel in flow.kernels.items()}
    else:
        flow, state = (
            Flow(code, list(code.kernels)[:1], whole=True),
            unseen(Mode()),
        )  # a kernel tells the lanes
        starts = {name: (address,) for name, address in _functions(code).items()}
    quick, thorough = Paths(flow, discerning=False), Paths(flow, discerning=True)
    verdicts = []
    for name in part.names:
        quick.follow(starts[name], state)
        # Compilers wait on every path, possible or not, so for their code the quick look is the last.
        if quick.hazards:
            thorough.follow(starts[name], state)
        verdicts.append(_verdict(name, flow.target, thorough if quick.hazards else quick))
    return verdicts


def _functions(code: CodeObject) -> dict[str, int]:
    """Where those start that are no kernels."""
    kernels = {entry for kernel in code.kernels.values() for entry in entries(kernel)}
    texts = [each.header for each in code.elf.sections if each.header.flags & elf.SHF_EXECINSTR]
    return {
        symbol.name: symbol.address
        for symbol in code.symbols
        if symbol.type == elf.STT_FUNC
        and symbol.address not in kernels
        and any(text.address <= symbol.address < text.address + text.size for text in texts)
    }


def _verdict(name: str, target: Target, paths: Paths) -> Verdict:
    findings = [describe(target, lanes, hazard) for _, (hazard, lanes) in sorted(paths.hazards.items())]
    return Verdict(name, findings, sorted(map(_gap, paths.dead_ends)))


def _gap(block: Block) -> Gap:
    is_illegal = block.exit is Exit.ILLEGAL
    return Gap(block.end if is_illegal else block.steps[-1].pc, block.problem, is_illegal)
