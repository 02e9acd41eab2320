"""How native code calls Python. `engine.services` answers."""

from rocjitsu.engine.state import GroupState, Request
from rocjitsu.ir.control import call_pointer
from rocjitsu.ir.values import U32, U64, Int, Mask
from rocjitsu.ir.vectors import clear_upper_halves

REQUEST_ARGUMENTS = 4


def ask(group: GroupState, request: Request, *arguments: Int | int) -> Mask:
    """Give whether Python granted the request. If not, it has recorded a fault."""
    padded = [*arguments, *[0] * (REQUEST_ARGUMENTS - len(arguments))]
    values = [argument.to(U64) if isinstance(argument, Int) else U64(argument) for argument in padded]
    clear_upper_halves()
    return call_pointer(group.serve, U32, group.pointer, U32(request), *values) != 0
