"""What the memory check's native code knows of a stretch of addresses."""

from enum import IntEnum

from rocjitsu.ir.memory import Field, Pointer, Struct
from rocjitsu.ir.values import U64


class Byte(IntEnum):
    """What a shadow says of each byte."""

    NEVER_WRITTEN = 0
    WRITTEN = 1
    TAINTED = 2  # what was written came from a byte that never was


class Zone(Struct):
    """Addresses that may be accessed: an allocation, the LDS or a wave's scratch."""

    start = Field(U64)
    size = Field(U64)
    clean = Field(U64)  # this many bytes from its start are known to be written
    shadow = Field(Pointer)  # null if it all counts as written, for good
    lane_stride = Field(U64)  # in the shadow, if each lane has memory of its own at these addresses
