"""Stride patterns: how an access's address changes from lane to lane. An instruction mostly keeps to one."""

from functools import lru_cache
from typing import NamedTuple

ROW = 16  # lanes

# A profile sample has a digit for each bit of a lane's number, which says how far that bit moves the lane's
# address: not at all, by `1 << (digit - 1)` times the size of the access, or in no such way.
DIGIT_BITS = 4
NO_STRIDE, IRREGULAR_STRIDE = 0, 15
SAMPLE_BITS = 6 * DIGIT_BITS  # a slot's profile is the dominant sample, and its lead above these bits
SOME_LANES_INACTIVE = 0xEEEEEE  # a sample in place of the digits
_SUFFICIENT_LEAD = 2


class Pattern(NamedTuple):
    """A way in which lanes form runs of consecutive memory, all of one length. A run may start anywhere."""

    counting: tuple[int, ...]  # the bits of a lane's number that give its place in its run, the lowest first
    ignored: tuple[int, ...] = ()  # the bits that leave its address as it is

    @property
    def length(self) -> int:
        """The number of accesses in a run."""
        return 1 << len(self.counting)

    def leader(self, lane: int) -> int:
        """The first lane of a lane's run."""
        return lane & ~sum(1 << bit for bit in self.counting + self.ignored)

    def leaders(self, lanes: int) -> list[int]:
        return sorted({self.leader(lane) for lane in range(lanes)})

    def place(self, lane: int) -> int:
        """The position of a lane in its run."""
        return sum(((lane >> bit) & 1) << position for position, bit in enumerate(self.counting))

    def among_neighbours(self) -> "Pattern":
        """The pattern with its runs cut to where neighbouring lanes follow each other."""
        bits = 0
        while self.counting[bits : bits + 1] == (bits,):
            bits += 1
        return Pattern(self.counting[:bits])


ROWS = Pattern((0, 1, 2, 3))  # what a general handler tries


@lru_cache(maxsize=1024)
def dominant_pattern(profile: int, lanes: int) -> Pattern | None:
    """The pattern in an `AccessSlot`'s profile, if its samples mostly agree and had every lane active."""
    lead, sample = divmod(profile, 1 << SAMPLE_BITS)
    if lead < _SUFFICIENT_LEAD or sample == SOME_LANES_INACTIVE:
        return None
    digits = [(sample >> (DIGIT_BITS * bit)) % (1 << DIGIT_BITS) for bit in range(lanes.bit_length() - 1)]
    counting: list[int] = []
    while len(counting) + 1 in digits:
        counting.append(digits.index(len(counting) + 1))
    return Pattern(tuple(counting), tuple(bit for bit, digit in enumerate(digits) if digit == NO_STRIDE))
