"""PC-relative references: addresses that code makes by `s_getpc_b64` and the addition of a constant."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rocjitsu.code.blocks import BasicBlock, PlacedOp
from rocjitsu.isa.branches import READS_PC
from rocjitsu.isa.effects import SCC, named_by
from rocjitsu.isa.field_values import signed
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.properties import original_name
from rocjitsu.isa.selectors import INLINE_INTEGERS

_DWORD = 0xFFFF_FFFF
# The sign with which each instruction applies its constant. These tables are by `original_name`.
_LOW = {"s_add_u32": 1, "s_sub_u32": -1}
_HIGH = {"s_addc_u32": 1, "s_subb_u32": -1}
_WHOLE = {"s_add_nc_u64": 1, "s_sub_nc_u64": -1}
_SIGNS = _LOW | _HIGH | _WHOLE
# Hand-written code works out the constant in a register first.
_FOLDED: dict[str, Callable[..., int]] = {
    "s_mov_b32": lambda a: a,
    "s_movk_i32": lambda a: signed(a, 16),
    "s_abs_i32": lambda a: abs(signed(a, 32)),
    "s_add_i32": operator.add,
    "s_add_u32": operator.add,
    "s_sub_i32": operator.sub,
    "s_sub_u32": operator.sub,
}


class PcRelativeReference(NamedTuple):
    """The ops that put a PC-relative address in a pair of scalar registers."""

    ops: tuple[PlacedOp, ...]  # those that write the pair of registers, from the one that reads the PC on
    register: int
    address: int | None  # what the last of them leaves there, or None if the PC is used in another way


def adds(op: PlacedOp) -> bool:
    """Whether an op of a reference adds to the address, or to half of it."""
    return _SIGNS.get(original_name(op.instruction.name)) == 1


def references(block: BasicBlock) -> Iterator[PcRelativeReference]:
    """The references that start in a block."""
    if block.summary.names.isdisjoint(READS_PC):
        return
    for index, op in enumerate(block.ops):
        if op.instruction.name in READS_PC and (reference := _follow(block.ops, index)):
            yield reference


def across_branch(block: BasicBlock, pc: int, arms: Sequence[BasicBlock]) -> list[PcRelativeReference]:
    """The references that start at the `s_getpc_b64` at `pc`, and end in the two arms of a block's branch.

    Tensile may branch on the sign of a constant, to subtract it or to add it. One arm never runs, and is
    taken to make the address that the other does.
    """
    *earlier, compare, branch = block.ops  # there are two at least, as one reads the PC
    if (compare.instruction.name, branch.instruction.name) != ("s_cmp_ge_i32", "s_cbranch_scc1"):
        return []
    constants: dict[Operand, int] = {}
    for op in earlier:
        _fold(op, constants)
    a, b = (_value(operand, constants) for operand in compare.instruction.operands.values())
    first = next(index for index, op in enumerate(block.ops) if op.pc == pc)
    found = [_follow([*block.ops, *arm.ops], first) for arm in arms]
    complete = [each for each in found if each and each.address is not None]
    if a is None or b is None or len(complete) < len(arms):
        return []
    not_taken, taken = complete
    address = taken.address if signed(a, 32) >= signed(b, 32) else not_taken.address
    return [each._replace(address=address) for each in complete]


def _follow(ops: Sequence[PlacedOp], first: int) -> PcRelativeReference | None:
    """The reference that starts at an op, or None if the PC is overwritten before anything uses it."""
    pair = ops[first].instruction.operands["dst"]
    low, high = Operand(Kind.SGPR, pair.value), Operand(Kind.SGPR, pair.value + 1)
    parts, address, carry_sign = [ops[first]], ops[first].pc + 4, 0
    constants: dict[Operand, int] = {}
    for index, op in enumerate(ops):
        name, (reads, writes, *_) = original_name(op.instruction.name), op.effects
        tracked = named_by(pair) | (SCC if carry_sign else 0)
        if index <= first or not ((reads | writes) & tracked):
            _fold(op, constants)
            continue
        parts.append(op)
        if name in _LOW and not carry_sign and (added := _addend(op, low, constants)) is not None:
            carry_sign = _LOW[name]
            address += carry_sign * added
        elif _HIGH.get(name) == carry_sign and (added := _addend(op, high, constants)) is not None:
            return PcRelativeReference(
                tuple(parts), pair.value, signed(address + carry_sign * (added << 32), 64)
            )
        elif name in _WHOLE and not carry_sign and (added := _addend(op, pair, constants)) is not None:
            return PcRelativeReference(tuple(parts), pair.value, signed(address + _WHOLE[name] * added, 64))
        elif name in READS_PC and op.instruction.operands["dst"] == pair:
            return None
        elif (name, *op.instruction.operands.values()) != ("s_sext_i32_i16", high, high):
            break
    return PcRelativeReference((ops[first],), pair.value, None)


def _addend(op: PlacedOp, register: Operand, constants: dict[Operand, int]) -> int | None:
    """The constant that an instruction applies to a register in place."""
    operands = op.instruction.operands
    if operands["dst"] != register:
        return None
    if operands["src0"] == register:
        return _value(operands["src1"], constants)
    return _value(operands["src0"], constants) if adds(op) and operands["src1"] == register else None


def _value(operand: Operand, constants: dict[Operand, int]) -> int | None:
    if operand.kind is Kind.INLINE and operand.value in INLINE_INTEGERS:
        return INLINE_INTEGERS[operand.value] % (1 << (32 * operand.dwords))
    if operand.kind in (Kind.LITERAL, Kind.LITERAL64, Kind.IMMEDIATE):
        return operand.value
    return constants.get(operand)


def _fold(op: PlacedOp, constants: dict[Operand, int]) -> None:
    """Bring the known values of registers up to date after an op."""
    result = _result(op.instruction, constants)
    for register in [each for each in constants if named_by(each) & op.effects.writes]:
        del constants[register]
    if result is not None:
        constants[op.instruction.operands["dst"]] = result & _DWORD


def _result(instruction: Instruction, constants: dict[Operand, int]) -> int | None:
    if (operation := _FOLDED.get(original_name(instruction.name))) is None:
        return None
    sources = [_value(each, constants) for role, each in instruction.operands.items() if role != "dst"]
    return None if None in sources else operation(*sources)
