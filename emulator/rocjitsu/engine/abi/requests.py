"""How generated code calls Python in the middle of an instruction. `scheduling.workgroups` answers."""

from enum import IntEnum

from rocjitsu.engine.abi.state import WorkgroupState
from rocjitsu.ir.control import call_pointer
from rocjitsu.ir.values import U32, U64, Int, Mask
from rocjitsu.ir.vectors import clear_upper_halves

REQUEST_ARGUMENTS = 4


class Request(IntEnum):
    """What generated code can ask of Python."""

    READ = 0
    WRITE = 1
    COMPARE_AND_SWAP = 2
    REFRESH_REGIONS = 3
    MISALIGNED = 4
    INTERRUPT = 5
    CLOCK = 6
    SYNCHRONIZE = 7
    PLUGIN = 8
    CYCLES = 9
    LOCATE = 10


def ask(workgroup: WorkgroupState, request: Request, *arguments: Int | int) -> Mask:
    """Give whether Python granted the request. It has then set `workgroup.answer`, and else kept an error."""
    padded = [*arguments, *[0] * (REQUEST_ARGUMENTS - len(arguments))]
    values = [argument.to(U64) if isinstance(argument, Int) else U64(argument) for argument in padded]
    clear_upper_halves()
    return call_pointer(workgroup.serve, U32, workgroup.pointer, U32(request), *values) != 0
