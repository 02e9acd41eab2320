"""Translates one instruction."""

from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache

from rocjitsu.isa.decode import decode
from rocjitsu.isa.effects import SGPRS, VECTOR_ALU, VGPRS, effects, registers
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Register, Special
from rocjitsu.rewrite.translate.catalog import LANES, equivalents, forms
from rocjitsu.rewrite.translate.emitter import Emitter, OutOfRegisters, Setting, Step, Untranslatable
from rocjitsu.rewrite.translate.operands import dwords_of, plain, signed_like, with_operands, without
from rocjitsu.rewrite.translate.rules.indexing import translate_indexed
from rocjitsu.rewrite.translate.rules.lanes import translate_dpp
from rocjitsu.rewrite.translate.rules.sdwa import translate_sdwa
from rocjitsu.rewrite.translate.rules.table import RULES, apply_rule, refusal

_EXTENSIONS = {"": apply_rule, "sdwa": translate_sdwa, "dpp16": translate_dpp}
_APERTURES = (Special.SHARED_BASE, Special.SHARED_LIMIT, Special.PRIVATE_BASE, Special.PRIVATE_LIMIT)
_SOURCE_ONLY = {
    "flat_scratch": range(Register.FLAT_SCRATCH, Register.XNACK_MASK),
    "xnack_mask": range(Register.XNACK_MASK, Register.VCC),
    "a trap temporary": range(Register.TTMP0, Register.M0),
    "a reserved register": range(Register.NULL, Register.EXEC),
}
_BORROWED = 12  # scalar registers, more than any rule takes


class Action(Enum):
    IDENTICAL = auto()
    RENAMED = auto()
    EXPANDED = auto()
    ILLEGAL = auto()


def legalisation(source: Target, target: Target) -> dict[str, Action]:
    """What becomes of each opcode in its plain form."""

    def action(name: str) -> Action:
        same = equivalents(source, target).get(name)
        if refusal(source, name) or not (same or name in RULES):
            return Action.ILLEGAL
        return Action.EXPANDED if name in RULES else Action.IDENTICAL if same == name else Action.RENAMED

    return {name: action(name) for name, _ in forms(source)}


def lower(
    setting: Setting, code: bytes, indexed: int | None, unused: int, dead: Callable[[], int]
) -> tuple[Step, ...]:
    """The steps for an instruction, while the operands that `indexed` chooses follow M0.

    Temporaries come from the registers that the kernel never uses, or else from those that are dead here.
    Failing that, scalar registers are borrowed, and wait in the lanes of a vector register.
    """
    for free in (0, unused):  # most need none, and are then the same in every kernel
        if (steps := _lower(setting, code, indexed, free, borrows=False)) is not None:
            return steps
    for borrows in (False, True):
        if (steps := _lower(setting, code, indexed, unused | dead(), borrows)) is not None:
            return steps
    raise Untranslatable(f"needs more vector registers than {setting.target.name} has to spare")


@lru_cache(1 << 17)
def _lower(
    setting: Setting, code: bytes, indexed: int | None, free: int, borrows: bool
) -> tuple[Step, ...] | None:
    instruction = _prepare(setting, decode(setting.source, code))
    try:
        if borrows:
            return _with_borrowed_scalars(setting, instruction, indexed, free)
        return _expand(Emitter(setting, free), instruction, indexed)
    except OutOfRegisters:
        return None


def _expand(out: Emitter, instruction: Instruction, indexed: int | None) -> tuple[Step, ...]:
    for role, operand in instruction.operands.items() if instruction.encoding in VECTOR_ALU else ():
        if operand.kind is Kind.SPECIAL and operand.dwords == 2:  # rules may need its halves
            out.emit("s_mov_b64", pair := out.scalar(2), plain(operand))
            instruction = with_operands(instruction, **{role: signed_like(pair, operand)})
    if indexed and instruction.encoding in VECTOR_ALU:
        translate_indexed(out, instruction, indexed)
    elif not instruction.operands:  # even `v_nop` has the extensions
        apply_rule(out, instruction)
    else:
        _EXTENSIONS[instruction.extension](out, instruction)
    return tuple(out.steps)


def _with_borrowed_scalars(
    setting: Setting, instruction: Instruction, indexed: int | None, free: int
) -> tuple[Step, ...]:
    reads, writes, *_ = effects(setting.source, instruction, LANES)
    first = next(n for n in range(0, 96, 4) if not (reads | writes) & registers(Kind.SGPR, n, _BORROWED))
    out = Emitter(setting, free & VGPRS | registers(Kind.SGPR, first, _BORROWED) & SGPRS)
    shelter, borrowed = out.vector(), dwords_of(Operand(Kind.SGPR, first, _BORROWED))
    for lane, register in enumerate(borrowed):
        out.emit("v_writelane_b32", shelter, register, lane)
    _expand(out, instruction, indexed)
    for lane, register in enumerate(borrowed):
        out.emit("v_readlane_b32", register, shelter, lane)
    return tuple(out.steps)


def _prepare(setting: Setting, instruction: Instruction) -> Instruction:
    """Fold AGPRs into the one register file, and settle what depends on the modes that GFX12 dropped."""
    if instruction.modifiers.get("gds"):
        raise Untranslatable(f"uses the global data share, which {setting.target.name} lacks")
    if instruction.modifiers.get("clamp") and not setting.dx10_clamp:
        raise Untranslatable(f"clamps with DX10_CLAMP off, a mode that {setting.target.name} lacks")
    if instruction.modifiers.get("omod") and not setting.ieee_mode:
        raise Untranslatable("has an output modifier, whose effect outside IEEE mode depends on MODE")
    operands = {role: _operand(setting, operand) for role, operand in instruction.operands.items()}
    # IEEE mode ignores `omod`, and `zero_offset` only tells how an offset is spelled.
    return without(instruction, "omod", "zero_offset")._replace(operands=operands)


def _operand(setting: Setting, operand: Operand) -> Operand:
    lacked = None
    if operand.kind is Kind.AGPR:
        return operand._replace(kind=Kind.VGPR, value=setting.first_agpr + operand.value)
    if operand.kind is Kind.SGPR:
        lacked = next((name for name, numbers in _SOURCE_ONLY.items() if operand.value in numbers), None)
    elif operand.kind is Kind.SPECIAL and operand.value not in (*_APERTURES, Special.SCC):
        lacked = Special(operand.value).name.lower()
    if lacked:
        raise Untranslatable(f"uses {lacked}, which has no equivalent on {setting.target.name}")
    return operand
