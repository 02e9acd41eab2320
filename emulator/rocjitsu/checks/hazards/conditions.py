"""What the branches along a path have shown about scalar registers.

Hand-written kernels test a loop counter once to skip some loads, and again to skip the wait for them. They
also leave a loop of two halves by either, and tell which from the parity of the count. A path that gives such
tests answers that contradict each other does not exist. A constant counts only after the block that sets
it, so code that is switched off on the spot is still checked.
"""

import operator
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from rocjitsu.code.flow import Block, Exit, Step
from rocjitsu.isa.branches import signed
from rocjitsu.isa.effects import SCC, named_by
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.selectors import INLINE_INTEGERS

# A set of values has a bit for each of these classes, which are given by the members at their edges:
# each small number, and then the even and the odd among the larger, and among the negative.
_SMALL, _SIGN, _END = 8, 1 << 31, 1 << 32
_CLASSES = (
    *([value] for value in range(_SMALL)),
    *(
        [*range(first + odd, first + 2 * _SMALL, 2), end - 2 + odd]
        for first, end in ((_SMALL, _SIGN), (_SIGN, _END))
        for odd in (0, 1)
    ),
)
_SCALARS = 2 * SCC - 1
_ANY = (1 << len(_CLASSES)) - 1
_EVEN = _ANY // 3
_ODD = _EVEN << 1

_COMPARE = re.compile(r"s_cmpk?_(eq|lg|lt|le|gt|ge)_([iu])32")
_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "eq": operator.eq,
    "lg": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
_DECREMENTS = ("s_sub_u32", "s_sub_i32", "s_sub_co_u32", "s_sub_co_i32")
_TAKEN_IF_SCC = {"s_cbranch_scc0": False, "s_cbranch_scc1": True}


class _Test(NamedTuple):
    """The values of a register for which SCC is set."""

    register: int
    values: int


class _Copy(NamedTuple):
    """Two registers that were equal once, and whether their difference is odd now."""

    registers: int
    is_odd: bool


class Conditions(NamedTuple):
    values: frozenset[tuple[int, int]] = frozenset()  # registers, and the values that each may have
    copies: frozenset[_Copy] = frozenset()
    test: _Test | None = None

    def either(self, other: "Conditions") -> "Conditions":
        theirs = dict(other.values)
        merged = ((register, values | theirs.get(register, _ANY)) for register, values in self.values)
        known = frozenset(each for each in merged if each[1] != _ANY)
        return Conditions(known, self.copies & other.copies, self.test if self.test == other.test else None)


def onward(block: Block, conditions: Conditions) -> Iterator[tuple[int, Conditions]]:
    """The successors that a block can lead to, each with what is known there."""
    known = _Knowledge(conditions)
    for step in block.steps:
        if step.effects.writes & _SCALARS:
            known.follow(step)
    taken_if = _TAKEN_IF_SCC.get(block.steps[-1].instruction.name) if block.exit is Exit.BRANCH else None
    if taken_if is None:
        yield from ((successor, known.conditions()) for successor in block.successors)
        return
    for successor, is_set in zip(block.successors, (not taken_if, taken_if), strict=True):
        if (given := known.given_scc(is_set)) is not None:
            yield successor, given


class _Knowledge:
    def __init__(self, conditions: Conditions) -> None:
        self._values, self._copies, self._test = dict(conditions.values), conditions.copies, conditions.test
        self._constants: dict[int, int] = {}

    def conditions(self) -> Conditions:
        return Conditions(frozenset((self._values | self._constants).items()), self._copies, self._test)

    def given_scc(self, is_set: bool) -> Conditions | None:
        """None if SCC cannot be so."""
        if self._test is None:
            return self.conditions()
        register, values = self._test
        values = self._values.get(register, _ANY) & (values if is_set else ~values)
        narrowed = {register: values}
        for registers, is_odd in self._copies:
            if registers & register and not (values & _EVEN and values & _ODD):
                parity = _ODD if bool(values & _ODD) != is_odd else _EVEN
                narrowed[registers ^ register] = self._values.get(registers ^ register, _ANY) & parity
        if not all(narrowed.values()):
            return None
        return Conditions(
            frozenset((self._values | self._constants | narrowed).items()), self._copies, self._test
        )

    def follow(self, step: Step) -> None:
        instruction, writes = step.instruction, step.effects.writes
        source, amount = _derivation(instruction)
        values = _reduced(self._values.get(source, _ANY), amount)
        for known in (self._values, self._constants):
            for register in [register for register in known if register & writes]:
                del known[register]
        if instruction.name == "s_mov_b32" and (constant := _small(instruction.operands["src0"])) is not None:
            self._constants[writes] = _class_of(constant)
        copies = {copy for copy in self._copies if not copy.registers & writes}
        if source:
            result = named_by(instruction.operands["dst"])
            if values != _ANY:
                self._values[result] = values
            if result == source:
                related = (copy for copy in self._copies if copy.registers & source)
                copies.update(_Copy(registers, is_odd != amount % 2) for registers, is_odd in related)
            elif result:
                copies.add(_Copy(result | source, amount % 2 == 1))
        self._copies = frozenset(copies)
        if writes & SCC:
            self._test = _test(instruction)
        if self._test and self._test.register & writes:
            self._test = None


def _derivation(instruction: Instruction) -> tuple[int, int]:
    """The register that an instruction copies, if any, and how much it takes off."""
    operands = instruction.operands
    if instruction.name == "s_mov_b32":
        return _register(operands["src0"]), 0
    if instruction.name in _DECREMENTS and (amount := _small(operands["src1"])) is not None:
        return _register(operands["src0"]), amount
    return 0, 0


def _test(instruction: Instruction) -> _Test | None:
    operands = instruction.operands
    if instruction.name == "s_and_b32" and _small(operands["src1"]) == 1:
        values = _ODD
    elif compare := _COMPARE.fullmatch(instruction.name):
        constant = _small(operands.get("src1") or operands["imm"])
        if constant is None:
            return None
        values = _satisfying(compare[1], compare[2] == "i", constant)
    else:
        return None
    return _Test(register, values) if (register := _register(operands["src0"])) else None


@cache
def _satisfying(relation: str, is_signed: bool, constant: int) -> int:
    examples = (signed(members[0], 32) if is_signed else members[0] for members in _CLASSES)
    return sum(_RELATIONS[relation](value, constant) << bit for bit, value in enumerate(examples))


@cache
def _reduced(values: int, amount: int) -> int:
    members = (member for bit, each in enumerate(_CLASSES) if values >> bit & 1 for member in each)
    return sum({_class_of((member - amount) % _END) for member in members})


def _class_of(value: int) -> int:
    return 1 << (value if value < _SMALL else _SMALL + 2 * (value >= _SIGN) + value % 2)


def _register(operand: Operand) -> int:
    return named_by(operand) if operand.kind is Kind.SGPR else 0


def _small(operand: Operand) -> int | None:
    if operand.kind is Kind.INLINE:
        value = INLINE_INTEGERS.get(operand.value)
    else:
        value = operand.value if operand.kind in (Kind.IMMEDIATE, Kind.LITERAL) else None
    return value if value in range(_SMALL) else None
