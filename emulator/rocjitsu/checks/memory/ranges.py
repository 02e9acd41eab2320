"""The ranges of addresses that a kernel may access, and their shadow memory."""

from enum import IntEnum

from rocjitsu.ir.memory import Field, Pointer, Struct
from rocjitsu.ir.values import U64, Mask


class ShadowByte(IntEnum):
    """What shadow memory says of a byte."""

    NEVER_WRITTEN = 0
    WRITTEN = 1
    # The others are even, so that the AND of many bytes is odd only if all are written.
    TAINTED = 2  # It was written, with a value computed from a byte that never was.
    COPIED = 4  # A kernel has copied it from a byte that was never written.
    PADDING = 6  # The same, but that byte may have been a struct's padding.
    PAST_THE_END = 8  # Never stored: a widened access has reached beyond its range.


class ValidRange(Struct):
    """Addresses that may be accessed: an allocation, the LDS or a wave's scratch."""

    start = Field(U64)
    size = Field(U64)
    written_prefix = Field(U64)  # This many bytes from the start are written, whatever the shadow says.
    shadow = Field(Pointer)  # Null if the whole range counts as written, for good.
    lane_stride = Field(U64)  # Between the lanes' shadows, if each lane has its own memory here.
    is_fine_grained = Field(U64)

    def holds(self, address: U64, size: U64 | int, limit: U64) -> Mask:
        """Whether an access lies within the range's first `limit` bytes."""
        offset = address - self.start
        return (offset < limit) & (offset + size <= limit)
