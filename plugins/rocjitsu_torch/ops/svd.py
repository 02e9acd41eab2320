"""The singular value decomposition of small matrices, by one-sided Jacobi rotations."""

import torch
from torch import Tensor

from rocjitsu_torch.errors import require
from rocjitsu_torch.ops.householder import qr
from rocjitsu_torch.ops.precision import in_float64
from rocjitsu_torch.ops.registry import aten, implements

_MOST_VALUES = 64  # a sweep takes as many rounds of kernels as there are singular values
_MOST_SWEEPS = 30
_CONVERGED_COSINE = 1e-10  # convergence is quadratic, so the sweep that sees no more leaves only rounding
_NEGLIGIBLE_SQUARE = 1e-60  # of a column's length, in a matrix whose largest element is one


@implements(aten._linalg_svd.default, validate=True)
@in_float64
def svd(
    a: Tensor, full_matrices: bool = False, compute_uv: bool = True, *, driver: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    require(a.dtype == torch.float64, f"it factorises {a.dtype}")
    require(min(a.shape[-2:]) <= _MOST_VALUES, f"it has more than {_MOST_VALUES} singular values")
    require(a.isfinite().all())
    is_wide = a.shape[-2] < a.shape[-1]
    products, right = _orthogonalize(a.mT if is_wide else a)
    values, order = torch.linalg.vector_norm(products, dim=-1).sort(descending=True)
    if not compute_uv:
        return a.new_empty(0), values, a.new_empty(0)
    products, right = (each.take_along_dim(order[..., None], -2) for each in (products, right))
    # QR normalises the orthogonal columns, and completes the basis where some are zero or missing.
    left, triangle = qr(products.mT, "complete" if full_matrices else "reduced")
    right = torch.where(triangle.diagonal(dim1=-2, dim2=-1)[..., None] < 0, -right, right)
    return (right.mT, values, left.mT) if is_wide else (left, values, right)


def _orthogonalize(a: Tensor) -> tuple[Tensor, Tensor]:
    """Finds an orthogonal V for which the columns of A V are orthogonal. Returns both transposed."""
    *batch, rows, columns = a.shape
    # Each column of A is kept with that of V. An odd count is made even with a column of zeros.
    work = a.new_zeros(*batch, columns + columns % 2, rows + columns)
    work[..., rows:].diagonal(dim1=-2, dim2=-1).fill_(1)
    if not a.numel():
        return a.mT, work[..., :columns, rows:]
    scale = a.abs().amax((-2, -1), keepdim=True).clamp(min=torch.finfo(a.dtype).tiny)
    work[..., :columns, :rows] = a.mT / scale
    for _ in range(_MOST_SWEEPS):
        if not _sweep_(work.view(-1, *work.shape[-2:]), rows) > _CONVERGED_COSINE:
            break
    return work[..., :columns, :rows] * scale, work[..., :columns, rows:]


def _sweep_(work: Tensor, rows: int) -> float:
    """Rotates every pair of vectors once, as in a round-robin tournament. Returns the largest cosine."""
    count = work.shape[1]
    largest = work.new_zeros(len(work), count // 2, 1)
    seats = list(range(count))
    for _ in range(count - 1):
        pairs = torch.tensor([seats[: count // 2], seats[: count // 2 - 1 : -1]], device=work.device)
        x, y = work[:, pairs[0]], work[:, pairs[1]]
        xx, yy, xy = ((p * q)[..., :rows].sum(-1, keepdim=True) for p, q in ((x, x), (y, y), (x, y)))
        xy = xy.masked_fill(torch.minimum(xx, yy) < _NEGLIGIBLE_SQUARE, 0)
        largest = torch.maximum(largest, (xy.abs() / (xx * yy).sqrt()).masked_fill(xy == 0, 0))
        angle = (2 * xy / (yy - xx)).atan().masked_fill(xy == 0, 0) / 2
        cosine, sine = angle.cos(), angle.sin()
        work[:, pairs[0]], work[:, pairs[1]] = cosine * x - sine * y, sine * x + cosine * y
        seats.insert(1, seats.pop())
    return float(largest.max())
