"""The parts of the memory check's messages that say where an access went."""

from rocjitsu.checks.common.accesses import describe_size, is_in_aperture
from rocjitsu.checks.memory.allocations import TrackedAllocation
from rocjitsu.checks.memory.variables import Variables
from rocjitsu.code.demangling import demangled
from rocjitsu.isa.apertures import APERTURE_BYTES, LDS_APERTURE, SCRATCH_APERTURE


def outside_allocation(allocation: TrackedAllocation, address: int, size: int) -> str:
    if address < allocation.start:
        relation = f"{describe_size(allocation.start - address)} before the start of"
    elif address >= allocation.end:
        relation = f"{describe_size(address - allocation.end)} past the end of"
    elif allocation.is_freed:
        relation = f"{describe_size(address - allocation.start)} into"
    else:
        relation = f"which reaches {describe_size(address + size - allocation.end)} past the end of"
    freed = ", which was freed" if allocation.is_freed else ""
    return f"at {address:#x}, {relation} {_describe_allocation(allocation)}{freed}"


def outside_variables(variables: Variables, address: int, size: int) -> str:
    if address < variables.start:
        relation, name = f"{describe_size(variables.start - address)} before the start of", variables.first
    elif address >= variables.end:
        relation, name = f"{describe_size(address - variables.end)} past the end of", variables.last
    else:
        reach = describe_size(address + size - variables.end)
        relation, name = f"which reaches {reach} past the end of", variables.last
    variable = f"the variable {demangled(name)}" if name else "the code object's variables"
    return f"at {address:#x}, {relation} {variable}"


def outside_lds_or_scratch(address: int, lds_bytes: int, scratch_bytes: int) -> str:
    if is_in_aperture(address, LDS_APERTURE):
        offset = _signed_offset(address, LDS_APERTURE)
        return f"at offset {offset} of the LDS, which has {describe_size(lds_bytes)}"
    if is_in_aperture(address, SCRATCH_APERTURE):
        offset = _signed_offset(address, SCRATCH_APERTURE)
        return f"at offset {offset} of a lane's scratch, which has {describe_size(scratch_bytes)}"
    return f"at {address:#x}, which is no address"


def misaligned(address: int, size: int) -> str:
    return f"at offset {_signed_offset(address, LDS_APERTURE)} of the LDS, which is no multiple of {size}"


def dropped_atomic(address: int, target: str) -> str:
    return f"at {address:#x}, in fine-grained memory, where {target} may drop a float atomic"


def never_written(allocation: TrackedAllocation | None, address: int) -> str:
    if allocation:
        depth = describe_size(address - allocation.start)
        return f"never written, at {address:#x}, {depth} into {_describe_allocation(allocation)}"
    if is_in_aperture(address, LDS_APERTURE):
        return f"never written, at offset {address - LDS_APERTURE} of the LDS"
    return f"never written, at offset {address - SCRATCH_APERTURE} of a lane's scratch"


def _describe_allocation(allocation: TrackedAllocation) -> str:
    return f"the allocation of {describe_size(allocation.size)} at {allocation.start:#x}"


def _signed_offset(address: int, aperture: int) -> int:
    """An offset in the upper half of an aperture is a negative one that has wrapped around."""
    offset = address - aperture
    return offset if offset < APERTURE_BYTES // 2 else offset - APERTURE_BYTES
