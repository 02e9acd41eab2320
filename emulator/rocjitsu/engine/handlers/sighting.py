"""Now and then, an access notes the pattern of its addresses in its record."""

from rocjitsu.engine.native.library import routine
from rocjitsu.engine.patterns import DIGIT_BITS, IRREGULARLY, LANES_LEFT_OUT, NOWHERE, SIGHTED_BITS
from rocjitsu.engine.state import AccessRecord, GroupState
from rocjitsu.ir.control import leave, parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, U32, UNSIGNED, Int, Mask, where
from rocjitsu.ir.vectors import every_lane, shuffle

PERIOD = 251  # accesses; a prime, so that every instruction of a loop gets its turn
_MOST_VOTES = 15


def count_access(group: GroupState) -> Mask:
    """Whether it is time for a sighting."""
    group.until_sighting = left = group.until_sighting - 1
    return left.view(I32) < 0


def sight_now_and_then(group: GroupState, record: Pointer, offsets: U32, size: int, chosen: Int) -> None:
    with when(count_access(group), likely=False):
        group.low.store(offsets)
        sight(offsets.lanes).call(U32, group.pointer, record, U32(size.bit_length() - 1), chosen)


@routine
def sight(lanes: int) -> None:
    """A majority vote: a pattern stays until as many others have been seen. Threads may lose some votes."""
    group, record = GroupState(parameter(Pointer)), AccessRecord(parameter(Pointer))
    size_bits, chosen = parameter(U32), parameter(UNSIGNED[lanes])
    group.until_sighting = PERIOD - 1
    offsets, digits = group.low.load(U32, lanes), U32(0)
    for bit in range(lanes.bit_length() - 1):
        without = [lane for lane in range(lanes) if not lane >> bit & 1]
        moves = shuffle(offsets, [lane | 1 << bit for lane in without]) - shuffle(offsets, without)
        doublings = moves[0].trailing_zeros() - size_bits
        counts = (moves[0].count_ones() == 1) & (doublings < lanes.bit_length() - 1)
        digit = where(moves[0] == 0, U32(NOWHERE), where(counts, doublings + 1, IRREGULARLY))
        digits |= where(every_lane(moves == moves[0]), digit, IRREGULARLY) << DIGIT_BITS * bit
    digits = where(chosen == -1, digits, LANES_LEFT_OUT)

    sighting = record.sighting
    leading, votes = sighting.field(0, SIGHTED_BITS), sighting >> SIGHTED_BITS
    agrees = (leading == digits) | (votes == 0)
    votes = where(agrees, (votes + 1).min(_MOST_VOTES), votes - 1)
    updated = where(agrees, digits, leading) | votes << SIGHTED_BITS
    with when(updated != sighting):  # other threads read this cache line all the time
        record.sighting = updated
    leave(U32(0))
