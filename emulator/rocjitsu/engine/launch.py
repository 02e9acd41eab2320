"""What the engine is asked to run, and how that can end."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Launch(NamedTuple):
    """A kernel dispatch. Addresses are GPU addresses."""

    descriptor: int
    grid: tuple[int, int, int]  # in work-items
    workgroup: tuple[int, int, int]
    kernarg: int
    lds_bytes: int = 0
    scratch_bytes: int = 0  # for each work-item
    packet: int = 0
    queue: int = 0
    dispatch_id: int = 0


class Progress(Enum):
    RUNNING = auto()
    WAITING = auto()  # every wave that ran was asleep, so there is no hurry to go on
    FINISHED = auto()
    FAULTED = auto()


class FaultKind(StrEnum):
    MEMORY = "memory-fault"
    TRAP = "trap"
    ILLEGAL_INSTRUCTION = "illegal-instruction"
    TIMEOUT = "timeout"


class Fault(NamedTuple):
    kind: FaultKind
    cause: str  # such as "write of 4 bytes at 0x10, which is not mapped"
    pc: int  # a GPU address
    instruction: str  # its assembly, or its bytes if it has none
    workgroup: tuple[int, int, int]
    wave: int
    lane: int | None = None
    address: int | None = None
    read_only: bool = False

    def describe(self, kernel: str, origin: int) -> str:
        """`origin` is the address that the PC is counted from."""
        instruction = f" ({self.instruction})" if self.instruction else ""
        lane = "" if self.lane is None else f", lane {self.lane}"
        return (
            f"{self.cause}, in kernel {kernel} at pc {self.pc - origin:#x}{instruction}, "
            f"workgroup {self.workgroup}, wave {self.wave}{lane}"
        )
