"""A hazard in words that say what to do about it."""

from typing import NamedTuple

from rocjitsu.checks.hazards.counters import ARITHMETIC
from rocjitsu.checks.hazards.rules import Hazard
from rocjitsu.isa.decode import decode
from rocjitsu.isa.effects import members
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind, Operand
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.syntax.registers import register_text


class Finding(NamedTuple):
    cause: str
    pc: int
    instruction: str
    earlier: str  # the part that the other instruction has, such as "the load"
    earlier_pc: int
    earlier_instruction: str


def describe(target: Target, lanes: int, hazard: Hazard) -> Finding:
    claim = hazard.cause.claim
    if hazard.registers and not hazard.registers & claim.results:
        earlier, doing = "the reader", "an earlier instruction may still read it"
    elif claim.stream in ARITHMETIC:
        earlier, doing = "the writer", "an earlier instruction may still write it"
    else:
        earlier, doing = "the load", "a load may still write it"
    subject = _first_run(target, hazard.registers) or "the LDS"
    waits = " and ".join(counter.spelling.format(count) for counter, count in hazard.missing)
    cause = f"{subject} is {'overwritten' if hazard.overwrites else 'read'} while {doing}: missing {waits}"
    late, early = (assembly(target, decode(target, code, lanes=lanes)) for code in (hazard.code, claim.code))
    return Finding(cause, hazard.pc, late, earlier, hazard.cause.pc, early)


def _first_run(target: Target, registers: int) -> str:
    """The name of the lowest consecutive registers of a set."""
    run: Operand | None = None
    for member in members(registers):
        if run is None:
            run = member
        elif (member.kind, member.value) == (run.kind, run.value + run.dwords):
            run = run._replace(dwords=run.dwords + 1)
        else:
            break
    if run is None:
        return ""
    return "scc" if run.kind is Kind.SPECIAL else register_text(target, run)
