"""Says where a wave was when its dispatch ended badly."""

from collections.abc import Iterable
from typing import NoReturn

from rocjitsu.engine.groups import BadAccess, Group, Stopped
from rocjitsu.engine.kernel import Kernel
from rocjitsu.engine.launch import Fault, FaultKind
from rocjitsu.engine.state import Exit
from rocjitsu.engine.steps import Step
from rocjitsu.memory.address_space import OwnerGone


def after_exit(kernel: Kernel, group: Group, reason: Exit) -> Fault:
    index = group.state.turn
    if reason is Exit.UNTRANSLATED:
        pc = group.wave(index).wanted_pc
        cause = f"jump to {pc:#x}, which is not mapped"
        return _at(kernel, group, index, FaultKind.MEMORY, cause)._replace(address=pc)
    if reason is Exit.TRAPPED:
        return _at(
            kernel, group, index, FaultKind.TRAP, "the kernel trapped, as a failed assertion or abort does"
        )
    if reason is Exit.ILLEGAL:
        return _at(kernel, group, index, FaultKind.ILLEGAL_INSTRUCTION, "")
    error = group.error
    if not isinstance(error, BadAccess):
        raise_refusal(error)
    fault = _at(kernel, group, index, FaultKind.MEMORY, str(error))
    return fault._replace(lane=error.lane, address=error.address, read_only=error.read_only)


def raise_refusal(error: BaseException | None) -> NoReturn:
    """For a request that was refused through no fault of the wave's."""
    if isinstance(error, Stopped | OwnerGone):
        raise error
    raise RuntimeError("a request of a wave failed") from error


def while_running(kernel: Kernel, groups: Iterable[Group], kind: FaultKind, cause: str) -> Fault:
    for group in groups:
        for index in range(group.state.wave_count if group.state.live else 0):
            if group.wave(index).stopped <= Exit.ASLEEP:
                return _at(kernel, group, index, kind, cause)
    return Fault(kind, cause, kernel.entry.pc, "", (0, 0, 0), 0)


def _at(kernel: Kernel, group: Group, index: int, kind: FaultKind, cause: str) -> Fault:
    pc, step = kernel.translation.locate(group.wave(index).resume)
    workgroup = (group.state.x, group.state.y, group.state.z)
    if step is None:
        return Fault(kind, cause, pc, "", workgroup, index)
    return Fault(kind, cause or step.problem, pc, text_of(kernel, step), workgroup, index)


def text_of(kernel: Kernel, step: Step) -> str:
    from rocjitsu.isa.printer import assembly

    if step.instruction is None:
        return step.code.hex(" ")
    text = assembly(kernel.target, step.instruction)
    return f"{text} ({step.code.hex(' ')})" if step.problem else text
