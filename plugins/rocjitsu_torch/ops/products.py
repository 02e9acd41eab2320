"""Matrix products through the plugin's own kernels: chooses one, and its tile."""

from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch import settings, tuning
from rocjitsu_torch.compiler.structures import Matrices, Product
from rocjitsu_torch.handwritten import launch, scalar
from rocjitsu_torch.launching import blocks_covering

_ACCUMULATORS = {torch.float64: "fp64", torch.int32: "int32"}  # for the results that are not summed in fp32
_TILES = ((16, 16), (16, 64), (64 if settings.ARCH.startswith("gfx9") else 32, 64))  # up to 64 sums a lane
_COST_OF_LOADING = 12  # an element of a factor, in multiplications
_PRODUCTS_PER_WAVE = 1 << 15  # of `vector_product`: enough to outweigh its start
_COLUMNS_ALONG_DEPTH, _COLUMNS_ALONG_ROWS = 8, 256  # that it takes at once


def refuse_unless_float(factor: Tensor, operations: str) -> None:
    if not factor.is_floating_point() or factor.itemsize == 1:
        raise NotImplementedError(f"{operations} on a GPU are not implemented for {factor.dtype}")


def is_vector_by_large_matrix(a: Tensor, b: Tensor) -> bool:
    """In such a product, the tiles of rocBLAS would be nearly empty."""
    short, long = sorted((a.shape[1], b.shape[2]))
    return short == 1 and tuning.is_large(len(a) * long, a.shape[2])


def multiply(out: Tensor, a: Tensor, b: Tensor, addend: Tensor | None, alpha: float, beta: float) -> None:
    """Makes the batch `out` alpha * a @ b + beta * addend."""
    rows, columns = out.shape[1:]
    if _cost(columns, rows) < _cost(rows, columns):
        out, a, b, addend = out.mT, b.mT, a.mT, None if addend is None else addend.mT
    along_depth = has_wide_rows(b.mT)
    _launch(out, a, b, addend, alpha, beta, out.shape[2], along_depth, (None, None))


def multiply_by_tables(
    out: Tensor,
    a: Tensor,
    b: Tensor,
    addend: Tensor | None,
    b_row_offsets: Tensor,
    out_column_offsets: Tensor,
) -> None:
    """Makes `out` a @ b + addend, where tables stand for two of the strides. See `Product`."""
    tables = b_row_offsets, out_column_offsets
    _launch(out, a, b, addend, 1, addend is not None, len(out_column_offsets), False, tables)


def _launch(
    out: Tensor, a: Tensor, b: Tensor, addend: Tensor | None, alpha: float, beta: float, columns: int,
    b_along_depth: bool, tables: tuple[Tensor | None, Tensor | None],
) -> None:  # fmt: skip
    batches, rows, depth = a.shape
    scale = "fp64" if out.dtype == torch.float64 else "fp32"
    operands = (out, a, b, a if addend is None else addend)
    product = Product._make(
        [*(Matrices(each, *_strides(each)) for each in operands), scalar(alpha, scale), scalar(beta, scale),
         rows, columns, depth, *tables]
    )  # fmt: skip
    constants: dict[str, Any] = {"ARCH": settings.ARCH, "ACCUMULATOR": _ACCUMULATORS.get(out.dtype, "fp32")}
    if rows == 1:
        along_depth = b_along_depth and has_wide_rows(a)
        width = _COLUMNS_ALONG_DEPTH if along_depth else _COLUMNS_ALONG_ROWS
        part = width * blocks_covering(_PRODUCTS_PER_WAVE, width * depth)
        workgroups = batches * blocks_covering(columns, part)
        launch(
            "vector_product", workgroups, product, part, COLUMNS=width, ALONG_DEPTH=along_depth, **constants
        )
        return
    height, width = min(_TILES, key=lambda tile: _cost_in_tiles(rows, columns, *tile))
    launch(
        "matrix_product", batches * blocks_covering(rows, height) * blocks_covering(columns, width), product,
        ROWS=height, COLUMNS=width, A_ALONG_DEPTH=has_wide_rows(a), B_ALONG_DEPTH=b_along_depth, **constants,
    )  # fmt: skip


def _cost(rows: int, columns: int) -> int:
    return 0 if rows == 1 else min(_cost_in_tiles(rows, columns, *tile) for tile in _TILES)


def _cost_in_tiles(rows: int, columns: int, height: int, width: int) -> int:
    tiles = blocks_covering(rows, height) * blocks_covering(columns, width)
    return tiles * (height * width + _COST_OF_LOADING * (height + width))


def has_wide_rows(matrices: Tensor) -> bool:
    """Whether wide loads can read its rows: they are contiguous, and each starts at a whole dword."""
    starts = (matrices.data_ptr(), *(stride * matrices.itemsize for stride in _strides(matrices)[:-1]))
    return matrices.stride(-1) == 1 and all(start % 4 == 0 for start in starts)


def _strides(matrices: Tensor) -> list[int]:
    return [stride if size > 1 else 0 for size, stride in zip(matrices.shape, matrices.stride(), strict=True)]
