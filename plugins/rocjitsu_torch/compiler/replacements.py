"""What is traced in place of an operation that Inductor cannot lower, or lowers wrongly."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._meta_registrations import pooling_output_shape

from rocjitsu_torch.compiler import formulas, special

aten = torch.ops.aten

_Function = Callable[..., Any]

REPLACEMENTS: dict[Any, _Function] = {
    op: decomposition_table[op]
    for op in (
        aten._addmm_activation.default,
        aten.upsample_bicubic2d.default,
        aten.upsample_bilinear2d.default,
        aten.upsample_trilinear3d.default,
    )
}
REPLACEMENTS |= {aten.digamma.default: special.digamma, aten.polygamma.default: special.polygamma}


def _replaces(*ops: Any) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        REPLACEMENTS.update(dict.fromkeys(ops, function))
        return function

    return register


@_replaces(aten.var_mean.correction)
def _var_mean(tensor: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    """Inductor takes the mean of nothing for zero."""
    return aten.var.correction(tensor, dim, correction=correction, keepdim=keepdim), tensor.mean(dim, keepdim)


@_replaces(aten.std_mean.correction)
def _std_mean(*arguments: Any, **keywords: Any) -> tuple[Tensor, Tensor]:
    variance, mean = _var_mean(*arguments, **keywords)
    return variance.sqrt(), mean


@_replaces(aten._softmax.default)
def _softmax(scores: Tensor, dim: int, half_to_float: bool = False) -> Tensor:
    """Divides once for each row, as the CPU does, where PyTorch's decomposition divides each element."""
    scores = scores.contiguous().to(torch.promote_types(scores.dtype, torch.float32))
    if scores.numel() == 0:
        return scores
    powers = (scores - scores.amax(dim, keepdim=True)).exp()
    return powers * powers.sum(dim, keepdim=True).reciprocal()


@_replaces(aten._safe_softmax.default)
def _safe_softmax(scores: Tensor, dim: int, dtype: torch.dtype | None = None) -> Any:
    """A row that is all masked gives zeros."""
    scores = scores.to(dtype or scores.dtype).contiguous()
    if scores.numel() == 0:
        return scores
    return _softmax(scores, dim).masked_fill(scores.amax(dim, keepdim=True) == -math.inf, 0)


@_replaces(aten._cdist_forward.default)
def _distances(these: Tensor, those: Tensor, p: float, mode: int | None) -> Any:
    return torch.linalg.vector_norm(these[..., None, :] - those[..., None, :, :], p, dim=-1)


@_replaces(aten._pdist_forward.default)
def _distances_of_pairs(points: Tensor, p: float = 2) -> Any:
    first, second = torch.triu_indices(len(points), len(points), 1, device=points.device)
    return torch.linalg.vector_norm(points[first] - points[second], p, dim=-1)


@_replaces(aten.hardshrink_backward.default, aten.softshrink_backward.default)
def _shrink_backward(gradient: Tensor, tensor: Tensor, threshold: float) -> Tensor:
    return gradient.masked_fill(tensor.abs() <= threshold, 0)


@_replaces(aten.index_copy.default)
def _index_copy(target: Tensor, dim: int, index: Tensor, source: Tensor) -> Any:
    return aten.index_copy.default(target, dim, formulas.never_negative(index), source)


def _window_sums(tensor: Tensor, dim: int, starts: Tensor, ends: Tensor, longest: int) -> Tensor:
    places = starts[:, None] + torch.arange(longest, device=tensor.device)
    inside = (places >= 0) & (places < ends[:, None].clamp(max=tensor.shape[dim]))
    windows = tensor.transpose(dim, -1)[..., places.clamp(0, tensor.shape[dim] - 1)]
    return windows.masked_fill(~inside, 0).sum(-1).transpose(dim, -1)


def _along(dim: int, values: Tensor) -> Tensor:
    return values.view(-1, *[1] * (-dim - 1))


@_replaces(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def _adaptive_average(image: Tensor, sizes: Sequence[int]) -> Tensor:
    for dim, count in enumerate(sizes, -len(sizes)):
        size, window = image.shape[dim], torch.arange(count, device=image.device)
        starts, ends = window * size // count, ((window + 1) * size + count - 1) // count
        image = _window_sums(image, dim, starts, ends, size // count + 2) / _along(dim, ends - starts)
    return image


class _Window(NamedTuple):
    dim: int
    length: int
    stride: int
    padding: int


def _windows(kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int]) -> list[_Window]:
    rank = len(kernel)
    return list(map(_Window, range(-rank, 0), kernel, stride or kernel, padding or [0] * rank))


def _window_starts(window: _Window, pooled: Tensor) -> Tensor:
    return torch.arange(pooled.shape[window.dim], device=pooled.device) * window.stride - window.padding


def _window_volumes(windows: list[_Window], image: Tensor, pooled: Tensor, count_padding: bool) -> Any:
    """With `ceil_mode`, the last window may reach past the padding, and that part never counts."""
    lengths = []
    for window in windows:
        starts, margin = _window_starts(window, pooled), window.padding if count_padding else 0
        ends = (starts + window.length).clamp(max=image.shape[window.dim] + margin)
        lengths.append(_along(window.dim, ends - starts.clamp(min=-margin)))
    return functools.reduce(torch.mul, lengths)


@_replaces(aten.avg_pool2d.default, aten.avg_pool3d.default)
def _average(
    image: Tensor, kernel: list[int], stride: Sequence[int] = (), padding: Sequence[int] = (),
    ceil_mode: bool = False, count_padding: bool = True, divisor: int | None = None,
) -> Any:  # fmt: skip
    """Inductor's own lowering gives up on large windows."""
    windows, sums = _windows(kernel, stride, padding), image
    for dim, length, step, pad in windows:
        count = pooling_output_shape(image.shape[dim], length, pad, step, 1, ceil_mode)
        starts = torch.arange(count, device=image.device) * step - pad
        sums = _window_sums(sums, dim, starts, starts + length, length)
    return sums / (divisor or _window_volumes(windows, image, sums, count_padding))


@_replaces(aten.avg_pool2d_backward.default, aten.avg_pool3d_backward.default)
def _average_backward(
    gradient: Tensor, image: Tensor, kernel: list[int], stride: list[int], padding: list[int],
    ceil_mode: bool, count_padding: bool, divisor: int | None,
) -> Any:  # fmt: skip
    """Each element sums over the windows that hold it. Inductor's lowering is wrong with `ceil_mode`."""
    windows = _windows(kernel, stride, padding)
    sums = gradient / (divisor or _window_volumes(windows, image, gradient, count_padding))
    for dim, length, step, pad in windows:
        places = torch.arange(image.shape[dim], device=image.device) + pad
        sums = _window_sums(sums, dim, (places - length) // step + 1, places // step + 1, -(-length // step))
    return sums


def _dims_of(pooling: Any) -> int:
    return 3 if "3d" in pooling.__name__ else 2


def _max_pool_backward(forward: Any, gradient: Tensor, image: Tensor, *rest: Any) -> Tensor:
    dims = _dims_of(forward)
    places = rest[-1].flatten(-dims)
    gradient = gradient.flatten(-dims)
    planes = gradient.new_zeros(*image.shape[:-dims], math.prod(image.shape[-dims:]))
    return planes.scatter_add(-1, places, gradient).view(image.shape)


def _gradients(forward: Any, gradient: Tensor, inputs: list[Tensor], *settings: Any) -> tuple[Tensor, ...]:
    """Autograd's gradients of the decomposed `forward` operation."""
    function = REPLACEMENTS.get(forward.default) or decomposition_table[forward.default]
    with torch.enable_grad(), torch.autograd.set_multithreading_enabled(False):
        leaves = [each.detach().requires_grad_() for each in inputs]
        return torch.autograd.grad(function(*leaves, *settings), leaves, gradient, materialize_grads=True)


def _backward(forward: Any, gradient: Tensor, tensor: Tensor, *settings: Any) -> Tensor:
    return _gradients(forward, gradient, [tensor], *settings)[0]


def _upsample_backward(
    forward: Any, gradient: Tensor, sizes: list[int], shape: list[int], *settings: Any
) -> Tensor:
    return _backward(forward, gradient, gradient.new_zeros(shape), sizes, *settings)


def _adaptive_average_backward(forward: Any, gradient: Tensor, image: Tensor) -> Tensor:
    return _backward(forward, gradient, image, gradient.shape[-_dims_of(forward) :])


@_replaces(aten.grid_sampler_2d_backward.default)
def _grid_sampler_backward(
    gradient: Tensor, image: Tensor, grid: Tensor, *settings: Any
) -> tuple[Tensor, ...]:
    return _gradients(aten.grid_sampler_2d, gradient, [image, grid], *settings[:-1])


# The operations whose backward pass each function stands for.
_BACKWARD_PASSES: dict[_Function, tuple[Any, ...]] = {
    _adaptive_average_backward: (aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d),
    _backward: (
        aten.multi_margin_loss, aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d,
    ),
    _max_pool_backward: (
        aten.adaptive_max_pool2d, aten.adaptive_max_pool3d, aten.max_pool3d_with_indices,
        aten.fractional_max_pool2d, aten.fractional_max_pool3d,
    ),
    _upsample_backward: (
        aten.upsample_linear1d, aten.upsample_bilinear2d, aten.upsample_bicubic2d, aten.upsample_trilinear3d,
        aten.upsample_nearest1d, aten.upsample_nearest3d,
        aten.upsample_nearest2d,  # Inductor's backward pass ignores the scale factors
        aten._upsample_nearest_exact1d, aten._upsample_nearest_exact2d, aten._upsample_nearest_exact3d,
    ),
}  # fmt: skip
REPLACEMENTS |= {
    getattr(aten, f"{forward.__name__}_backward").default: functools.partial(function, forward)
    for function, forwards in _BACKWARD_PASSES.items()
    for forward in forwards
}
