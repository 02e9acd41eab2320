"""How the addresses of an access follow from lane to lane. An instruction usually keeps to one way."""

from functools import lru_cache
from typing import NamedTuple

ROW = 16  # lanes

# In a sighting, a digit for each bit of a lane's number says how far that bit moves the lane's address:
# nowhere, by `1 << digit - 1` times the size of the access, or in no such way.
DIGIT_BITS = 4
NOWHERE, IRREGULARLY = 0, 15
SIGHTED_BITS = 6 * DIGIT_BITS  # above them are the votes
LANES_LEFT_OUT = 0xEEEEEE  # in place of the digits
_ENOUGH_VOTES = 2


class Pattern(NamedTuple):
    """Lanes form runs of memory, all of one length. A run may start anywhere."""

    counting: tuple[int, ...]  # the bits of a lane's number that give its place in its run, the lowest first
    ignored: tuple[int, ...] = ()  # those that leave its address as it is

    @property
    def length(self) -> int:
        """Of a run, in accesses."""
        return 1 << len(self.counting)

    def leader(self, lane: int) -> int:
        """The first lane of a lane's run."""
        return lane & ~sum(1 << bit for bit in self.counting + self.ignored)

    def leaders(self, lanes: int) -> list[int]:
        return sorted({self.leader(lane) for lane in range(lanes)})

    def place(self, lane: int) -> int:
        return sum((lane >> bit & 1) << position for position, bit in enumerate(self.counting))

    def among_neighbours(self) -> "Pattern":
        """Its runs, cut to where lanes follow each other."""
        bits = 0
        while self.counting[bits : bits + 1] == (bits,):
            bits += 1
        return Pattern(self.counting[:bits])


ROWS = Pattern((0, 1, 2, 3))  # what a general handler tries


@lru_cache(maxsize=1024)
def elected(sighting: int, lanes: int) -> Pattern | None:
    votes, digits = divmod(sighting, 1 << SIGHTED_BITS)
    if votes < _ENOUGH_VOTES or digits == LANES_LEFT_OUT:
        return None
    moves = [digits >> DIGIT_BITS * bit & IRREGULARLY for bit in range(lanes.bit_length() - 1)]
    counting: list[int] = []
    while len(counting) + 1 in moves:
        counting.append(moves.index(len(counting) + 1))
    return Pattern(tuple(counting), tuple(bit for bit, move in enumerate(moves) if move == NOWHERE))
