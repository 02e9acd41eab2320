"""A decoded instruction, in the same terms on every target."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

STORED_ROLES = ("data", "data1")  # The operands that a store or an atomic sends to memory.


class Kind(IntEnum):
    """What an operand's value stands for."""

    VGPR = 0  # a register number
    AGPR = 1  # a register number
    SGPR = 2  # a register number, or one of `Register`
    INLINE = 3  # the selector of an inline constant: 128 to 208, or 240 to 248
    LITERAL = 4  # the constant that follows the instruction, unsigned and as it is stored
    SPECIAL = 5  # one of `Special`
    IMMEDIATE = 6  # a field of the instruction, unsigned and as it is stored
    LITERAL64 = 7  # gfx1250: a constant of two dwords that follows the instruction


class Register(IntEnum):
    """Named scalar registers. These numbers hold on every target, whatever its selectors are."""

    FLAT_SCRATCH = 102  # GFX9 only
    XNACK_MASK = 104  # GFX9 only
    VCC = 106
    TTMP0 = 108
    M0 = 124
    NULL = 125
    EXEC = 126


class Special(IntEnum):
    """Read-only scalar sources."""

    FLAT_SCRATCH_BASE_LO = 230  # gfx1250 only
    FLAT_SCRATCH_BASE_HI = 231  # gfx1250 only
    SHARED_BASE = 235
    SHARED_LIMIT = 236
    PRIVATE_BASE = 237
    PRIVATE_LIMIT = 238
    POPS_EXITING_WAVE_ID = 239
    VCCZ = 251
    EXECZ = 252
    SCC = 253


class Operand(NamedTuple):
    """A register, a run of registers or a constant, with its input modifiers."""

    kind: Kind
    value: int
    dwords: int = 1
    neg: bool = False
    abs: bool = False
    sext: bool = False


class Instruction(NamedTuple):
    """A decoded instruction, without its address.

    Operands are keyed by role, and include those that an encoding implies but the assembly shows (VCC):

    - ALU: `dst`, `sdst` (a carry-out), `src0`, `src1`, `src2` (also a carry-in or a selecting mask).
      Sources are numbered in assembly order. A compare's mask is its `dst`. SOPK and SOPP have `imm`.
      A SOPK register that is only read is `src0`. An accumulator (`v_fmac_f32`) appears only as `dst`.
    - Memory: `dst`, `addr`, `data`, `data1`, `base` (a scalar address or a buffer resource), `soffset`.
      Whatever is `off` is absent. An atomic has a `dst` only if it returns, even where that is its `data`.

    Modifiers have the assembler's names and their fields' values, and are absent when they are zero.
    `offset` is signed where the target makes it so. Per-source bits (`op_sel`, `op_sel_hi`, `neg_lo`,
    `neg_hi`) have source N at bit N, and `op_sel` has the destination at bit 3. After GFX9, `op_sel` also
    holds the halves that VOP1, VOP2 and VOPC choose with the top bit of a register's number.
    """

    name: str  # the mnemonic with no encoding suffix (_e32, _e64, _dpp, _sdwa)
    encoding: str  # the name of its format, such as "VOP3"
    size: int
    operands: Mapping[str, Operand]
    modifiers: Mapping[str, int]
    extension: str = ""  # "sdwa", "dpp16" or "dpp8"
    paired: "Instruction | None" = None  # VOPD: the second operation, which reads before the first writes


class DecodeError(ValueError):
    """The bytes are no instruction of the target."""


class EncodeError(ValueError):
    """The target has no such instruction, or no room for one of its operands or modifiers."""
