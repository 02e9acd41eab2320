"""Convolutions of any number of dimensions, as matrix products over gathered patches."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rocjitsu_torch.errors import require
from rocjitsu_torch.ops.copying import memory_format_of
from rocjitsu_torch.ops.registry import aten, implements


class _Axis(NamedTuple):
    """One spatial dimension. A transposed convolution goes from the narrow side to the wide one."""

    kernel: int
    stride: int
    padding: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def narrowed(self, wide: int) -> int:
        return (wide + 2 * self.padding - self.reach) // self.stride + 1

    def widened(self, narrow: int) -> int:
        return (narrow - 1) * self.stride + self.reach - 2 * self.padding


@implements(aten.convolution.default)
def convolution(
    image: Tensor, weight: Tensor, bias: Tensor | None, stride: list[int], padding: list[int],
    dilation: list[int], transposed: bool, output_padding: list[int], groups: int,
) -> Tensor:  # fmt: skip
    require(image.dim() == weight.dim() >= 3 and image.dtype == weight.dtype)
    require(groups > 0 and weight.shape[0] % groups == 0 and weight.numel() and all(image.shape[1:]))
    require(image.shape[1] == (weight.shape[0] if transposed else weight.shape[1] * groups))
    axes = _axes(weight, stride, padding, dilation)
    channels = weight.shape[1] * groups if transposed else weight.shape[0]
    require(bias is None or (bias.shape, bias.dtype) == ((channels,), image.dtype))
    if transposed:
        extras = list(zip(axes, image.shape[2:], _for_each_axis(output_padding, weight), strict=True))
        require(all(0 <= extra < max(axis.stride, axis.dilation) for axis, _, extra in extras))
        sizes = [axis.widened(size) + extra for axis, size, extra in extras]
        result = _widen(image, weight, sizes, axes, groups, bias)
    else:
        result = _narrow(image, weight, axes, groups, bias=bias)
    channels_last = {memory_format_of(image), memory_format_of(weight)} - {torch.contiguous_format}
    return result.contiguous(memory_format=channels_last.pop() if channels_last else torch.contiguous_format)


@implements(aten.convolution_backward.default)
def convolution_backward(
    gradient: Tensor, image: Tensor, weight: Tensor, bias_sizes: list[int] | None, stride: list[int],
    padding: list[int], dilation: list[int], transposed: bool, output_padding: list[int], groups: int,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:  # fmt: skip
    axes = _axes(weight, stride, padding, dilation)
    grad_image = grad_weight = grad_bias = None
    if wanted[0] and transposed:
        grad_image = _narrow(gradient, weight, axes, groups, image.shape[2:])
    elif wanted[0]:
        grad_image = _widen(gradient, weight, image.shape[2:], axes, groups)
    if wanted[1]:
        wide, narrow = (gradient, image) if transposed else (image, gradient)
        patches = _gather_patches(wide, narrow.shape[2:], axes, groups)
        grad_weight = torch.bmm(_by_channel(narrow, groups), patches.mT).view(weight.shape)
    if wanted[2]:
        grad_bias = gradient.sum([0, *range(2, gradient.dim())])
    return grad_image, grad_weight, grad_bias


def _for_each_axis(values: list[int], weight: Tensor) -> list[int]:
    require(len(values) in (1, weight.dim() - 2))
    return values * (weight.dim() - 2) if len(values) == 1 else values


def _axes(weight: Tensor, *settings: list[int]) -> list[_Axis]:
    axes = list(map(_Axis, weight.shape[2:], *(_for_each_axis(values, weight) for values in settings)))
    require(all(axis.stride > 0 and axis.dilation > 0 and axis.padding >= 0 for axis in axes))
    return axes


def _narrow(
    wide: Tensor, weight: Tensor, axes: list[_Axis], groups: int, sizes: Sequence[int] = (),
    bias: Tensor | None = None,
) -> Tensor:  # fmt: skip
    sizes = sizes or [axis.narrowed(size) for axis, size in zip(axes, wide.shape[2:], strict=True)]
    require(all(size > 0 for size in sizes))
    factors = _as_matrices(weight, groups), _gather_patches(wide, sizes, axes, groups)
    product = torch.bmm(*factors) if bias is None else bias.reshape(groups, -1, 1).baddbmm(*factors)
    return product.view(weight.shape[0], wide.shape[0], *sizes).transpose(0, 1)


def _widen(
    narrow: Tensor, weight: Tensor, sizes: Sequence[int], axes: list[_Axis], groups: int,
    bias: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The adjoint of `_narrow`: each tap of the kernel adds its share to the places that it would read."""
    require(all(size > 0 for size in sizes))
    channels, wide_type = weight.shape[1] * groups, torch.promote_types(narrow.dtype, torch.float32)
    padded = narrow.new_zeros(narrow.shape[0], channels, *_padded_sizes(sizes, axes), dtype=wide_type)
    if bias is not None:
        padded.copy_(bias.view(-1, *[1] * len(axes)))
    places = _patches_view(padded, narrow.shape[2:], axes)
    factors = _as_matrices(weight, groups).mT, _by_channel(narrow, groups)
    shares = torch.bmm(*factors, out_dtype=wide_type).view(places.shape)
    for tap in itertools.product(*(range(axis.kernel) for axis in axes)):
        every_channel: tuple[slice | int, ...] = (slice(None), *tap)
        places[every_channel].add_(shares[every_channel])
    return _interior(padded, axes).to(narrow.dtype)


def _gather_patches(wide: Tensor, sizes: Sequence[int], axes: list[_Axis], groups: int) -> Tensor:
    """For each group, a matrix with one column for each place of the narrow side."""
    if any(axis.padding for axis in axes):
        padded = wide.new_zeros(*wide.shape[:2], *_padded_sizes(wide.shape[2:], axes))
        _interior(padded, axes).copy_(wide)
        wide = padded
    taps = wide.shape[1] // groups * math.prod(axis.kernel for axis in axes)
    return _patches_view(wide, sizes, axes).reshape(groups, taps, wide.shape[0] * math.prod(sizes))


def _patches_view(padded: Tensor, sizes: Sequence[int], axes: list[_Axis]) -> Tensor:
    """Indexed by channel, tap, image and place."""
    images, channels = padded.shape[:2]
    image_stride, channel_stride, *strides = padded.stride()
    tap_strides = [stride * axis.dilation for stride, axis in zip(strides, axes, strict=True)]
    place_strides = [stride * axis.stride for stride, axis in zip(strides, axes, strict=True)]
    return padded.as_strided(
        (channels, *(axis.kernel for axis in axes), images, *sizes),
        (channel_stride, *tap_strides, image_stride, *place_strides),
    )


def _padded_sizes(sizes: Sequence[int], axes: list[_Axis]) -> list[int]:
    return [size + 2 * axis.padding for size, axis in zip(sizes, axes, strict=True)]


def _interior(padded: Tensor, axes: list[_Axis]) -> Tensor:
    return padded[(..., *(slice(axis.padding, -axis.padding or None) for axis in axes))]


def _as_matrices(weight: Tensor, groups: int) -> Tensor:
    return torch.unflatten(weight.flatten(1), 0, (groups, -1))


def _by_channel(narrow: Tensor, groups: int) -> Tensor:
    return _as_matrices(narrow.transpose(0, 1), groups)
