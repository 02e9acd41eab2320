"""gfx1250 has 1,024 vector registers. The wave's mode supplies the top two bits of each operand's number.

Here `msbs` is the byte that `s_set_vgpr_msb` holds: two bits each for src0, src1, src2 and dst, lowest first.
"""

from rocjitsu.isa.hwreg import Hwreg, HwregField
from rocjitsu.isa.instruction import Instruction, Kind

BANK = 256  # the registers that an instruction can name by itself
_LOWEST_IN_MODE = 12
MODE_BITS = 0xFF << _LOWEST_IN_MODE

# The scales of a WMMA, which are src3 and src4, are always in the first bank.
_ALU_SHIFTS = {"src0": 0, "src1": 2, "src2": 4, "dst": 6}
_MEMORY_SHIFTS = {"addr": 0, "data": 2, "data1": 4, "dst": 6}
_SHIFTS = dict.fromkeys(("DS", "FLAT", "GLOBAL", "SCRATCH"), _MEMORY_SHIFTS)
_SHIFTS["MUBUF"] = {"addr": 0, "data": 6, "dst": 6}


def msbs_in(mode: int) -> int:
    """The `msbs` in a value of MODE, which has the destination's bits first."""
    field = (mode >> _LOWEST_IN_MODE) & 0xFF
    return (field >> 2) | ((field & 3) << 6)


def as_mode(msbs: int) -> int:
    """The bits of MODE that hold `msbs`."""
    return (((msbs & 0x3F) << 2) | ((msbs >> 6) & 3)) << _LOWEST_IN_MODE


def with_msbs(instruction: Instruction, msbs: int) -> Instruction:
    """The instruction with the whole numbers of its vector registers."""
    if not (msbs & 0xFF):
        return instruction
    shifts = _SHIFTS.get(instruction.encoding, _ALU_SHIFTS)
    operands = dict(instruction.operands)
    for role, operand in operands.items():
        if operand.kind is Kind.VGPR and role in shifts:
            operands[role] = operand._replace(value=operand.value + BANK * ((msbs >> shifts[role]) & 3))
    paired = instruction.paired and with_msbs(instruction.paired, msbs)
    return instruction._replace(operands=operands, paired=paired)


def without_msbs(instruction: Instruction, msbs: int) -> tuple[Instruction, int]:
    """Undo `with_msbs` for an ALU instruction.

    Give what to encode, and `msbs` with the changes that it needs.
    """
    operands = dict(instruction.operands)
    for role, operand in operands.items():
        if operand.kind is Kind.VGPR and role in _ALU_SHIFTS:
            bank, number = divmod(operand.value, BANK)
            operands[role] = operand._replace(value=number)
            msbs = (msbs & ~(3 << _ALU_SHIFTS[role])) | (bank << _ALU_SHIFTS[role])
    return instruction._replace(operands=operands), msbs


def msbs_after(instruction: Instruction, msbs: int | None, register_value: int | None = None) -> int | None:
    """The `msbs` after an instruction. None stands for banks that are not known before the code runs.

    A source in a register is taken to hold `register_value`, if that is given.
    """
    if instruction.name == "s_set_vgpr_msb":
        return instruction.operands["imm"].value & 0xFF
    if instruction.name not in ("s_setreg_b32", "s_setreg_imm32_b32"):
        return msbs
    field, source = HwregField.decode(instruction.operands["imm"].value), instruction.operands["src0"]
    changed = field.mask & MODE_BITS
    if field.register != Hwreg.MODE or not changed:
        return msbs
    value = source.value if source.kind is Kind.LITERAL else register_value
    if value is None or (msbs is None and changed != MODE_BITS):
        return None
    return msbs_in(field.written(as_mode(msbs or 0), value))
