"""What an instruction does to memory, as far as that is known before it runs."""

from typing import Any, NamedTuple

from rocjitsu.engine.instrumentation import DecodedOp
from rocjitsu.isa.apertures import LDS_APERTURE
from rocjitsu.isa.instruction import Instruction
from rocjitsu.isa.semantics import DEFINITIONS, atomics, buffers, control, flat, lanes, lds
from rocjitsu.isa.semantics.definitions import Flow
from rocjitsu.isa.traits import Direction

_MEMORY_ENCODINGS = {"SMEM", "DS", "FLAT", "GLOBAL", "SCRATCH", "MUBUF", "MTBUF"}
_WITHOUT_ACCESSES = {control.__name__, lanes.__name__}  # fences, clocks and shuffles have such encodings too
_EXCHANGES = (atomics.swap, atomics.swap_if_equal, atomics.compare_then_store)


_NOUNS = {Direction.READ: "read", Direction.WRITE: "write", Direction.UPDATE: "atomic access"}


class Traffic(NamedTuple):
    direction: Direction
    size: int  # bytes for each lane
    encoding: str
    operation: Any = None  # of an atomic
    lds_size: int = 0  # bytes for each lane that a copy between memory and the LDS moves at the LDS's end

    @property
    def direction_in_lds(self) -> Direction:
        """A load to the LDS writes it, and a store from the LDS reads it."""
        if not self.lds_size:
            return self.direction
        return Direction.WRITE if self.direction is Direction.READ else Direction.READ

    @property
    def is_scalar(self) -> bool:
        return self.encoding == "SMEM"

    @property
    def is_exchange(self) -> bool:
        return self.operation in _EXCHANGES


def family_of(name: str) -> str:
    """The module that defines an instruction."""
    emit: Any = DEFINITIONS[name].emit
    return str(emit.func.__module__)


def traffic_of(step: DecodedOp) -> Traffic | None:
    instruction = step.instruction
    if instruction is None or step.flow is not Flow.ONWARD or instruction.encoding not in _MEMORY_ENCODINGS:
        return None
    emit: Any = DEFINITIONS[instruction.name].emit
    if family_of(instruction.name) in _WITHOUT_ACCESSES:
        return None
    if atomic := emit.keywords.get("atomic"):
        return Traffic(Direction.UPDATE, 4 * atomic.dwords, instruction.encoding, atomic.operation)
    if copy := _copy_of(instruction, emit):
        return copy
    dwords = {role: operand.dwords for role, operand in instruction.operands.items()}
    loaded, stored = dwords.get("dst", 0), dwords.get("data", 0) + dwords.get("data1", 0)
    if emit.func is lds.count_active_lanes:
        stored = loaded
    direction = Direction.READ if not stored else Direction.UPDATE if loaded else Direction.WRITE
    transfer = emit.keywords.get("payload")
    return Traffic(direction, getattr(transfer, "size", 4 * (loaded or stored)), instruction.encoding)


def _copy_of(instruction: Instruction, emit: Any) -> Traffic | None:
    """The traffic of an instruction that copies between memory and the LDS, past the registers."""
    if emit.func is flat.copy_to_lds:
        direction, size = Direction.READ, emit.keywords["size"]
    elif emit.func is flat.copy_from_lds:
        direction, size = Direction.WRITE, emit.keywords["size"]
    elif emit.func is buffers.store_from_lds:
        direction, size = Direction.WRITE, 4
    elif emit.keywords.get("to_lds") or instruction.modifiers.get("lds"):
        size = getattr(emit.keywords.get("payload"), "size", 4)
        return Traffic(Direction.READ, size, instruction.encoding, lds_size=max(size, 4))
    else:
        return None
    return Traffic(direction, size, instruction.encoding, lds_size=size)


def bytes_in_words(size: int) -> str:
    return "1 byte" if size == 1 else f"{size:,} bytes"


def access_in_words(step: DecodedOp, size: int, address: int) -> str:
    traffic = traffic_of(step)
    assert traffic
    in_lds = address >> 32 == LDS_APERTURE >> 32
    return f"{_NOUNS[traffic.direction_in_lds if in_lds else traffic.direction]} of {bytes_in_words(size)}"
