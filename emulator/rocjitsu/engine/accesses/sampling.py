"""Profiles the stride patterns of accesses: now and then, one adds a sample to its slot."""

from rocjitsu.engine.abi.slots import AccessSlot, HandlerFrame
from rocjitsu.engine.abi.state import WorkgroupState
from rocjitsu.engine.accesses.patterns import (
    DIGIT_BITS,
    IRREGULAR_STRIDE,
    NO_STRIDE,
    SAMPLE_BITS,
    SOME_LANES_INACTIVE,
)
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.control import leave, parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, U32, UNSIGNED, Int, Mask, where
from rocjitsu.ir.vectors import every_lane, shuffle

_PERIOD = 251  # accesses; a prime, so that every instruction of a loop gets its turn
_LONGEST_LEAD = 15


def count_access(workgroup: WorkgroupState) -> Mask:
    """Count an access, and give whether it is time for a sample."""
    workgroup.until_sample = left = workgroup.until_sample - 1
    return left.view(I32) < 0


def sample_now_and_then(frame: HandlerFrame, offsets: U32, size: int, chosen: Int) -> None:
    workgroup = frame.workgroup
    with when(count_access(workgroup), likely=False):
        workgroup.low_offsets.store(offsets)
        take_sample(offsets.lanes).call(
            U32, workgroup.pointer, frame.slot, U32(size.bit_length() - 1), chosen
        )


@routine
def take_sample(lanes: int) -> None:
    """Update a slot's profile by Boyer and Moore's majority vote. Threads may lose each other's samples."""
    workgroup, slot = WorkgroupState(parameter(Pointer)), AccessSlot(parameter(Pointer))
    size_bits, chosen = parameter(U32), parameter(UNSIGNED[lanes])
    workgroup.until_sample = _PERIOD - 1
    offsets, sample = workgroup.low_offsets.load(U32, lanes), U32(0)
    lane_bits = lanes.bit_length() - 1
    for bit in range(lane_bits):
        without = [lane for lane in range(lanes) if not (lane & (1 << bit))]
        strides = shuffle(offsets, [lane | (1 << bit) for lane in without]) - shuffle(offsets, without)
        doublings = strides[0].trailing_zeros() - size_bits
        counts = (strides[0].count_ones() == 1) & (doublings < lane_bits)
        digit = where(strides[0] == 0, U32(NO_STRIDE), where(counts, doublings + 1, IRREGULAR_STRIDE))
        sample |= where(every_lane(strides == strides[0]), digit, IRREGULAR_STRIDE) << (DIGIT_BITS * bit)
    sample = where(chosen == -1, sample, SOME_LANES_INACTIVE)

    profile = slot.profile
    dominant, lead = profile.field(0, SAMPLE_BITS), profile >> SAMPLE_BITS
    agrees = (dominant == sample) | (lead == 0)
    lead = where(agrees, (lead + 1).min(_LONGEST_LEAD), lead - 1)
    updated = where(agrees, sample, dominant) | (lead << SAMPLE_BITS)
    with when(updated != profile):  # other threads read this cache line all the time
        slot.profile = updated
    leave(U32(0))
