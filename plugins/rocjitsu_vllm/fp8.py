"""PyTorch forms of vLLM's C++ kernels that quantize to 8-bit floats.

Each takes the arguments of the operator that it stands for, under the same names, and writes its results into
some of them. A quantized number times its scale is the original number.
"""

import torch
from torch import Tensor
from torch.nn import functional

_LARGEST_FNUZ = 224.0  # vLLM leaves 240, the largest e4m3fnuz, unused
_WHOLE_AXIS = -1


def static_scaled_fp8_quant(
    result: Tensor, input: Tensor, scale: Tensor, group_shape: list[int] | None = None
) -> None:
    """Each scale serves a block of the input, which may be a row, a column or all of it."""
    rows = _as_rows(input)
    grid = _as_grid(scale, rows, group_shape)
    blocks = rows.reshape(len(grid), len(rows) // len(grid), grid.shape[1], rows.shape[1] // grid.shape[1])
    _store(result, (blocks * grid.reciprocal()[:, None, :, None]).reshape(rows.shape))


def dynamic_scaled_fp8_quant(result: Tensor, input: Tensor, scale: Tensor) -> None:
    rows = _as_rows(input)
    largest = rows.abs().amax() if rows.numel() else rows.new_zeros(())
    scale.copy_(largest / _limit(result))
    _store(result, rows * scale.reciprocal())


def dynamic_per_token_scaled_fp8_quant(
    result: Tensor, input: Tensor, scale: Tensor, scale_ub: Tensor | None
) -> None:
    rows = _as_rows(input)
    largest = rows.abs().amax(1, keepdim=True)
    if scale_ub is not None:
        largest = torch.minimum(largest, scale_ub)
    scales = (largest / _limit(result)).clamp(min=_smallest_scale(result))
    scale.view(-1, 1)[: len(rows)].copy_(scales)
    _store(result, rows / scales)


def per_token_group_fp8_quant(
    input: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    group_size: int,
    eps: float,
    fp8_min: float,
    fp8_max: float,
    scale_ue8m0: bool,
    dummy_is_scale_transposed: bool,
    dummy_is_tma_aligned: bool,
) -> None:
    """With `scale_ue8m0`, each scale is rounded up to a power of two."""
    groups = input.float().unflatten(-1, (-1, group_size))
    scales = groups.abs().amax(-1).clamp(min=eps) / fp8_max
    if scale_ue8m0:
        scales = scales.clamp(min=1e-10).log2().ceil().exp2()
    output_s.copy_(scales)
    output_q.copy_(_saturate(groups / scales[..., None], fp8_min, fp8_max).flatten(-2))


def silu_and_mul_quant(result: Tensor, input: Tensor, scale: Tensor) -> None:
    gate, value = input.chunk(2, dim=-1)
    static_scaled_fp8_quant(result, functional.silu(gate) * value, scale)


def silu_and_mul_per_block_quant(
    out: Tensor,
    input: Tensor,
    scales: Tensor,
    group_size: int,
    scale_ub: Tensor | None = None,
    is_scale_transposed: bool = False,
) -> None:
    """The strides of `scales` already say whether it is transposed."""
    if not out.is_floating_point():
        raise NotImplementedError(f"rocjitsu does not supply silu_and_mul_per_block_quant for {out.dtype}")
    gate, value = input.float().chunk(2, dim=-1)
    groups = (functional.silu(gate) * value).unflatten(-1, (-1, group_size))
    wanted = groups.abs().amax(-1) / _limit(out)
    if scale_ub is not None:
        wanted = torch.minimum(wanted, scale_ub)
    scales.copy_(wanted.clamp(min=_smallest_scale(out)))
    _store(out, (groups / scales[..., None]).flatten(-2))


def _as_rows(input: Tensor) -> Tensor:
    return input.float().flatten(end_dim=-2) if input.dim() > 1 else input.float()[None]


def _as_grid(scale: Tensor, rows: Tensor, group_shape: list[int] | None) -> Tensor:
    """The scales as a matrix, with an element for each block of `rows`."""
    if scale.numel() == 1:
        return scale.reshape(1, 1)
    if group_shape is None:
        if scale.dim() != 2:
            raise RuntimeError("1D scale requires explicit group_shape")
        return scale
    pairs = zip(rows.shape, group_shape, strict=True)
    shape = tuple(1 if group == _WHOLE_AXIS else size // group for size, group in pairs)
    if scale.shape != shape and (scale.dim() != 1 or 1 not in shape or len(scale) != max(shape)):
        raise RuntimeError(f"scales of shape {tuple(scale.shape)} do not match group_shape {group_shape}")
    return scale.reshape(shape)


def _limit(result: Tensor) -> float:
    return _LARGEST_FNUZ if result.dtype == torch.float8_e4m3fnuz else torch.finfo(result.dtype).max


def _smallest_scale(result: Tensor) -> float:
    return 1 / (_limit(result) * 512)


def _store(result: Tensor, rows: Tensor) -> None:
    """vLLM may pad `result` with rows, which stay unwritten."""
    saturated = _saturate(rows, -_limit(result), _limit(result))
    result.view(-1, rows.shape[1])[: len(rows)].copy_(saturated)


def _saturate(values: Tensor, lowest: float, highest: float) -> Tensor:
    """As with C's fmin, a NaN becomes a limit. So an input of zeros, whose scale is 0, stays finite."""
    return values.nan_to_num(nan=highest).clamp(lowest, highest)
