"""Convolutions of any number of dimensions, as matrix products."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rocjitsu_torch import calls
from rocjitsu_torch.errors import require
from rocjitsu_torch.ops import planes, products, rocblas
from rocjitsu_torch.ops.copying import memory_format_of
from rocjitsu_torch.ops.planes import Axis
from rocjitsu_torch.ops.registry import aten, implements

_FEWEST_PLACES = 128  # with which an image fills the tiles of a product of its own


@implements(aten.convolution.default)
def convolution(
    image: Tensor, weight: Tensor, bias: Tensor | None, stride: list[int], padding: list[int],
    dilation: list[int], transposed: bool, output_padding: list[int], groups: int,
) -> Tensor:  # fmt: skip
    require(image.dim() == weight.dim() >= 3 and image.dtype == weight.dtype)
    products.refuse_unless_float(image, "convolutions")
    image, weight, bias = calls.map_tensors(Tensor.resolve_neg, (image, weight, bias))
    require(groups > 0 and weight.shape[0] % groups == 0 and weight.numel() and all(image.shape[1:]))
    require(image.shape[1] == (weight.shape[0] if transposed else weight.shape[1] * groups))
    axes = _axes(weight, stride, padding, dilation)
    channels = weight.shape[1] * groups if transposed else weight.shape[0]
    require(bias is None or (bias.shape, bias.dtype) == ((channels,), image.dtype))
    if transposed:
        extras = list(zip(axes, image.shape[2:], _for_each_axis(output_padding, weight), strict=True))
        require(all(0 <= extra < max(axis.stride, axis.dilation) for axis, _, extra in extras))
        sizes = [axis.widened(size) + extra for axis, size, extra in extras]
        return _widen(image, weight, sizes, axes, groups, bias)
    sizes = [axis.narrowed(size) for axis, size in zip(axes, image.shape[2:], strict=True)]
    return _narrow(image, weight, sizes, axes, groups, bias)


@implements(aten.convolution_backward.default)
def convolution_backward(
    gradient: Tensor, image: Tensor, weight: Tensor, bias_sizes: list[int] | None, stride: list[int],
    padding: list[int], dilation: list[int], transposed: bool, output_padding: list[int], groups: int,
    wanted: list[bool],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:  # fmt: skip
    gradient, image, weight = (each.resolve_neg() for each in (gradient, image, weight))
    axes = _axes(weight, stride, padding, dilation)
    grad_image = grad_weight = grad_bias = None
    if wanted[0] and transposed:
        grad_image = _narrow(gradient, weight, image.shape[2:], axes, groups)
    elif wanted[0]:
        grad_image = _widen(gradient, weight, image.shape[2:], axes, groups)
    if wanted[1]:
        wide, narrow = (gradient, image) if transposed else (image, gradient)
        patches = _patches(wide, narrow.shape[2:], axes, groups)
        grad_weight = torch.bmm(_by_channel(narrow, groups), patches.mT).view(weight.shape)
    if wanted[2]:
        grad_bias = gradient.sum([0, *range(2, gradient.dim())])
    return grad_image, grad_weight, grad_bias


def _for_each_axis(values: list[int], weight: Tensor) -> list[int]:
    require(len(values) in (1, weight.dim() - 2))
    return values * (weight.dim() - 2) if len(values) == 1 else values


def _axes(weight: Tensor, *settings: list[int]) -> list[Axis]:
    axes = list(map(Axis, weight.shape[2:], *(_for_each_axis(values, weight) for values in settings)))
    require(all(axis.stride > 0 and axis.dilation > 0 and axis.padding >= 0 for axis in axes))
    return axes


def _narrow(
    wide: Tensor, weight: Tensor, sizes: Sequence[int], axes: list[Axis], groups: int,
    bias: Tensor | None = None,
) -> Tensor:  # fmt: skip
    out = _new_result(wide, weight, weight.shape[0], sizes)
    if not out.numel():
        return out
    filters = _as_matrices(weight, groups)
    addend = None if bias is None else bias.reshape(groups, -1, 1)
    if _is_pointwise(wide, out, axes, groups):
        return _multiply_each_image(filters, wide, addend).view(out.shape)
    if _suits_rocblas(filters):
        factors = filters, _patches(wide, sizes, axes, groups)
        product = torch.bmm(*factors) if addend is None else addend.baddbmm(*factors)
        return out.copy_(product.view(len(weight), len(wide), *sizes).transpose(0, 1))
    return _slide(out, wide, filters, addend, axes)


def _widen(
    narrow: Tensor, weight: Tensor, sizes: Sequence[int], axes: list[Axis], groups: int,
    bias: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The adjoint of `_narrow`: each tap of the kernel adds its share to the places that it would read."""
    out = _new_result(narrow, weight, weight.shape[1] * groups, sizes)
    if not out.numel():
        return out
    filters = _as_matrices(weight, groups).mT
    addend = None if bias is None else bias.reshape(groups, -1, 1)
    if _is_pointwise(out, narrow, axes, groups):
        return _multiply_each_image(filters, narrow, addend).view(out.shape)
    if all(axis.stride == 1 for axis in axes):  # then it is a convolution too, with the kernel mirrored
        adjoint = weight.flatten(2).unflatten(0, (groups, -1)).transpose(1, 2)
        if not _suits_rocblas(adjoint):
            margins = [axis._replace(padding=axis.reach - 1 - axis.padding) for axis in axes]
            return _slide(out, narrow, adjoint.flatten(2), addend, margins, mirrored=True)
    wide_type = torch.promote_types(narrow.dtype, torch.float32)
    shares = torch.bmm(filters, _by_channel(narrow, groups), out_dtype=wide_type)
    planes.add_shares(out, shares, bias, narrow.shape[2:], axes)
    return out


def _slide(
    out: Tensor,
    image: Tensor,
    filters: Tensor,
    addend: Tensor | None,
    axes: list[Axis],
    mirrored: bool = False,
) -> Tensor:
    """Convolves without a matrix of patches. Tables take the product to where each tap reads the planes."""
    groups, rows, _ = filters.shape
    split = planes.cheapest_split(image, out.shape[2:], axes, rows)
    source = planes.fill(image, split)
    tables = planes.offsets(source, out, split, image.shape[1] // groups, mirrored)
    results = _as_matrices(out.as_strided(*_span_of_channels(out)), groups)
    products.multiply_by_tables(results, filters, source.view(groups, 1, -1), addend, *tables)
    return out


def _suits_rocblas(filters: Tensor) -> bool:
    """With one filter in each group, as in a depthwise convolution, its tiles would be nearly empty."""
    return filters.shape[1] > 1 and rocblas.takes(filters, filters)


def _new_result(image: Tensor, weight: Tensor, channels: int, sizes: Sequence[int]) -> Tensor:
    require(all(size > 0 for size in sizes))
    channels_last = {memory_format_of(image), memory_format_of(weight)} - {torch.contiguous_format}
    order = channels_last.pop() if channels_last else torch.contiguous_format
    return torch.empty(
        len(image), channels, *sizes, dtype=image.dtype, device=image.device, memory_format=order
    )


def _span_of_channels(out: Tensor) -> tuple[list[int], list[int]]:
    """The sizes and strides of a matrix with a row for each channel, from its first element to its last."""
    channels, stride = out.shape[1], out.stride(1)
    return [channels, out.numel() - (channels - 1) * stride], [stride, 1]


def _is_pointwise(wide: Tensor, narrow: Tensor, axes: list[Axis], groups: int) -> bool:
    """Whether each image is a matrix as it lies, and is large enough to be multiplied by itself."""
    plain = groups == 1 and all((axis.kernel, axis.stride, axis.padding) == (1, 1, 0) for axis in axes)
    same_places = wide.shape[2:] == narrow.shape[2:] and math.prod(wide.shape[2:]) >= _FEWEST_PLACES
    return plain and same_places and wide.is_contiguous() and narrow.is_contiguous()


def _multiply_each_image(filters: Tensor, images: Tensor, addend: Tensor | None) -> Tensor:
    factors = filters.expand(len(images), -1, -1), images.flatten(2)
    return torch.bmm(*factors) if addend is None else addend.baddbmm(*factors)


def _patches(wide: Tensor, sizes: Sequence[int], axes: list[Axis], groups: int) -> Tensor:
    """For each group, a matrix with one column for each place of the narrow side."""
    taps = wide.shape[1] // groups * math.prod(axis.kernel for axis in axes)
    patches = planes.fill(wide, planes.split_by_taps(wide, sizes, axes))
    return patches.view(groups, taps, len(wide) * math.prod(sizes))


def _as_matrices(weight: Tensor, groups: int) -> Tensor:
    return torch.unflatten(weight.flatten(1), 0, (groups, -1))


def _by_channel(narrow: Tensor, groups: int) -> Tensor:
    return _as_matrices(narrow.transpose(0, 1), groups)
