"""Profiles the stride patterns of accesses: now and then, one adds a sample to its slot."""

import operator
from functools import reduce
from typing import NamedTuple

from rocjitsu.engine.abi.slots import AccessSlot, HandlerFrame
from rocjitsu.engine.abi.state import WorkgroupState
from rocjitsu.engine.accesses.patterns import (
    DIGIT_BITS,
    IRREGULAR_STRIDE,
    LONGEST_STEP,
    NO_STRIDE,
    STEP_POSITION,
    SUFFICIENT_LEAD,
    Pattern,
    sampled_pattern,
)
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.control import leave, parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, U32, UNSIGNED, Int, Mask, where
from rocjitsu.ir.vectors import any_lane, every_lane, highest, shuffle, unpack_mask

# Accesses from one sample to the next. They are primes, so that every instruction of a loop gets its turn.
_PERIOD, _LONG_PERIOD = 251, 2039
_WELL_SAMPLED = 64
_FIRST_SAMPLES = 4  # of an instruction, which wait for no turn
_LONGEST_LEAD = 15
_MAX_SAMPLES = 1024  # beyond these, older ones count for less


def dominant_pattern(slot: int, lanes: int) -> Pattern | None:
    """The pattern of the `AccessSlot` at an address, if its samples mostly agree."""
    access = AccessSlot.at(slot)
    return sampled_pattern(access.dominant, lanes) if access.lead >= SUFFICIENT_LEAD else None


def count_access(workgroup: WorkgroupState) -> Mask:
    """Count an access, and give whether it is time for a sample."""
    workgroup.until_sample = left = workgroup.until_sample - 1
    return left.view(I32) < 0


def sample_now_and_then(frame: HandlerFrame, offsets: U32, size: int, chosen: Int) -> None:
    workgroup = frame.workgroup
    is_due = count_access(workgroup) | (AccessSlot(frame.slot).samples < _FIRST_SAMPLES)
    with when(is_due & (chosen != 0), likely=False):
        workgroup.low_offsets.store(offsets)
        take_sample(offsets.lanes).call(U32, workgroup.pointer, frame.slot, U32(size), chosen)


@routine
def take_sample(lanes: int) -> None:
    """Update a slot's profile by Boyer and Moore's majority vote. Threads may lose each other's samples."""
    workgroup, slot = WorkgroupState(parameter(Pointer)), AccessSlot(parameter(Pointer))
    size, chosen = parameter(U32), parameter(UNSIGNED[lanes])
    workgroup.until_sample = where(slot.samples < _WELL_SAMPLED, U32(_PERIOD), _LONG_PERIOD) - 1
    offsets = workgroup.low_offsets.load(U32, lanes)
    strides = [_stride(offsets, chosen, bit) for bit in range(lanes.bit_length() - 1)]
    sample, has_strays = _sample(strides, size), reduce(operator.or_, (each.has_strays for each in strides))

    agrees = (slot.dominant == sample) | (slot.lead == 0)
    slot.dominant = where(agrees, sample, slot.dominant)
    slot.lead = where(agrees, (slot.lead + 1).min(_LONGEST_LEAD), slot.lead - 1)
    fades = (slot.samples >= _MAX_SAMPLES).to(U32)
    slot.samples = (slot.samples >> fades) + 1
    slot.masked_samples = (slot.masked_samples >> fades) + (chosen != -1).to(U32)
    slot.stray_samples = (slot.stray_samples >> fades) + has_strays.to(U32)
    leave(U32(0))


class _Stride(NamedTuple):
    """How far one bit of a lane's number moves its address."""

    bytes: U32
    is_regular: Mask  # whether that is the same for every pair of active lanes
    is_seen: Mask  # whether anything tells of it
    has_strays: Mask  # whether only inactive lanes keep it from being the same for all


def _stride(offsets: U32, chosen: Int, bit: int) -> _Stride:
    lower = [lane for lane in range(offsets.lanes) if not (lane & (1 << bit))]
    upper = [lane | (1 << bit) for lane in lower]
    strides, active = shuffle(offsets, upper) - shuffle(offsets, lower), unpack_mask(chosen)
    # Around a single active lane, the others mostly hold what is left from earlier code.
    is_always_the_same = every_lane(strides == strides[0]) & (chosen.count_ones() > 1)
    counted = (shuffle(active, upper) & shuffle(active, lower)) | is_always_the_same
    stride = highest(where(counted, strides, 0))
    is_regular = every_lane((strides == stride) | ~counted)
    return _Stride(stride, is_regular, any_lane(counted), is_regular & ~is_always_the_same)


def _sample(strides: list[_Stride], size: U32) -> U32:
    shortest = reduce(
        U32.min, (where(each.is_regular & (each.bytes != 0), each.bytes, -1) for each in strides)
    )
    step = where((shortest <= LONGEST_STEP) & (shortest % size.min(4) == 0), shortest, size)
    sample, digit = where(step == size, U32(0), step) << STEP_POSITION, U32(1)
    for bit, stride in enumerate(strides):
        doublings = (stride.bytes // step).trailing_zeros()
        counts = (doublings < IRREGULAR_STRIDE - 1) & (step << doublings == stride.bytes)
        seen = where(stride.bytes == 0, U32(NO_STRIDE), where(counts, doublings + 1, IRREGULAR_STRIDE))
        # A bit that tells no two active lanes apart is taken to go on as the one before it.
        guessed = where(digit == NO_STRIDE, digit, (digit + min(bit, 1)).min(IRREGULAR_STRIDE))
        digit = where(stride.is_seen, where(stride.is_regular, seen, IRREGULAR_STRIDE), guessed)
        sample |= digit << (DIGIT_BITS * bit)
    return sample
