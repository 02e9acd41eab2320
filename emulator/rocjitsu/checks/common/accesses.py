"""The memory accesses of a decoded instruction, and the words for them in findings."""

from rocjitsu.engine.instrumentation import DecodedOp
from rocjitsu.isa.apertures import APERTURE_BYTES, LDS_APERTURE
from rocjitsu.isa.properties import accesses_of
from rocjitsu.isa.traits import Direction, MemoryAccess

_NOUNS = {Direction.READ: "read", Direction.WRITE: "write", Direction.UPDATE: "atomic access"}


def accesses_made_by(op: DecodedOp) -> tuple[MemoryAccess, ...]:
    """The accesses that `accesses_of` declares, or none if the engine skips the op or cannot run it."""
    return accesses_of(op.instruction) if op.instruction and op.form else ()


def is_in_aperture(address: int, aperture: int) -> bool:
    return aperture <= address < aperture + APERTURE_BYTES


def describe_size(size: int) -> str:
    return "1 byte" if size == 1 else f"{size:,} bytes"


def describe_access(op: DecodedOp, size: int, address: int) -> str:
    """Such as "read of 4 bytes". For a copy to or from the LDS, the address tells which end is meant."""
    accesses = accesses_made_by(op)
    access = accesses[-1] if is_in_aperture(address, LDS_APERTURE) else accesses[0]
    return f"{_NOUNS[access.direction]} of {describe_size(size)}"
