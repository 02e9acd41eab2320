"""An abstract interpreter of scalar code, which tracks what the branches along a path show about registers.

Hand-written kernels test a loop counter once to skip some loads, and again to skip the wait for them. They
also leave a loop of two halves by either, and tell which from the parity of the count. A path on which such
tests contradict each other is infeasible. A constant counts only after the block that sets it, so code that
is switched off on the spot is still checked.

A register is its bit in a set of `isa.effects`, and its value is a `ValueSet`.
"""

import operator
from collections.abc import Iterator
from typing import NamedTuple

from rocjitsu.checks.hazards.lint.value_sets import (
    ANY,
    EVEN,
    ODD,
    SMALL_VALUES,
    Comparison,
    ValueSet,
    class_of,
    decremented,
    satisfying,
)
from rocjitsu.code.blocks import BasicBlock, BlockExit
from rocjitsu.isa.effects import SCC, named_by
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.properties import original_name
from rocjitsu.isa.selectors import INLINE_INTEGERS

_SCALAR_REGISTERS = SCC | (SCC - 1)

# The instructions that are interpreted, with `s_mov_b32` and `s_and_b32`. Any other gives an unknown value.
_RELATIONS: dict[str, Comparison] = {
    "eq": operator.eq,
    "lg": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_COMPARISONS = {
    f"{stem}_{relation}_{kind}": (comparison, is_signed)
    for stem in ("s_cmp", "s_cmpk")
    for relation, comparison in _RELATIONS.items()
    for kind, is_signed in (("i32", True), ("u32", False))
}
_SUBTRACTIONS = ("s_sub_u32", "s_sub_i32")
_TAKEN_IF_SCC = {"s_cbranch_scc0": False, "s_cbranch_scc1": True}


class _SccTest(NamedTuple):
    """The meaning of SCC: it is set just if a register has one of these values."""

    register: int
    values: ValueSet


class _ParityRelation(NamedTuple):
    """Two registers of which one was copied from the other, and whether their difference is odd now."""

    registers: int
    is_odd: bool


class PathConditions(NamedTuple):
    """What is known of the scalar registers on entry to a block."""

    values: frozenset[tuple[int, ValueSet]] = frozenset()  # A register that is not here may have any.
    parities: frozenset[_ParityRelation] = frozenset()
    scc_test: _SccTest | None = None

    def join(self, other: "PathConditions") -> "PathConditions":
        """What holds on both paths."""
        theirs = dict(other.values)
        joined = ((register, values | theirs.get(register, ANY)) for register, values in self.values)
        known = frozenset((register, values) for register, values in joined if values != ANY)
        scc_test = self.scc_test if self.scc_test == other.scc_test else None
        return PathConditions(known, self.parities & other.parities, scc_test)


def feasible_successors(
    block: BasicBlock, conditions: PathConditions
) -> Iterator[tuple[int, PathConditions]]:
    """The successors that a block can lead to under these conditions, each with what is known there."""
    interpreter = _AbstractInterpreter(conditions)
    for op in block.ops:
        if op.effects.writes & _SCALAR_REGISTERS:
            interpreter.execute(op.instruction, op.effects.writes)
    taken_if = _TAKEN_IF_SCC.get(block.ops[-1].instruction.name) if block.exit is BlockExit.BRANCH else None
    if taken_if is None:
        yield from ((successor, interpreter.conditions()) for successor in block.successors)
        return
    for successor, scc in zip(block.successors, (not taken_if, taken_if), strict=True):
        if (assumed := interpreter.assuming_scc(scc)) is not None:
            yield successor, assumed


class _AbstractInterpreter:
    """The mutable form of `PathConditions`, which steps through one block."""

    def __init__(self, conditions: PathConditions) -> None:
        self._values = dict(conditions.values)
        self._parities, self._scc_test = conditions.parities, conditions.scc_test
        self._new_constants: dict[int, ValueSet] = {}  # They count only after this block.

    def conditions(self, narrowed: dict[int, ValueSet] | None = None) -> PathConditions:
        """What is known after the block, with some registers' values `narrowed` by its branch."""
        values = self._values | self._new_constants | (narrowed or {})
        return PathConditions(frozenset(values.items()), self._parities, self._scc_test)

    def assuming_scc(self, is_set: bool) -> PathConditions | None:
        """What is known after the block if SCC has this value, or None if it cannot have."""
        if self._scc_test is None:
            return self.conditions()
        register, if_set = self._scc_test
        values = self._values.get(register, ANY) & (if_set if is_set else ~if_set)
        narrowed = {register: values}
        has_known_parity = not (values & EVEN and values & ODD)
        for registers, is_odd in self._parities:
            if has_known_parity and registers & register:
                other = registers ^ register
                parity = ODD if bool(values & ODD) != is_odd else EVEN
                narrowed[other] = self._values.get(other, ANY) & parity
        return self.conditions(narrowed) if all(narrowed.values()) else None

    def execute(self, instruction: Instruction, writes: int) -> None:
        source, amount = _as_decrement(instruction)
        values = decremented(self._values.get(source, ANY), amount)
        for known in (self._values, self._new_constants):
            for register in [register for register in known if register & writes]:
                del known[register]
        if instruction.name == "s_mov_b32" and (constant := _small(instruction.operands["src0"])) is not None:
            self._new_constants[writes] = class_of(constant)

        parities = {relation for relation in self._parities if not (relation.registers & writes)}
        if source:
            result, flips_parity = named_by(instruction.operands["dst"]), amount % 2 == 1
            if values != ANY:
                self._values[result] = values
            if result == source:
                for registers, is_odd in self._parities:
                    if registers & source:
                        parities.add(_ParityRelation(registers, is_odd != flips_parity))
            elif result:
                parities.add(_ParityRelation(result | source, flips_parity))
        self._parities = frozenset(parities)

        if writes & SCC:
            self._scc_test = _as_scc_test(instruction)
        if self._scc_test and self._scc_test.register & writes:
            self._scc_test = None


def _as_decrement(instruction: Instruction) -> tuple[int, int]:
    """The register that an instruction copies, or 0, and the small amount that it subtracts from that."""
    operands = instruction.operands
    if instruction.name == "s_mov_b32":
        return _register(operands["src0"]), 0
    if original_name(instruction.name) in _SUBTRACTIONS and (amount := _small(operands["src1"])) is not None:
        return _register(operands["src0"]), amount
    return 0, 0


def _as_scc_test(instruction: Instruction) -> _SccTest | None:
    """The meaning that an instruction gives SCC, if it tests a register's parity or compares it."""
    operands = instruction.operands
    if instruction.name == "s_and_b32" and _small(operands["src1"]) == 1:
        values = ODD
    elif instruction.name in _COMPARISONS:
        constant = _small(operands.get("src1") or operands["imm"])
        if constant is None:
            return None
        values = satisfying(*_COMPARISONS[instruction.name], constant)
    else:
        return None
    return _SccTest(register, values) if (register := _register(operands["src0"])) else None


def _register(operand: Operand) -> int:
    return named_by(operand) if operand.kind is Kind.SGPR else 0


def _small(operand: Operand) -> int | None:
    """An operand's value, if it is a constant among the `SMALL_VALUES`."""
    if operand.kind is Kind.INLINE:
        value = INLINE_INTEGERS.get(operand.value)
    else:
        value = operand.value if operand.kind in (Kind.IMMEDIATE, Kind.LITERAL) else None
    return value if value in SMALL_VALUES else None
