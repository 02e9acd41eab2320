"""Sorting, and what works on sorted keys."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _less(a: tensor, b: tensor) -> tensor:
    """Compares with NaN above every number, as PyTorch sorts."""
    return (a < b) | ((a == a) & (b != b))


@triton.jit
def merge_runs(
    merged_keys: tensor, merged_places: tensor, keys: tensor, places: tensor, count: tensor, length: tensor,
    level: tensor, descending: tensor, BLOCK: constexpr,
) -> None:  # fmt: skip
    """One pass of a stable merge sort of rows of `length`, whose runs of 2**level keys are in order.

    Each key finds by bisection how many keys of the neighbouring run go before it.
    """
    element = tl.program_id(0).to(count.dtype) * BLOCK + tl.arange(0, BLOCK)
    inside = element < count
    position = element % length
    row = element - position
    width = tl.full((), 1, count.dtype) << level
    in_second_run = (position & width) != 0
    other_run = (position ^ width) & -width
    key = tl.load(keys + element, inside)
    ahead = tl.zeros_like(position)
    for bit in range(level + 1):
        trial = ahead + (width >> bit)
        exists = inside & (trial <= width) & (other_run + trial <= length)
        other = tl.load(keys + (row + other_run + trial - 1), exists)
        smaller, larger = _less(other, key), _less(key, other)
        before, after = tl.where(descending, larger, smaller), tl.where(descending, smaller, larger)
        ahead = tl.where(exists & tl.where(in_second_run, ~after, before), trial, ahead)
    target = row + (position & ~width) + ahead
    place = position.to(tl.int64) if level == 0 else tl.load(places + element, inside)
    tl.store(merged_keys + target, key, inside)
    tl.store(merged_places + target, place, inside)


@triton.jit
def reduce_segments(
    out: tensor, values: tensor, bounds: tensor, count: tensor, include_out: tensor, HOW: constexpr,
    BLOCK: constexpr,
) -> None:  # fmt: skip
    """Folds values[bounds[i]:bounds[i + 1]] into out[i], in order."""
    element = tl.program_id(0).to(count.dtype) * BLOCK + tl.arange(0, BLOCK)
    inside = element < count
    start = tl.load(bounds + element, inside, other=0)
    length = tl.load(bounds + element + 1, inside, other=0) - start
    total = tl.load(out + element, inside)
    for step in range(tl.max(length).to(tl.int32)):
        value = tl.load(values + start + step, step < length)
        if HOW == "amax":
            folded = tl.where(_less(total, value), value, total)
        elif HOW == "amin":
            folded = tl.where((value < total) | (value != value), value, total)
        else:
            folded = total * value if HOW == "prod" else total + value
        total = tl.where(step < length, tl.where(include_out | (step > 0), folded, value), total)
    tl.store(out + element, total, inside)
