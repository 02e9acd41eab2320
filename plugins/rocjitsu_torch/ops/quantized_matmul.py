"""Products of 8-bit matrices, with the restrictions that PyTorch has for them on a card."""

import torch
from torch import Tensor

from rocjitsu_torch import settings
from rocjitsu_torch.errors import raise_unless, require
from rocjitsu_torch.launching import blocks_covering
from rocjitsu_torch.ops import float8, products
from rocjitsu_torch.ops.precision import REDUCED_FLOATS
from rocjitsu_torch.ops.registry import aten, implements

_FNUZ = {torch.float8_e4m3fnuz, torch.float8_e5m2fnuz}
_OCP = {torch.float8_e4m3fn, torch.float8_e5m2}
# hipBLASLt takes only the 8-bit formats of the target's matrix cores.
_FLOAT8_OF_TARGET = {"gfx942": _FNUZ, "gfx950": _OCP, "gfx1200": _OCP, "gfx1201": _OCP}
_SCALED_BLOCK = 128
_WHOLE_TENSOR, _EACH_ROW = 0, 1  # in `torch.nn.functional.ScalingType`


def _check_shapes(a: Tensor, b: Tensor, multiple: int) -> None:
    shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
    raise_unless(a.dim() == b.dim() == 2 and a.shape[1] == b.shape[0], f"{shapes} cannot be multiplied")
    raise_unless(
        all(size % multiple == 0 for size in b.shape),
        f"both sizes of mat2 must be divisible by {multiple}, but the matrices are {shapes}",
    )


@implements(aten._int_mm.default)
def integer_product(a: Tensor, b: Tensor) -> Tensor:
    _check_shapes(a, b, 8)
    raise_unless(len(a) > 16, f"self.size(0) needs to be greater than 16, but got {len(a)}")
    raise_unless(b.numel(), "the sizes of mat2 need to be greater than 0")
    raise_unless(a.dtype == b.dtype == torch.int8, f"expected int8, but got {a.dtype} and {b.dtype}")
    out = a.new_empty(len(a), b.shape[1], dtype=torch.int32)
    products.multiply(out[None], a[None], b[None], None, alpha=1, beta=0)
    return out


@implements(aten._scaled_mm.default)
def scaled_product(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, bias: Tensor | None = None,
    result_scale: Tensor | None = None, out_dtype: torch.dtype | None = None, fast: bool = False,
) -> Tensor:  # fmt: skip
    raise_unless(
        settings.ARCH in _FLOAT8_OF_TARGET,
        f"torch._scaled_mm is only supported on ROCm MI300+, and this is {settings.ARCH}",
    )
    out_dtype = out_dtype or a.dtype
    _check_shapes(a, b, 16)
    if _scales_blocks(a_scale, a) or _scales_blocks(b_scale.t(), b.T):
        raise NotImplementedError("rocjitsu does not support block scales in torch._scaled_mm")
    _check_scaled_operands(a, b, a_scale, b_scale)
    _check_formats(a.dtype, b.dtype, out_dtype)
    _check_result_type(out_dtype, b.dtype, by_rows=a_scale.numel() * b_scale.numel() != 1)
    if bias is not None:
        _check_bias(bias, b.shape[1], out_dtype)
    require(result_scale is None or out_dtype not in float8.TYPES, "it scales its 8-bit result")

    # Every 8-bit float is exactly a bfloat16.
    result = torch.mm(a.bfloat16(), b.bfloat16(), out_dtype=torch.float32)
    result = result * a_scale.reshape(-1, 1) * b_scale.reshape(1, -1)
    if bias is not None:
        result = result + bias.flatten()
    if out_dtype in float8.TYPES:  # unlike a cast, hipBLASLt saturates
        result = result.clamp(torch.finfo(out_dtype).min, torch.finfo(out_dtype).max)
    return result.to(out_dtype)


def _scales_blocks(scale: Tensor, matrix: Tensor) -> bool:
    """Whether it has 8-bit scales, or a float32 for each part of a row."""
    parts = blocks_covering(matrix.shape[1], _SCALED_BLOCK)
    return scale.dtype in float8.TYPES or (parts > 1 and scale.dim() == 2 and scale.shape[1] == parts)


def _check_formats(*dtypes: torch.dtype) -> None:
    native = _FLOAT8_OF_TARGET[settings.ARCH]
    for dtype in float8.TYPES.intersection(dtypes):
        raise_unless(
            dtype in native,
            f"HIPBLAS_STATUS_NOT_SUPPORTED: {settings.ARCH} has no matrix product for {dtype}."
            f" Its 8-bit formats are {' and '.join(sorted(map(str, native)))}",
        )


def _check_result_type(out_dtype: torch.dtype, b_dtype: torch.dtype, *, by_rows: bool) -> None:
    raise_unless(
        out_dtype in {torch.float32, *REDUCED_FLOATS, *float8.TYPES},
        f"HIPBLAS_STATUS_NOT_SUPPORTED: a product of 8-bit floats cannot be {out_dtype}",
    )
    if by_rows and b_dtype not in (torch.float8_e4m3fn, torch.float8_e4m3fnuz):
        raise ValueError(f"rowwise _scaled_mm needs mat2 in an e4m3 format, but got {b_dtype}")
    if by_rows and out_dtype != torch.bfloat16:
        raise ValueError(f"hipblaslt rowwise _scaled_mm only supports BFloat16 output but got {out_dtype}")


def _check_bias(bias: Tensor, columns: int, out_dtype: torch.dtype) -> None:
    raise_unless(out_dtype != torch.float32, "Bias is not supported when out_dtype is set to Float32")
    raise_unless(bias.dtype in REDUCED_FLOATS, f"Bias must be BFloat16 or Half, but got {bias.dtype}")
    raise_unless(
        out_dtype not in REDUCED_FLOATS or bias.dtype == out_dtype,
        f"Bias must be {out_dtype} to compute {out_dtype} output, but got {bias.dtype}",
    )
    raise_unless(bias.numel() == columns, f"Bias must be size {columns} but got {bias.numel()}")


def _check_scaled_operands(a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor) -> None:
    raise_unless(
        {a.dtype, b.dtype} <= _FNUZ | _OCP, f"expected Float8 matrices, but got {a.dtype} and {b.dtype}"
    )
    raise_unless(
        a.stride(1) == b.stride(0) == 1 or not (a.numel() and b.numel()),
        "Only multiplication of row-major and column-major matrices is supported",
    )
    for_each_tensor = a_scale.numel() == b_scale.numel() == 1
    for_each_row = (a_scale.shape, b_scale.shape) == ((len(a), 1), (1, b.shape[1]))
    raise_unless(
        (for_each_tensor or for_each_row) and a_scale.dtype == b_scale.dtype == torch.float32,
        f"Invalid scaling configuration: the scales must be float32, and single or ({len(a)}, 1) and"
        f" (1, {b.shape[1]}), but are {tuple(a_scale.shape)} and {tuple(b_scale.shape)}",
    )


@implements(aten._scaled_mm_v2.default)
def scaled_product_by_recipe(
    a: Tensor, b: Tensor, a_scales: list[Tensor], a_recipes: list[int], a_swizzles: list[int],
    b_scales: list[Tensor], b_recipes: list[int], b_swizzles: list[int], bias: Tensor | None,
    out_dtype: torch.dtype | None, contracted: list[int] | None = None, fast: bool = False,
) -> Tensor:  # fmt: skip
    if a_recipes != b_recipes or a_recipes not in ([_WHOLE_TENSOR], [_EACH_ROW]):
        raise NotImplementedError("rocjitsu does not support block scales in scaled_mm")
    require(not contracted or [dim % 2 for dim in contracted] == [1, 0], "it contracts other dimensions")
    return scaled_product(a, b, a_scales[0], b_scales[0], bias, None, out_dtype)
