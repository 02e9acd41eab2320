"""The edits that a patch collects, and what both ways of applying them share."""

from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.code.blocks import PlacedOp
from rocjitsu.isa.branches import TRANSFERS, branch_distance
from rocjitsu.isa.features import Target
from rocjitsu.isa.traits import Transfer
from rocjitsu.rewrite.fragments import Branch, Fragment, control, encoded, jump


class Edits(NamedTuple):
    """The code to insert before an instruction, to put in its place, or to run at an entry, by old PC."""

    inserted: dict[int, list[Fragment]]
    replaced: dict[int, Sequence[Fragment]]
    at_entry: dict[int, list[Fragment]]


def movable(op: PlacedOp) -> Fragment:
    """A fragment that does what an op does wherever it is put, unless the op reads the PC."""
    if (distance := branch_distance(op.instruction)) is None:
        return op.data
    is_jump = TRANSFERS[op.instruction.name] is Transfer.JUMP
    return jump(op.pc + distance) if is_jump else Branch(op.instruction, op.pc + distance)


def code_end_padding(target: Target) -> bytes:
    """The padding that keeps the instruction prefetcher inside the section."""
    if not target.has_code_end:
        return encoded(target, control("s_nop")) * 256
    return encoded(target, control("s_code_end")._replace(operands={})) * 128
