"""Kernels' arguments that belong together. A field is a Python value at a launch, and a scalar in Triton."""

from typing import Any, NamedTuple


class Matrices(NamedTuple):
    """A batch of matrices."""

    start: Any
    batch_stride: Any
    row_stride: Any
    column_stride: Any


class Heads(NamedTuple):
    """A matrix for each head of each sequence."""

    start: Any
    batch_stride: Any
    head_stride: Any
    row_stride: Any
    stride: Any  # along a row


class Product(NamedTuple):
    """out = alpha * a @ b + beta * addend, where a beta of zero ignores even a NaN in the addend.

    Tables may give the offsets of b's rows and of out's columns, in place of their strides. A column with a
    negative offset is not stored.
    """

    out: Matrices
    a: Matrices
    b: Matrices
    addend: Matrices
    alpha: Any
    beta: Any
    rows: Any
    columns: Any
    depth: Any
    b_row_offsets: Any
    out_column_offsets: Any


class PlaneAxis(NamedTuple):
    """One spatial dimension of a convolution, whose input is split into phases that taps read in order.

    Place `p` of phase `f` holds the input's element `p * stride + f * dilation - padding`. Tap `t` reads
    phase `t % phases`, from `t // phases * shift` places further on.
    """

    kernel: Any
    stride: Any
    padding: Any
    dilation: Any
    wide: Any  # the size of the input
    narrow: Any  # the size of the output
    phases: Any
    shift: Any
    length: Any  # of a phase


class Copy(NamedTuple):
    """A copy between two tensors of one shape."""

    target: Any
    source: Any
    elements: Any
    sizes: Any
    target_strides: Any
    source_strides: Any
