"""VOPD: two operations in one instruction, which both read their sources before either writes."""

from rocjitsu.isa.instruction import Instruction, Kind, Operand, Register

_SPARE = Operand(Kind.AGPR, 0)  # no target with VOPD has these registers


def in_sequence(instruction: Instruction) -> list[Instruction]:
    """Ordinary instructions that do the same, one after the other."""
    if instruction.paired is None:
        return [instruction]
    first, second = _alone(instruction), _alone(instruction.paired)
    if not _reads_result(second, first):
        return [first, second]
    if not _reads_result(first, second):
        return [second, first]
    overwritten = first.operands["dst"]
    saving = Instruction("v_mov_b32", "VOP1", 0, {"dst": _SPARE, "src0": overwritten}, {})
    operands = {role: _SPARE if each == overwritten else each for role, each in second.operands.items()}
    return [saving, first, second._replace(operands=operands)]


def name_alone(name: str) -> str:
    return name.replace("v_dual_", "v_")


def _alone(half: Instruction) -> Instruction:
    operands = dict(half.operands)
    if half.name == "v_dual_cndmask_b32":
        operands["src2"] = Operand(Kind.SGPR, Register.VCC)
    return Instruction(name_alone(half.name), "VOP2", 0, operands, half.modifiers)


def _reads_result(reader: Instruction, writer: Instruction) -> bool:
    return writer.operands["dst"] in reader.operands.values()
