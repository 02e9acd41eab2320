"""Translates one instruction."""

from collections.abc import Callable
from enum import Enum, auto
from functools import lru_cache

from rocjitsu.isa.decode import decode
from rocjitsu.isa.effects import SGPRS, VGPRS, effects, registers
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.isa.units import VECTOR_ALU
from rocjitsu.rewrite.translate.emitted import Expansion, Untranslatable
from rocjitsu.rewrite.translate.emitter import Emitter, OutOfRegisters
from rocjitsu.rewrite.translate.equivalents import LANES, equivalents, forms
from rocjitsu.rewrite.translate.operands import dwords_of, plain, signed_like, with_operands
from rocjitsu.rewrite.translate.pair import KernelSetting, TranslationPair
from rocjitsu.rewrite.translate.rule_set import INDEXED

_SPILLED_SGPRS = 12  # more than any rule takes
_SPILLABLE_RUNS = range(0, 96, 4)  # where they may start


class LegalizeAction(Enum):
    """What becomes of an opcode."""

    IDENTICAL = auto()
    RENAMED = auto()
    EXPANDED = auto()
    ILLEGAL = auto()


def legalization(pair: TranslationPair) -> dict[str, LegalizeAction]:
    """What becomes of each opcode of the source, in its plain form."""

    def action(name: str) -> LegalizeAction:
        if name in pair.rules.refusals:
            return LegalizeAction.ILLEGAL
        if name in pair.rules.by_mnemonic:
            return LegalizeAction.EXPANDED
        if equivalent := equivalents(pair.source, pair.target).get(name):
            return LegalizeAction.IDENTICAL if equivalent == name else LegalizeAction.RENAMED
        return LegalizeAction.ILLEGAL

    return {name: action(name) for name, _ in forms(pair.source)}


def lower(
    pair: TranslationPair,
    setting: KernelSetting,
    code: bytes,
    indexed: int | None,
    unused: int,
    dead: Callable[[], int],
) -> Expansion:
    """The target's ops for an instruction, of whose operands M0 indexes those that `indexed` chooses.

    Temporaries come from the registers that the kernel never uses, or else from those that are dead here.
    Failing that, some SGPRs are spilled to the lanes of a VGPR.
    """
    for free in (0, unused):  # Most need none, and are then the same in every kernel.
        if (ops := _lower(pair, setting, code, indexed, free, spills=False)) is not None:
            return ops
    for spills in (False, True):
        if (ops := _lower(pair, setting, code, indexed, unused | dead(), spills)) is not None:
            return ops
    raise Untranslatable(f"needs more vector registers than {pair.target.name} has to spare")


@lru_cache(1 << 17)
def _lower(
    pair: TranslationPair, setting: KernelSetting, code: bytes, indexed: int | None, free: int, spills: bool
) -> Expansion | None:
    """The expansion of an instruction, or None if the free registers are too few."""
    instruction = pair.adapt(pair.target, setting, decode(pair.source, code))
    if setting.first_agpr is not None:
        instruction = _with_agprs_folded(instruction, setting.first_agpr)
    try:
        if spills:
            return _expand_with_spills(pair, setting, instruction, indexed, free)
        return _expand(Emitter(pair, setting, free), instruction, indexed)
    except OutOfRegisters:
        return None


def _with_agprs_folded(instruction: Instruction, first_agpr: int) -> Instruction:
    folded = {
        role: operand._replace(kind=Kind.VGPR, value=first_agpr + operand.value)
        for role, operand in instruction.operands.items()
        if operand.kind is Kind.AGPR
    }
    return with_operands(instruction, **folded)


def _expand(out: Emitter, instruction: Instruction, indexed: int | None) -> Expansion:
    """Run the rule for an instruction's form, or for the instruction itself if it has the plain one."""
    is_vector = instruction.encoding in VECTOR_ALU
    for role, operand in instruction.operands.items():
        if is_vector and operand.kind is Kind.SPECIAL and operand.dwords == 2:  # Rules may need its halves.
            out.emit("s_mov_b64", copy := out.scalar(2), plain(operand))
            instruction = with_operands(instruction, **{role: signed_like(copy, operand)})
    if indexed and is_vector:
        out.rules.by_form[INDEXED](out, instruction, indexed)
    elif instruction.extension and instruction.operands:  # Even `v_nop` has the extensions.
        out.rules.by_form[instruction.extension](out, instruction)
    else:
        out.translate(instruction)
    return tuple(out.ops)


def _expand_with_spills(
    pair: TranslationPair, setting: KernelSetting, instruction: Instruction, indexed: int | None, free: int
) -> Expansion:
    """Expand an instruction while some SGPRs that it does not touch lie in the lanes of a spill VGPR."""
    reads, writes, *_ = effects(pair.source, instruction, LANES)
    first = next(
        n for n in _SPILLABLE_RUNS if not ((reads | writes) & registers(Kind.SGPR, n, _SPILLED_SGPRS))
    )
    out = Emitter(pair, setting, (free & VGPRS) | (registers(Kind.SGPR, first, _SPILLED_SGPRS) & SGPRS))
    spill_vgpr, spilled = out.vector(), dwords_of(Operand(Kind.SGPR, first, _SPILLED_SGPRS))
    for lane, register in enumerate(spilled):
        out.emit("v_writelane_b32", spill_vgpr, register, lane)
    _expand(out, instruction, indexed)
    for lane, register in enumerate(spilled):
        out.emit("v_readlane_b32", register, spill_vgpr, lane)
    return tuple(out.ops)
