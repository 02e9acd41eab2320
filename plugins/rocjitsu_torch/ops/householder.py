"""QR factorisation by Householder reflections, stored as LAPACK stores them."""

import torch
from torch import Tensor

from rocjitsu_torch.errors import require
from rocjitsu_torch.ops.precision import in_float64
from rocjitsu_torch.ops.registry import aten, implements


def _copy_by_columns(matrices: Tensor) -> Tensor:
    require(matrices.dtype in (torch.float32, torch.float64), f"it factorises {matrices.dtype}")
    return matrices.mT.clone(memory_format=torch.contiguous_format).mT


def _reflect_(target: Tensor, reflectors: Tensor, scales: Tensor, step: int) -> None:
    """The reflector is below the diagonal in its column, after a one that is not stored."""
    vector = reflectors[..., step:, step : step + 1].clone()
    vector[..., 0, :] = 1
    rows = target[..., step:, :]
    rows.sub_(vector * (vector.mT @ rows * scales[..., step, None, None]))


@implements(aten.geqrf.default, validate=True)
@in_float64
def reflectors_of(a: Tensor) -> tuple[Tensor, Tensor]:
    work = _copy_by_columns(a)
    scales = a.new_empty(*a.shape[:-2], min(a.shape[-2:]))
    for step in range(scales.shape[-1] if a.numel() else 0):
        head, below = work[..., step, step], work[..., step + 1 :, step]
        length = torch.linalg.vector_norm(below.double(), dim=-1).to(a.dtype)  # squares may overflow
        done = length == 0
        diagonal = torch.where(done, head, -head.hypot(length).copysign(head))
        scales[..., step] = ((diagonal - head) / diagonal).masked_fill(done, 0)
        below.div_((head - diagonal).masked_fill(done, 1)[..., None])
        head.copy_(diagonal)
        _reflect_(work[..., step + 1 :], work, scales, step)
    return work, scales


@implements(aten.ormqr.default, validate=True)
@in_float64
def multiply_by_q(
    reflectors: Tensor, scales: Tensor, other: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    if not left:
        return _copy_by_columns(multiply_by_q(reflectors, scales, other.mT, transpose=not transpose).mT)
    work, steps = _copy_by_columns(other), range(scales.shape[-1] if other.numel() else 0)
    for step in steps if transpose else reversed(steps):
        _reflect_(work, reflectors, scales, step)
    return work


@implements(aten.linalg_householder_product.default, validate=True)
def columns_of_q(reflectors: Tensor, scales: Tensor, count: int | None = None) -> Tensor:
    *batch, rows, columns = reflectors.shape
    identity = reflectors.new_zeros(*batch, rows, columns if count is None else count)
    identity.diagonal(dim1=-2, dim2=-1).fill_(1)
    return multiply_by_q(reflectors, scales, identity)


@implements(aten.linalg_qr.default, validate=True)
@in_float64
def qr(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    reflectors, scales = reflectors_of(a)
    count = a.shape[-2] if mode == "complete" else scales.shape[-1]
    q = a.new_empty(0) if mode == "r" else columns_of_q(reflectors, scales, count)
    return q, _copy_by_columns(reflectors[..., :count, :].triu())
