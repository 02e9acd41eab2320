"""Says where an access went."""

from rocjitsu.checks.memory.ledger import Allocation
from rocjitsu.checks.traffic import bytes_in_words
from rocjitsu.engine.instrumentation import FaultKind
from rocjitsu.isa.apertures import APERTURE_BYTES, LDS_APERTURE, SCRATCH_APERTURE


def _signed_offset(address: int, aperture: int) -> int:
    return (address - aperture + APERTURE_BYTES // 2) % APERTURE_BYTES - APERTURE_BYTES // 2


def _is_in(aperture: int, address: int) -> bool:
    return 0 <= address - aperture < APERTURE_BYTES


def _named(allocation: Allocation) -> str:
    return f"the allocation of {bytes_in_words(allocation.size)} at {allocation.start:#x}"


def outside(allocation: Allocation, address: int, size: int) -> tuple[FaultKind, str]:
    if address < allocation.start:
        relation = f"{bytes_in_words(allocation.start - address)} before the start of"
    elif address >= allocation.end:
        relation = f"{bytes_in_words(address - allocation.end)} past the end of"
    elif allocation.is_freed:
        relation = f"{bytes_in_words(address - allocation.start)} into"
    else:
        relation = f"which reaches {bytes_in_words(address + size - allocation.end)} past the end of"
    is_inside = not allocation.distance_to(address)
    kind = FaultKind.USE_AFTER_FREE if allocation.is_freed and is_inside else FaultKind.OUT_OF_BOUNDS
    return (
        kind,
        f"at {address:#x}, {relation} {_named(allocation)}{', which was freed' * allocation.is_freed}",
    )


def outside_private(address: int, lds_bytes: int, scratch_bytes: int) -> str:
    if _is_in(LDS_APERTURE, address):
        offset = _signed_offset(address, LDS_APERTURE)
        return f"at offset {offset} of the LDS, which has {bytes_in_words(lds_bytes)}"
    if _is_in(SCRATCH_APERTURE, address):
        offset = _signed_offset(address, SCRATCH_APERTURE)
        return f"at offset {offset} of a lane's scratch, which has {bytes_in_words(scratch_bytes)}"
    return f"at {address:#x}, which is no address"


def unwritten(allocation: Allocation | None, address: int) -> str:
    if allocation:
        depth = bytes_in_words(address - allocation.start)
        return f"never written, at {address:#x}, {depth} into {_named(allocation)}"
    if _is_in(LDS_APERTURE, address):
        return f"never written, at offset {address - LDS_APERTURE} of the LDS"
    return "of scratch that came from memory never written"
