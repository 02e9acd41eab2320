"""Matrix products."""

# mypy: allow-untyped-decorators

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language import constexpr, tensor

from rocjitsu_torch.compiler.kernels import tiles
from rocjitsu_torch.compiler.kernels.arithmetic import divide
from rocjitsu_torch.compiler.structures import Product


@gluon.jit
def matrix_product(
    p: Product, ARCH: constexpr, ROWS: constexpr, COLUMNS: constexpr, ACCUMULATOR: constexpr,
    A_ALONG_DEPTH: constexpr, B_ALONG_DEPTH: constexpr,
) -> None:  # fmt: skip
    """One tile of `out`. A factor that is contiguous along the depth is read with wide loads."""
    dtype: constexpr = p.a.start.dtype.element_ty
    SUMS: constexpr = tiles.sums_layout(ARCH, dtype, 2)
    A: constexpr = tiles.factor_layout(0, SUMS, tiles.widest_load(dtype))
    B: constexpr = tiles.factor_layout(1, SUMS, tiles.widest_load(dtype))

    # Neighbouring tiles share their part of the larger factor, so that it passes through the cache once.
    down, across = gl.cdiv(p.rows, ROWS), gl.cdiv(p.columns, COLUMNS)
    batch, tile = gl.program_id(0) // (down * across), gl.program_id(0) % (down * across)
    by_rows = p.rows >= p.columns
    inner = gl.where(by_rows, across, down)
    own_row = gl.where(by_rows, tile // inner, tile % inner) * ROWS
    own_column = gl.where(by_rows, tile % inner, tile // inner) * COLUMNS
    top, left = tiles.moved_inside(own_row, ROWS, p.rows), tiles.moved_inside(own_column, COLUMNS, p.columns)

    a, b = p.a.start + batch * p.a.batch_stride, p.b.start + batch * p.b.batch_stride
    a_rows = gl.minimum(top + tiles.down(ROWS, A), p.rows - 1) * p.a.row_stride
    b_columns = gl.minimum(left + tiles.across(COLUMNS, B), p.columns - 1) * p.b.column_stride
    sums = tiles.add_products(
        gl.zeros((ROWS, COLUMNS), gl.dtype(ACCUMULATOR), SUMS), p.depth,
        a, a_rows, p.a.column_stride, A_ALONG_DEPTH,
        b, b_columns, p.b.row_stride, B_ALONG_DEPTH, p.b_row_offsets,
    )  # fmt: skip
    row, column = top + tiles.down(ROWS, SUMS), left + tiles.across(COLUMNS, SUMS)
    _finish(p, batch, row, column, (row >= own_row) & (row < p.rows), column >= own_column, sums)


@gluon.jit
def vector_product(
    p: Product, width: tensor, ARCH: constexpr, COLUMNS: constexpr, ACCUMULATOR: constexpr,
    ALONG_DEPTH: constexpr,
) -> None:  # fmt: skip
    """`width` elements of a row of `out`, by plain multiplications. Lanes follow each other in b's memory."""
    # The emulator prefetches for loads of up to half the widest size.
    RUN: constexpr = tiles.widest_load(p.b.start.dtype.element_ty) // 2 if ALONG_DEPTH else 1
    DOWN: constexpr = 16 if ALONG_DEPTH else 1
    LAYOUT: constexpr = gl.BlockedLayout([RUN, 1], [DOWN, tiles.lanes_of(ARCH) // DOWN], [1, 1], [0, 1])
    STEP: constexpr = RUN * DOWN

    batch, part = divide(gl.program_id(0), gl.cdiv(p.columns, width))
    a, b = p.a.start + batch * p.a.batch_stride, p.b.start + batch * p.b.batch_stride
    k, a_row = tiles.down(STEP, LAYOUT), gl.zeros((1, 1), p.depth.dtype, LAYOUT)
    whole = p.depth - p.depth % STEP
    for own_column in range(part * width, gl.minimum(part * width + width, p.columns), COLUMNS):
        column = tiles.moved_inside(own_column, COLUMNS, p.columns) + tiles.across(COLUMNS, LAYOUT)
        b_columns = gl.minimum(column, p.columns - 1) * p.b.column_stride
        sums = gl.zeros((STEP, COLUMNS), gl.dtype(ACCUMULATOR), LAYOUT)
        for first in range(0, whole, STEP):
            left = tiles.load_step(a, a_row, first, k, p.a.column_stride, None, ALONG_DEPTH)
            right = tiles.load_step(b, b_columns, first, k, p.b.row_stride, p.b_row_offsets, ALONG_DEPTH)
            sums += left.to(sums.dtype) * right.to(sums.dtype)
        if ALONG_DEPTH and whole < p.depth:
            left = tiles.load_last_step(a, a_row, whole + k, p.depth, 1, None)
            right = tiles.load_last_step(b, b_columns, whole + k, p.depth, 1, None)
            sums += left.to(sums.dtype) * right.to(sums.dtype)
        _finish(p, batch, 0, column, True, column >= own_column, gl.sum(sums, 0, keep_dims=True))


@gluon.jit
def _finish(
    p: Product,
    batch: tensor,
    row: "tensor | int",
    column: tensor,
    own_rows: "tensor | bool",
    own_columns: tensor,
    sums: tensor,
) -> None:
    own_columns &= column < p.columns
    if p.out_column_offsets is None:
        columns = column * p.out.column_stride
    else:
        columns = gl.load(p.out_column_offsets + gl.minimum(column, p.columns - 1))
        own_columns &= columns >= 0
    if sums.dtype.is_floating():
        sums *= p.alpha
        if p.beta != 0:
            offsets = gl.minimum(row, p.rows - 1) * p.addend.row_stride
            offsets += gl.minimum(column, p.columns - 1) * p.addend.column_stride
            sums += (
                tiles.load(p.addend.start + batch * p.addend.batch_stride, offsets).to(sums.dtype) * p.beta
            )
    out = p.out.start + batch * p.out.batch_stride
    tiles.store(out, row * p.out.row_stride + columns, sums, own_rows & own_columns)
