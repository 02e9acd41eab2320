"""Puts a hazard in words that say what to do about it."""

from typing import NamedTuple

from rocjitsu.checks.hazards.scoreboard import Hazard
from rocjitsu.isa.decode import decode
from rocjitsu.isa.effects import members
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind, Operand
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.syntax.registers import register_text
from rocjitsu.isa.waits import ARITHMETIC


class HazardFinding(NamedTuple):
    """A hazard in words, with the instruction that comes too soon and the one that is still outstanding."""

    cause: str
    pc: int
    instruction: str
    earlier_role: str  # Such as "the load".
    earlier_pc: int
    earlier_instruction: str


def describe(target: Target, lanes: int, hazard: Hazard) -> HazardFinding:
    entry = hazard.cause.entry
    if hazard.registers and not (hazard.registers & entry.results):
        role, danger = "the reader", "an earlier instruction may still read it"
    elif entry.event in ARITHMETIC:
        role, danger = "the writer", "an earlier instruction may still write it"
    else:
        role, danger = "the load", "a load may still write it"
    subject = _name_of_lowest_range(target, hazard.registers) or "the LDS"
    verb = "overwritten" if hazard.overwrites else "read"
    waits = " and ".join(counter.spelling.format(count) for counter, count in hazard.missing_waits)
    cause = f"{subject} is {verb} while {danger}: missing {waits}"
    late, early = (assembly(target, decode(target, code, lanes=lanes)) for code in (hazard.code, entry.code))
    return HazardFinding(cause, hazard.pc, late, role, hazard.cause.pc, early)


def _name_of_lowest_range(target: Target, registers: int) -> str:
    """The name of the lowest consecutive registers of a set, such as "v[4:7]"."""
    lowest: Operand | None = None
    for member in members(registers):
        if lowest is None:
            lowest = member
        elif (member.kind, member.value) == (lowest.kind, lowest.value + lowest.dwords):
            lowest = lowest._replace(dwords=lowest.dwords + 1)
        else:
            break
    if lowest is None:
        return ""
    return "scc" if lowest.kind is Kind.SPECIAL else register_text(target, lowest)
