"""Poison: what a shadow wave reads in place of unwritten bytes, and what it means when that is stored.

Unwritten bytes are zeros. So a store only copies them if the wave stores zeros and its shadow wave stores
intact poison. Which poison that is tells whether they may have been a struct's padding.
"""

from rocjitsu.checks.memory.ranges import ShadowByte
from rocjitsu.ir.values import U8, U32, Mask, where
from rocjitsu.ir.vectors import any_lane, regroup

# An infinity shows in a maximum and in a product with zero. The others differ from 0 in every byte.
_INFINITY, _NAN_HALVES, _HUGE = 0x7F80_0000, 0x7F81_7F81, 0x7F7F_7F7F
# A copy of padding is never a finding, so these are numbers that arithmetic does not leave intact.
_PADDING_NAN, _PADDING_HUGE = 0xFF83_FF83, 0x7D7D_7D7D
_PAST_THE_END = 0x7E7E_7E7E  # It never passes for a copy.
REGISTER_POISON = 0x7C7C_7C7C
SHUFFLE_POISON = 0x7B7B_7B7B  # This never passes for a copy either.


def poison_for(states: U8, lane: U32) -> U8:
    """The poison for the bytes that a lane loads, given their `ShadowByte`. It is 0 for those written."""
    size = states.lanes
    is_garbage = (states != ShadowByte.WRITTEN) & (states < ShadowByte.PADDING)
    poison = where(is_garbage, _bytes(_NAN_HALVES, size), 0)
    if size % 4 == 0:
        is_whole = regroup(poison, U32) == _NAN_HALVES
        poison = regroup(where(is_whole, _whole_dword(lane).spread(size // 4), regroup(poison, U32)), U8)
    padding = where(lane.bit(0), _bytes(_PADDING_HUGE, size), _bytes(_PADDING_NAN, size))
    poison = where(states == ShadowByte.PADDING, padding, poison)
    return where(states == ShadowByte.PAST_THE_END, _bytes(_PAST_THE_END, size), poison)


def states_stored(difference: U8, lane: U32, is_computed: Mask) -> U8:
    """The `ShadowByte` of each byte that a lane stores, from the exclusive or of the two waves' data."""
    size = difference.lanes
    is_same = difference == 0
    is_copied = difference == _bytes(_NAN_HALVES, size)
    if size % 4 == 0:
        is_whole = regroup(difference, U32) == _whole_dword(lane)
        is_copied |= (regroup(is_whole.cast("sext", U32), U8) != 0) & ~is_same
    is_padding = (difference == _bytes(_PADDING_NAN, size)) | (difference == (_PADDING_NAN & 0xFF))
    is_padding |= difference == _bytes(_PADDING_HUGE, size)
    # Compilers take the padding of a struct from whichever register comes next.
    is_padding |= (difference == _bytes(REGISTER_POISON, size)) & any_lane(is_same)
    written = U8(ShadowByte.WRITTEN).spread(size)
    copies = where(is_copied, U8(ShadowByte.COPIED), where(is_padding, U8(ShadowByte.PADDING), written))
    is_computed |= any_lane(~(is_same | is_copied | is_padding))
    return where(is_computed, where(is_same, written, ShadowByte.TAINTED), copies)


def is_computed(real: U32, shadow: U32) -> Mask:
    """Whether two dwords differ in a byte that is not zero in the first, and so is no mere copy.

    The low bytes of an infinity are zeros, but what is added to them is a result all the same.
    """
    difference = real ^ shadow
    is_in_poison = (_nonzero_bytes(real) & _nonzero_bytes(difference)) != 0
    return is_in_poison | ((difference == _INFINITY) & (real != 0))


def _nonzero_bytes(dword: U32) -> U32:
    return (((dword & 0x7F7F_7F7F) + 0x7F7F_7F7F) | dword) & 0x8080_8080


def _whole_dword(lane: U32) -> U32:
    return where(lane.bit(0), U32(_HUGE), _INFINITY)


def _bytes(dword: int, size: int) -> U8:
    """So many bytes of a dword that is repeated."""
    return U8.each((dword >> (8 * (at % 4))) & 0xFF for at in range(size))
