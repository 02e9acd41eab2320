"""Layers that Inductor cannot lower, or whose decompositions leave out a check or round too often."""

from typing import Any

import torch
from torch import Generator, Tensor

from rocjitsu_torch import calls, programs
from rocjitsu_torch.errors import raise_unless
from rocjitsu_torch.ops.assertions import assert_within
from rocjitsu_torch.ops.precision import in_float64
from rocjitsu_torch.ops.registry import aten, implements


@implements(aten.binary_cross_entropy.default, validate=True)
def binary_cross_entropy(probabilities: Tensor, targets: Tensor, *options: Any) -> Any:
    assert_within(probabilities, 0, 1, "all elements of input should be between 0 and 1")
    assert_within(targets, 0, 1, "all elements of target should be between 0 and 1")
    return programs.run(aten.binary_cross_entropy.default, probabilities, targets, *options)


def _check_affine(x: Tensor, *parameters: Tensor | None) -> None:
    """The CPU takes float32 parameters with a 16-bit input, and a card does not."""
    for each in calls.tensors_in(*parameters):
        raise_unless(each.dtype == x.dtype, f"expected scalar type {x.dtype} but found {each.dtype}")


@implements(aten.native_layer_norm.default, validate=True)
def layer_norm(x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float) -> Any:
    _check_affine(x, weight, bias)
    return programs.run(aten.native_layer_norm.default, x, shape, weight, bias, eps)


@implements(aten.native_group_norm.default, validate=True)
def group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, *options: Any) -> Any:
    _check_affine(x, weight, bias)
    return programs.run(aten.native_group_norm.default, x, weight, bias, *options)


@implements(aten.native_batch_norm_backward.default)
@in_float64
def batch_norm_backward(*arguments: Any) -> Any:
    """Its terms cancel, and the CPU sums them in float64 too."""
    return programs.run(aten.native_batch_norm_backward.default, *arguments)


@implements(aten.batch_norm_backward.default)
def batch_norm_backward_with_reserve(*arguments: Any) -> Any:
    """The last argument is a library's workspace."""
    return batch_norm_backward(*arguments[:-1])


@implements(aten.upsample_bicubic2d.default, validate=True)
@in_float64
def upsample_bicubic(*arguments: Any) -> Any:
    return programs.run(aten.upsample_bicubic2d.default, *arguments)


@implements(aten.rrelu_with_noise.default, validate=True)
def randomized_relu(
    x: Tensor, slopes: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False,
    generator: Generator | None = None,
) -> Any:  # fmt: skip
    if not training:
        return aten.leaky_relu(x, (lower + upper) / 2)
    return x * slopes.uniform_(lower, upper, generator=generator).masked_fill_(x > 0, 1)


@implements(aten.adaptive_max_pool3d.default, validate=True)
def adaptive_max_pool3d(image: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
    """One dimension at a time from the last, so that the first of equal maxima wins."""
    origins = torch.arange(image.shape[-3:].numel(), device=image.device)
    origins = origins.view(image.shape[-3:]).expand(image.shape)
    for count in reversed(sizes):
        size, window = image.shape[-1], torch.arange(count, device=image.device)[:, None]
        starts, lasts = window * size // count, ((window + 1) * size - 1) // count
        places = torch.minimum(starts + torch.arange(size // max(count, 1) + 2, device=image.device), lasts)
        image, winners = image[..., places].max(-1)
        origins = origins[..., places].gather(-1, winners[..., None])[..., 0]
        image, origins = image.movedim(-1, -3), origins.movedim(-1, -3)
    return image.contiguous(), origins.contiguous()


@implements(aten.unfold_backward.default)
def unfold_backward(gradient: Tensor, shape: list[int], dim: int, size: int, step: int) -> Tensor:
    """PyTorch's decomposition has a step for each place of the window, and takes minutes for a long one."""
    if not shape:
        return gradient.sum()
    dim %= len(shape)
    starts = torch.arange(gradient.shape[dim], device=gradient.device) * step
    places = starts[:, None] + torch.arange(size, device=gradient.device)
    result = gradient.new_zeros(shape)
    result.movedim(dim, 0).index_put_([places], gradient.movedim((dim, -1), (0, 1)), accumulate=True)
    return result
