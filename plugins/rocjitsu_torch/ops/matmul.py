"""Matrix products: through rocBLAS where it has the target, and otherwise through Triton."""

import torch
from torch import Tensor

from rocjitsu_torch.errors import raise_unless, require
from rocjitsu_torch.handwritten import launch, offset_type, pointer, scalar
from rocjitsu_torch.launching import blocks_covering
from rocjitsu_torch.ops import rocblas
from rocjitsu_torch.ops.precision import REDUCED_FLOATS
from rocjitsu_torch.ops.registry import aten, implements

_ON_MATRIX_CORES = (torch.float16, torch.bfloat16, torch.float32, torch.int8)
_ACCUMULATORS = {torch.float64: "fp64", torch.int32: "int32"}  # for the results that are not summed in fp32
_LARGE = 1 << 16


@implements(aten.baddbmm.default, aten.baddbmm.dtype)
def baddbmm(
    addend: Tensor | None, a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None, *, beta: float = 1,
    alpha: float = 1,
) -> Tensor:  # fmt: skip
    raise_unless(
        out_dtype in (None, a.dtype) or (out_dtype == torch.float32 and a.dtype in REDUCED_FLOATS),
        "out_dtype must be the same as input dtype or fp32 for fp16/bf16 inputs",
    )
    require(a.dim() == b.dim() == 3 and (a.shape[0], a.shape[2]) == b.shape[:2] and a.dtype == b.dtype)
    if not a.is_floating_point() or a.itemsize == 1:
        raise NotImplementedError(f"matrix products on a GPU are not implemented for {a.dtype}")
    require(not isinstance(alpha * beta, complex))
    a, b = a.resolve_neg(), b.resolve_neg()
    out = a.new_empty(a.shape[0], a.shape[1], b.shape[2], dtype=out_dtype)
    if addend is not None:
        require(addend.dtype in (a.dtype, out.dtype))
        addend = addend.expand(out.shape)
    if addend is None or beta == 0:
        beta = 0
    else:
        out.copy_(addend)
    if a.numel() == 0 or b.numel() == 0:
        return out.mul_(beta) if beta else out.zero_()
    multiply = rocblas.multiply if out.dtype == a.dtype and rocblas.takes(a, b) else multiply_with_triton
    multiply(out, a, b, alpha, beta)
    return out


@implements(aten.bmm.default, aten.bmm.dtype)
def bmm(a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    return baddbmm(None, a, b, out_dtype)


@implements(aten.addmm.default, aten.addmm.dtype)
def addmm(
    addend: Tensor | None, a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None, **scales: float
) -> Tensor:
    require(addend is None or addend.dim() <= 2)
    return baddbmm(addend, a[None], b[None], out_dtype, **scales)[0]


@implements(aten.mm.default, aten.mm.dtype)
def mm(a: Tensor, b: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    return addmm(None, a, b, out_dtype)


@implements(aten.addbmm.default)
def addbmm(addend: Tensor, a: Tensor, b: Tensor, **scales: float) -> Tensor:
    require(a.dim() == b.dim() == 3 and a.shape[0] == b.shape[0])
    return addmm(addend, a.transpose(0, 1).flatten(1), b.flatten(0, 1), None, **scales)


@implements(aten.addmv.default)
def addmv(addend: Tensor | None, matrix: Tensor, vector: Tensor, **scales: float) -> Tensor:
    require(matrix.dim() == 2 and (addend is None or addend.dim() <= 1))
    return addmm(addend, vector[None], matrix.mT, None, **scales)[0]


@implements(aten.dot.default, aten.vdot.default)
def dot(one: Tensor, other: Tensor) -> Tensor:
    return addmv(None, other[None], one)[0]


def multiply_with_triton(out: Tensor, a: Tensor, b: Tensor, alpha: float, beta: float) -> None:
    """Makes the contiguous batch `out` alpha * a @ b + beta * out."""
    batches, rows, columns = out.shape
    depth = a.shape[2]
    a_strides, b_strides = (
        _strides(a, "a_batch", "a_row", "a_depth"),
        _strides(b, "b_batch", "b_depth", "b_column"),
    )
    strides = a_strides | b_strides
    if rows > 1 and a.dtype in _ON_MATRIX_CORES:
        name, tile = "matrix_product", {"ROWS": 16 if rows <= 16 else 64, "COLUMNS": 64, "DEPTH": 64}
    elif strides["b_depth_stride"] == 1:
        name, tile = "vector_product", {"COLUMNS": 32, "DEPTH": 64}
    else:
        name, tile = "vector_product", {"COLUMNS": 64, "DEPTH": 32}
    tiles = blocks_covering(rows, tile.get("ROWS", 1)) * blocks_covering(columns, tile["COLUMNS"])

    # Knowing which way each matrix is contiguous lets Triton lay the lanes along it.
    unit_strides = {name: 1 for name, stride in strides.items() if stride == 1}
    # Wide loads need a variant for each alignment. A large b is a weight, whose sizes do not change.
    wide = batches == 1 and b.numel() >= _LARGE
    integer, accumulator = offset_type(out, a, b), _ACCUMULATORS.get(out.dtype, "fp32")
    scale = "fp64" if out.dtype == torch.float64 else "fp32"
    integers = [columns, depth, *(stride for stride in strides.values() if stride != 1)]
    launch(
        name, batches * tiles, *(pointer(each, for_vectors=wide) for each in (out, a, b)),
        scalar(alpha, scale), scalar(beta, scale), scalar(rows, integer),
        *(scalar(value, integer, for_vectors=wide) for value in integers),
        ACCUMULATOR=accumulator, **tile, **unit_strides,
    )  # fmt: skip


def _strides(batch: Tensor, *names: str) -> dict[str, int]:
    dims = zip(names, batch.shape, batch.stride(), strict=True)
    return {f"{name}_stride": stride if size > 1 else 0 for name, size, stride in dims}
