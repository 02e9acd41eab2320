"""Stride patterns: how an access's address changes from lane to lane. An instruction mostly keeps to one."""

from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

ROW = 16  # lanes

# A profile sample has a digit for each bit of a lane's number, which says how far that bit moves the lane's
# address: not at all, by `1 << (digit - 1)` steps, or in no such way. The step is above the digits.
DIGIT_BITS = 4
NO_STRIDE, IRREGULAR_STRIDE = 0, 15
STEP_POSITION = 6 * DIGIT_BITS
LONGEST_STEP = 32  # bytes; with longer gaps, loading lane by lane is as quick as loading whole runs
SUFFICIENT_LEAD = 2  # of the dominant sample over all others


class Pattern(NamedTuple):
    """A way in which lanes form runs of evenly spaced accesses, all as long. A run may start anywhere."""

    counting: tuple[int, ...]  # the bits of a lane's number that give its place in its run, the lowest first
    ignored: tuple[int, ...] = ()  # the bits that leave its address as it is
    # The bytes from one access of a run to the next, or 0 if they just touch. A longer step takes a member
    # from an array of structures, and a shorter one slides a window.
    step: int = 0

    @property
    def length(self) -> int:
        """The number of accesses in a run."""
        return 1 << len(self.counting)

    def span(self, size: int) -> int:
        """The bytes from the start of a run to its end, for accesses of a size."""
        return (self.length - 1) * (self.step or size) + size

    def leader(self, lane: int) -> int:
        """The first lane of a lane's run."""
        return lane & ~sum(1 << bit for bit in self.counting + self.ignored)

    def leaders(self, lanes: int) -> list[int]:
        return sorted({self.leader(lane) for lane in range(lanes)})

    def place(self, lane: int) -> int:
        """The position of a lane in its run."""
        return sum(((lane >> bit) & 1) << position for position, bit in enumerate(self.counting))

    def offset(self, lane: int, size: int) -> int:
        """The bytes from the start of a lane's run to its access."""
        return self.place(lane) * (self.step or size)

    def among_neighbours(self) -> "Pattern":
        """The pattern with its runs cut to where neighbouring lanes touch."""
        return self.shared_with(Pattern(tuple(range(len(self.counting)))))

    def shared_with(self, other: "Pattern") -> "Pattern":
        """The pattern with the longest runs that accesses of both patterns keep to."""
        pairs = zip(self.counting, other.counting if self.step == other.step else (), strict=False)
        counting = tuple(bit for bit, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        ignored = tuple(bit for bit in self.ignored if bit in other.ignored)
        return Pattern(counting, ignored, self.step if counting else 0)


ROWS = Pattern((0, 1, 2, 3))  # what a general handler tries
SCATTERED = Pattern(())  # every access keeps to this


@lru_cache(maxsize=1024)
def sampled_pattern(sample: int, lanes: int) -> Pattern:
    digits = [(sample >> (DIGIT_BITS * bit)) % (1 << DIGIT_BITS) for bit in range(lanes.bit_length() - 1)]
    counting = tuple(map(digits.index, takewhile(digits.__contains__, range(1, IRREGULAR_STRIDE))))
    ignored = tuple(bit for bit, digit in enumerate(digits) if digit == NO_STRIDE)
    return Pattern(counting, ignored, sample >> STEP_POSITION if counting else 0)
