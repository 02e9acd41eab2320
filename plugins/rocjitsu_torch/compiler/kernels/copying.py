"""Copies that Inductor's kernels make slowly: small ones, and those that transpose."""

# mypy: allow-untyped-decorators

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language import constexpr, tensor

from rocjitsu_torch.compiler.kernels import tiles
from rocjitsu_torch.compiler.kernels.arithmetic import divide
from rocjitsu_torch.compiler.structures import Copy


@gluon.jit
def copy_several(copies: "tuple[Copy, ...]", ARCH: constexpr, BLOCK: constexpr) -> None:
    """The same block of each copy."""
    LAYOUT: constexpr = gl.BlockedLayout([1], [tiles.lanes_of(ARCH)], [1], [0])
    element = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, LAYOUT)
    for index in gl.static_range(len(copies)):
        copy = copies[index]
        if gl.program_id(0) * BLOCK < copy.elements:
            to, of = _offsets(copy, gl.minimum(element, copy.elements - 1), len(copy.sizes))
            tiles.store(copy.target, to, tiles.load(copy.source, of), element < copy.elements)


@gluon.jit
def transpose(copy: Copy, ARCH: constexpr, ROWS: constexpr, COLUMNS: constexpr) -> None:
    """A tile of the last two dimensions. The target's rows are contiguous, and the source's columns."""
    RUN: constexpr = tiles.widest_load(copy.source.dtype.element_ty)
    DOWN: constexpr = tiles.lanes_of(ARCH) // 16
    LAYOUT: constexpr = gl.BlockedLayout([RUN, 1], [DOWN, 16], [1, 1], [1, 0])
    STEP: constexpr = RUN * DOWN
    OUTER: constexpr = len(copy.sizes) - 2
    rows, columns = copy.sizes[OUTER], copy.sizes[OUTER + 1]
    rest, across = divide(gl.program_id(0), gl.cdiv(columns, COLUMNS))
    batch, down = divide(rest, gl.cdiv(rows, ROWS))
    to, of = _offsets(copy, batch, OUTER)
    column = tiles.moved_inside(across * COLUMNS, COLUMNS, columns) + tiles.across(COLUMNS, LAYOUT)
    lines, row = gl.minimum(column, columns - 1) * copy.source_strides[OUTER + 1], tiles.down(STEP, LAYOUT)
    own_columns = (column >= across * COLUMNS) & (column < columns)
    for first in range(down * ROWS, gl.minimum(down * ROWS + ROWS, rows), STEP):
        top = tiles.moved_inside(first, STEP, rows)
        values = tiles.load_step(copy.source + of, lines, top, row, 1, None, True)
        offsets = (top + row) * copy.target_strides[OUTER] + column
        tiles.store(copy.target + to, offsets, values, own_columns & (top + row >= first))


@gluon.jit
def _offsets(copy: Copy, element: tensor, DIMS: constexpr) -> tuple[tensor, tensor]:
    """Where an element of the first dimensions is in the target, and in the source."""
    to, of = element * 0, element * 0
    for dim in gl.static_range(DIMS - 1, 0, -1):
        element, position = divide(element, copy.sizes[dim])
        to, of = to + position * copy.target_strides[dim], of + position * copy.source_strides[dim]
    return to + element * copy.target_strides[0], of + element * copy.source_strides[0]
