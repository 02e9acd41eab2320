"""The modes and the special registers that CDNA has and RDNA4 lacks."""

from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Register, Special
from rocjitsu.rewrite.translate.emitted import Untranslatable
from rocjitsu.rewrite.translate.operands import without
from rocjitsu.rewrite.translate.pair import KernelSetting

_APERTURES = (Special.SHARED_BASE, Special.SHARED_LIMIT, Special.PRIVATE_BASE, Special.PRIVATE_LIMIT)
_SOURCE_ONLY = {
    "flat_scratch": range(Register.FLAT_SCRATCH, Register.XNACK_MASK),
    "xnack_mask": range(Register.XNACK_MASK, Register.VCC),
    "a trap temporary": range(Register.TTMP0, Register.M0),
    "a reserved register": range(Register.NULL, Register.EXEC),
}


def without_cdna_modes(target: Target, setting: KernelSetting, instruction: Instruction) -> Instruction:
    """An instruction without the modifiers that do nothing. Raises Untranslatable if it needs a lost mode."""
    if instruction.modifiers.get("gds"):
        raise Untranslatable(f"uses the global data share, which {target.name} lacks")
    if instruction.modifiers.get("clamp") and not setting.dx10_clamp:
        raise Untranslatable(f"clamps with DX10_CLAMP off, a mode that {target.name} lacks")
    if instruction.modifiers.get("omod") and not setting.ieee_mode:
        raise Untranslatable("has an output modifier, whose effect outside IEEE mode depends on MODE")
    for operand in instruction.operands.values():
        if register := _lost_register(operand):
            raise Untranslatable(f"uses {register}, which has no equivalent on {target.name}")
    # IEEE mode ignores `omod`, and `zero_offset` only tells how an offset is spelled.
    return without(instruction, "omod", "zero_offset")


def _lost_register(operand: Operand) -> str | None:
    """The name of an operand's register, if the target has no such register."""
    if operand.kind is Kind.SGPR:
        return next((name for name, numbers in _SOURCE_ONLY.items() if operand.value in numbers), None)
    if operand.kind is Kind.SPECIAL and operand.value not in (*_APERTURES, Special.SCC):
        return Special(operand.value).name.lower()
    return None
