"""GFX9's mode in which M0 indexes vector registers. The target has only moves that do so."""

from rocjitsu.isa.effects import effects, named_by
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.rewrite.translate.emitter import Emitter, Untranslatable
from rocjitsu.rewrite.translate.operands import M0, SOURCES, dwords_of, signed_like, with_operands
from rocjitsu.rewrite.translate.rules.table import apply_rule, rule

_INDEX, _CHOICE = 0xFF, 0xF000  # fields of M0
_DESTINATION = 8  # its bit in the choice of operands


def indexing_after(instruction: Instruction, before: int | None) -> int | None:
    """The choice of operands that are indexed after an instruction, or None where the mode is off."""
    match instruction.name:
        case "s_set_gpr_idx_on":
            return instruction.operands["imm"].value & 15
        case "s_set_gpr_idx_mode" if before is not None:
            return instruction.operands["imm"].value & 15
        case "s_set_gpr_idx_off":
            return None
    return before


@rule("s_set_gpr_idx_on", "s_set_gpr_idx_idx", "s_set_gpr_idx_mode", "s_set_gpr_idx_off")
def set_fields_of_m0(out: Emitter, instruction: Instruction) -> None:
    index, choice = instruction.operands.get("src0"), instruction.operands.get("imm")
    if index is None and choice is None:
        return
    with out.keeping_scc():
        if index:
            low = out.scalar()
            out.emit("s_mov_b32", low, index)
            out.emit("s_and_b32", low, low, _INDEX)
            out.emit("s_and_b32", M0, M0, ~_INDEX)
            out.emit("s_or_b32", M0, M0, low)
        if choice:
            out.emit("s_and_b32", M0, M0, ~_CHOICE)
            out.emit("s_or_b32", M0, M0, choice.value << 12 & _CHOICE)


def _move_relative(out: Emitter, name: str, into: Operand, source: Operand) -> None:
    with out.temporaries():
        saved = out.scalar()
        out.emit("s_mov_b32", saved, M0)
        with out.keeping_scc():
            out.emit("s_and_b32", M0, M0, _INDEX)
        for to, dword in zip(dwords_of(into), dwords_of(source), strict=True):
            out.emit(name, to, dword)
        out.emit("s_mov_b32", M0, saved)


def translate_indexed(out: Emitter, instruction: Instruction, choice: int) -> None:
    found = effects(out.setting.source, instruction)
    if instruction.extension or found.across_lanes:
        raise Untranslatable("cannot be translated while registers are indexed")
    destination = instruction.operands.get("dst")
    for position, role in enumerate(SOURCES):
        source = instruction.operands.get(role)
        if source and source.kind is Kind.VGPR and choice >> position & 1:
            fetched = out.vector(source.dwords)
            _move_relative(out, "v_movrels_b32", fetched, source)
            instruction = with_operands(instruction, **{role: signed_like(fetched, source)})
    if not (destination and destination.kind is Kind.VGPR and choice & _DESTINATION):
        apply_rule(out, instruction)
        return
    result = out.vector(destination.dwords)
    if (found.reads | found.kept) & named_by(destination):
        _move_relative(out, "v_movrels_b32", result, destination)
    apply_rule(out, with_operands(instruction, dst=result))
    _move_relative(out, "v_movreld_b32", destination, result)
