"""What each instruction does to the LDS, as far as that matters for loads to it that are outstanding."""

from enum import Enum, auto

from rocjitsu.isa.features import Target
from rocjitsu.isa.hwreg import Hwreg, HwregField
from rocjitsu.isa.instruction import Instruction, Kind, Special
from rocjitsu.isa.properties import accesses_of, traits_of, wait_events_of
from rocjitsu.isa.traits import Direction, Space, Trait
from rocjitsu.isa.waits import WaitEvent

_LDS_EVENTS = frozenset({WaitEvent.LDS, WaitEvent.FLAT_LDS})
_APERTURE_OPERANDS = ((Kind.SPECIAL, Special.SHARED_BASE), (Kind.SPECIAL, Special.SHARED_LIMIT))


class LdsUse(Enum):
    """The part that an instruction has in the rules for the LDS."""

    NONE = auto()
    READ = auto()
    WRITE = auto()  # It stores data from registers, in order with the wave's reads.
    LOAD = auto()  # It fills the LDS from memory, in the background.
    READS_APERTURE = auto()  # It learns which flat addresses lie in the LDS.


def lds_use_of(target: Target, instruction: Instruction) -> LdsUse:
    match accesses_of(instruction):
        case ():
            return LdsUse.READS_APERTURE if _reads_aperture(instruction) else LdsUse.NONE
        case (_, lds_end) if lds_end.direction is Direction.WRITE:
            return LdsUse.LOAD
        case (access,) if _LDS_EVENTS.intersection(wait_events_of(target, instruction)):
            if "data" in instruction.operands:
                return LdsUse.WRITE
            return LdsUse.READ if access.space is Space.LDS else LdsUse.NONE
    return LdsUse.NONE


def _reads_aperture(instruction: Instruction) -> bool:
    if traits_of(instruction.name).has(Trait.READS_HWREG):
        return HwregField.decode(instruction.operands["imm"].value).register == Hwreg.SH_MEM_BASES
    operands = instruction.operands.values()
    return any((operand.kind, operand.value) in _APERTURE_OPERANDS for operand in operands)
