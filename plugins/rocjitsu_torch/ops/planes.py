"""The geometry of a convolution, and the launches of the kernels in compiler/kernels/convolution.py."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rocjitsu_torch.compiler.structures import PlaneAxis
from rocjitsu_torch.handwritten import launch, offset_type, scalar
from rocjitsu_torch.launching import blocks_covering

Split = tuple[PlaneAxis, ...]

_BLOCK = 64
_CHANNELS_TO_FILL, _CHANNELS_TO_SUM = 64, 8  # that share one computation of coordinates
_COST_OF_COPYING, _COST_OF_READING = 50, 10  # an element, in multiplications


class Axis(NamedTuple):
    """One spatial dimension. A transposed convolution goes from the narrow side to the wide one."""

    kernel: int
    stride: int
    padding: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def period(self) -> int:
        """Taps that are so far apart read the same elements, but for those at the ends."""
        return min(self.stride // math.gcd(self.stride, self.dilation), self.kernel)

    def narrowed(self, wide: int) -> int:
        return (wide + 2 * self.padding - self.reach) // self.stride + 1

    def widened(self, narrow: int) -> int:
        return (narrow - 1) * self.stride + self.reach - 2 * self.padding

    def in_phases(self, wide: int, narrow: int, phases: int) -> PlaneAxis:
        """There is a phase for each tap, or for each of a period."""
        shift = self.dilation // math.gcd(self.stride, self.dilation)
        return PlaneAxis(*self, wide, narrow, phases, shift, narrow + (self.kernel - 1) // phases * shift)


def split_by_taps(wide: Tensor, sizes: Sequence[int], axes: list[Axis]) -> Split:
    """With a phase for every tap, the planes are the matrix of patches."""
    return _split(wide, sizes, axes, [axis.kernel for axis in axes])


def cheapest_split(wide: Tensor, sizes: Sequence[int], axes: list[Axis], filters: int) -> Split:
    """Fewer phases are less to copy. But they have margins, for which products are computed and dropped."""
    taps = math.prod(axis.kernel for axis in axes)

    def cost(split: Split) -> int:
        phases, places = math.prod(axis.phases for axis in split), math.prod(axis.length for axis in split)
        return places * (phases * _COST_OF_COPYING + taps * (filters + _COST_OF_READING))

    choices = itertools.product(*((axis.period, axis.kernel) for axis in axes))
    return min((_split(wide, sizes, axes, phases) for phases in choices), key=cost)


def fill(wide: Tensor, split: Split) -> Tensor:
    """The planes, with a row for each channel."""
    images, channels = wide.shape[:2]
    count = images * math.prod(axis.phases * axis.length for axis in split)
    planes = wide.new_empty(channels, count)
    launch(
        "fill_planes", blocks_covering(count, _BLOCK) * blocks_covering(channels, _CHANNELS_TO_FILL),
        planes, wide, wide.stride(), split, images, channels, count, CHANNELS=_CHANNELS_TO_FILL, BLOCK=_BLOCK,
    )  # fmt: skip
    return planes


def offsets(
    planes: Tensor, out: Tensor, split: Split, channels: int, mirrored: bool
) -> tuple[Tensor, Tensor]:
    """Where each tap of a group's `channels` starts in its planes, and where each place is in `out`.

    The taps of a `mirrored` kernel are in reverse order.
    """
    taps, last_place = channels * math.prod(axis.kernel for axis in split), len(out) - 1
    for axis in split:
        last_place = last_place * axis.length + axis.narrow - 1
    integer = offset_type(planes, out)
    dtype = torch.int32 if integer == "i32" else torch.int64
    tap_offsets, out_offsets = (planes.new_empty(count, dtype=dtype) for count in (taps, last_place + 1))
    launch(
        "plane_offsets", blocks_covering(max(taps, last_place + 1), _BLOCK), tap_offsets, out_offsets,
        tuple(scalar(stride, integer) for stride in out.stride()), split, len(out), scalar(taps, integer),
        last_place + 1, mirrored, BLOCK=_BLOCK,
    )  # fmt: skip
    return tap_offsets, out_offsets


def add_shares(
    wide: Tensor, shares: Tensor, bias: Tensor | None, sizes: Sequence[int], axes: list[Axis]
) -> None:
    """Makes each element of `wide` its bias plus the shares, laid out like patches, that fall to it."""
    images, channels = wide.shape[:2]
    blocks = blocks_covering(wide.numel() // channels, _BLOCK) * blocks_covering(channels, _CHANNELS_TO_SUM)
    launch(
        "add_shares", blocks, wide, shares, wide if bias is None else bias.contiguous(), wide.stride(),
        _split(wide, sizes, axes, [axis.period for axis in axes]), images, channels,
        math.prod(axis.kernel for axis in axes), bias is not None, CHANNELS=_CHANNELS_TO_SUM, BLOCK=_BLOCK,
    )  # fmt: skip


def _split(wide: Tensor, sizes: Sequence[int], axes: list[Axis], phases: Sequence[int]) -> Split:
    return tuple(map(Axis.in_phases, axes, wide.shape[2:], sizes, phases))
