"""Splits an instruction into its form, which chooses a handler, and the fields that the handler reads."""

import math
import struct
from typing import NamedTuple

from rocjitsu.engine.patterns import Pattern
from rocjitsu.engine.state import FIRST_AGPR, REGISTER_BYTES, WaveState
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Register
from rocjitsu.isa.semantics.definitions import Definition
from rocjitsu.isa.semantics.mode import UNSEEN, USUAL_MODE
from rocjitsu.isa.semantics.wave import Space

# In a form, the value of an inline constant only says which of these it is.
INLINE_INTEGER, INLINE_FLOAT = 0, 1
INVERSE_TAU = 1 / math.tau

VECTOR_ALU = {"VOP1", "VOP2", "VOPC", "VOP3", "VOP3P", "VOPD", "VOPD3"}
_SPACES = {"DS": Space.LDS} | dict.fromkeys(("FLAT", "GLOBAL", "MUBUF"), Space.GLOBAL)
_HINTS = {"sc0", "sc1", "nt", "glc", "slc", "scc", "dlc", "nv", "th", "scope"}
_HINTS |= {"matrix_a_reuse", "matrix_b_reuse"}
_INLINE_INTEGERS = {128 + n: n for n in range(65)} | {192 + n: -n for n in range(1, 17)}
_INLINE_FLOATS = dict(enumerate((0.5, -0.5, 1, -1, 2, -2, 4, -4, INVERSE_TAU), start=240))


class Setting(NamedTuple):
    """What translated code depends on besides its instructions."""

    target: Target
    lanes: int
    mode: int
    fast_paths: bool


class Form(NamedTuple):
    name: str
    extension: str
    operands: tuple[tuple[str, Operand], ...]
    modifiers: tuple[tuple[str, int], ...]
    setting: Setting
    space: Space | None = None  # of its accesses, if they can be tuned
    pattern: Pattern | None = None  # what they are tuned to


def high_half_of(role: str) -> str:
    """A field is a dword, so a literal of 64 bits counts as two operands."""
    return f"{role}.high"


def split(instruction: Instruction, definition: Definition, setting: Setting) -> tuple[Form, list[int]]:
    """The fields are a dword for each operand, and then one for each of the definition's numbers."""
    operands, fields = [], []
    for role, operand in instruction.operands.items():
        kind, fixed, field = _split_operand(operand, definition)
        operands.append((role, Operand(kind, fixed, *operand[2:])))
        fields.append(field)
        if kind is Kind.LITERAL64:
            operands.append((high_half_of(role), Operand(Kind.LITERAL, 0)))
            fields.append(field >> 32)
    fields += [instruction.modifiers.get(name, 0) for name in definition.numbers]
    modifiers = tuple(
        (name, value)
        for name, value in instruction.modifiers.items()
        if name not in definition.numbers and name not in _HINTS
    )
    follows_mode = instruction.encoding in VECTOR_ALU or definition.follows_mode
    setting = setting._replace(mode=setting.mode & ~UNSEEN if follows_mode else USUAL_MODE)
    space = _SPACES.get(instruction.encoding) if setting.fast_paths and definition.only_transfers else None
    form = Form(instruction.name, instruction.extension, tuple(operands), modifiers, setting, space)
    return form, [field & 0xFFFF_FFFF for field in fields]


def _split_operand(operand: Operand, definition: Definition) -> tuple[Kind, int, int]:
    """Its kind and value in the form, and its field: where a register lies in a wave, or a constant."""
    value = operand.value
    match operand.kind:
        case Kind.VGPR:
            return Kind.VGPR, 0, WaveState.vectors.offset + value * REGISTER_BYTES
        case Kind.AGPR:
            return Kind.VGPR, 0, WaveState.vectors.offset + (FIRST_AGPR + value) * REGISTER_BYTES
        case Kind.SGPR if value == Register.NULL:
            return Kind.SPECIAL, value, 0
        case Kind.SGPR:
            return Kind.SGPR, 0, WaveState.scalars.offset + value * 4
        case Kind.INLINE if value in _INLINE_FLOATS:
            return (
                Kind.INLINE,
                INLINE_FLOAT,
                int.from_bytes(struct.pack("<f", _INLINE_FLOATS[value]), "little"),
            )
        case Kind.INLINE:  # only in a wider operand does it differ from a literal
            return (
                Kind.LITERAL if operand.dwords == 1 else Kind.INLINE,
                INLINE_INTEGER,
                _INLINE_INTEGERS[value],
            )
        case Kind.SPECIAL:
            return Kind.SPECIAL, value, 0
        case _:
            return (
                operand.kind,
                value if operand.kind is Kind.IMMEDIATE and definition.fixed_immediate else 0,
                value,
            )
