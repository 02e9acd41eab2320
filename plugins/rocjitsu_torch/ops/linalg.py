"""LU and Cholesky factorisations, a column at a time for a whole batch, and functions of square matrices."""

import math

import torch
from torch import Tensor

from rocjitsu_torch.errors import require
from rocjitsu_torch.ops.precision import in_float64
from rocjitsu_torch.ops.registry import aten, implements

_TAYLOR_TERMS = 18  # enough for float64, where the norm is at most one
_MOST_HALVINGS = 1024  # of a finite float64; under --dry-run the count is not computed


def _require_matrices(*tensors: Tensor) -> None:
    """All must be matrices of one type, and the first must be square."""
    dtype = tensors[0].dtype
    require(dtype in (torch.float32, torch.float64), f"it factorises {dtype}")
    require(all(each.dim() >= 2 and each.dtype == dtype for each in tensors))
    require(tensors[0].shape[-1] == tensors[0].shape[-2])


def _identity_like(matrices: Tensor) -> Tensor:
    size = matrices.shape[-2]
    return torch.eye(size, dtype=matrices.dtype, device=matrices.device).expand(*matrices.shape[:-1], size)


def _stacked(matrices: Tensor) -> Tensor:
    """A contiguous copy with one dimension for the batch."""
    copy = matrices.clone(memory_format=torch.contiguous_format)
    return copy.view(math.prod(copy.shape[:-2]), *copy.shape[-2:])


def _by_columns(stack: Tensor, shape: torch.Size) -> Tensor:
    """Returns the matrices in column-major order, as LAPACK does."""
    return stack.view(shape).mT.contiguous().mT


def _first_where(failed: Tensor) -> Tensor:
    """LAPACK's `info`: the place of the first failure counting from one, or else zero."""
    return ((~failed).cumprod(-1).sum(-1) + 1).masked_fill(~failed.any(-1), 0).int()


def _swap_rows(stack: Tensor, row: int, others: Tensor) -> None:
    members = torch.arange(len(stack), device=stack.device)
    theirs = stack[members, others]
    stack[members, others] = stack[:, row].clone()
    stack[:, row] = theirs


@implements(aten.linalg_solve_triangular.default)
@in_float64
def solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    _require_matrices(a, b)
    if not left:
        return solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    size = a.shape[-1]
    require(b.shape[-2] == size)
    batch = aten.broadcast_tensors([a[..., :0, :0], b[..., :0, :0]])[0].shape[:-2]
    b = b.expand(*batch, -1, -1)
    a, x = _stacked(a.expand(*batch, -1, -1)), _stacked(b)
    for row in reversed(range(size)) if upper else range(size):
        here, rest = slice(row, row + 1), slice(0, row) if upper else slice(row + 1, size)
        if not unitriangular:
            x[:, here].div_(a[:, here, here])
        x[:, rest].sub_(a[:, rest, here] * x[:, here])
    return _by_columns(x, b.shape)


@implements(aten.triangular_solve.default)
def triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    x = solve_triangular(a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular)
    return x, a.expand(*x.shape[:-2], -1, -1).clone()


@implements(aten.linalg_cholesky_ex.default)
def cholesky_ex(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    _require_matrices(a)
    lower, info = _cholesky_factor(a.mT if upper else a)
    if a.dtype == torch.float32:  # whose own rounding decides whether a matrix is positive definite
        wide, wide_info = _cholesky_factor((a.mT if upper else a).double())
        lower = torch.where((info + wide_info == 0)[..., None, None], wide.float(), lower)
    require(not (check_errors and info.any()))
    return lower.mT if upper else _by_columns(lower, a.shape), info


def _cholesky_factor(a: Tensor) -> tuple[Tensor, Tensor]:
    work = _stacked(a)
    for column in range(a.shape[-1]):
        here, rest = slice(column, column + 1), slice(column + 1, None)
        work[:, rest, here].div_(work[:, here, here].sqrt_())
        work[:, rest, rest].sub_(work[:, rest, here] * work[:, rest, here].mT)
    lower = work.tril().view(a.shape)
    return lower, _first_where(~(lower.diagonal(dim1=-2, dim2=-1) > 0))


@implements(*[aten.cholesky.default] if hasattr(aten, "cholesky") else [])  # PyTorch 2.14 removed it
def cholesky(a: Tensor, upper: bool = False) -> Tensor:
    return cholesky_ex(a, upper=upper, check_errors=True)[0]


@implements(aten._cholesky_solve_helper.default)
@in_float64
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = factor.mT if upper else factor
    return solve_triangular(lower.mT, solve_triangular(lower, b, upper=False), upper=True)


@implements(aten.cholesky_inverse.default)
def cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    _require_matrices(factor)
    return cholesky_solve(_identity_like(factor), factor, upper)


@implements(aten.linalg_lu_factor_ex.default)
@in_float64
def lu_factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    require(a.dim() >= 2)
    steps = min(a.shape[-2:])
    _require_matrices(a[..., :steps, :steps])
    work = _stacked(a)
    pivots = torch.arange(steps, device=a.device).repeat(len(work), 1)
    for column in range(steps if a.numel() else 0):
        here, rest = slice(column, column + 1), slice(column + 1, None)
        if pivot:
            pivots[:, column] += work[:, column:, column].abs().argmax(-1)
            _swap_rows(work, column, pivots[:, column])
        divisor = work[:, here, here]
        work[:, rest, here].div_(divisor.masked_fill(divisor == 0, 1))
        work[:, rest, rest].sub_(work[:, rest, here] * work[:, here, rest])
    factors = _by_columns(work, a.shape)
    info = _first_where(factors.diagonal(dim1=-2, dim2=-1) == 0)
    require(not (check_errors and info.any()))
    return factors, (pivots + 1).int().view(*a.shape[:-2], steps), info


def _permutation(factors: Tensor, pivots: Tensor) -> Tensor:
    """P, where P L U is the matrix that was factorised."""
    require(pivots.dtype == torch.int32 and pivots.shape == (*factors.shape[:-2], min(factors.shape[-2:])))
    identity = _identity_like(factors)
    swapped = _stacked(identity)
    for row in range(pivots.shape[-1] if pivots.numel() else 0):
        _swap_rows(swapped, row, pivots[..., row].flatten() - 1)
    return swapped.view(identity.shape).mT.contiguous()


@implements(aten.lu_unpack.default)
def lu_unpack(
    factors: Tensor, pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    require(factors.dim() >= 2)
    steps = min(factors.shape[-2:])
    permutation = _permutation(factors, pivots) if unpack_pivots else factors.new_empty(0)
    if not unpack_data:
        return permutation, factors.new_empty(0), factors.new_empty(0)
    lower = factors[..., :steps].tril()
    lower.diagonal(dim1=-2, dim2=-1).fill_(1)
    return permutation, lower, factors[..., :steps, :].triu()


@implements(aten.linalg_lu.default)
def lu(a: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    return lu_unpack(*lu_factor(a, pivot=pivot)[:2], unpack_pivots=pivot)


@implements(aten.linalg_lu_solve.default)
@in_float64
def lu_solve(
    factors: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    _require_matrices(factors, b)
    if not left:
        return lu_solve(factors, pivots, b.mT, adjoint=not adjoint).mT
    require(b.shape[-2] == factors.shape[-1])
    permutation = _permutation(factors, pivots)
    if adjoint:
        halfway = solve_triangular(factors.mT, b, upper=False)
        return permutation @ solve_triangular(factors.mT, halfway, upper=True, unitriangular=True)
    halfway = solve_triangular(factors, permutation.mT @ b, upper=False, unitriangular=True)
    return solve_triangular(factors, halfway, upper=True)


@implements(aten._linalg_solve_ex.default)
@in_float64
def solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> tuple[Tensor, ...]:
    vectors = b.dim() == 1 or b.shape == a.shape[:-1]
    require(left or not vectors)
    factors, pivots, info = lu_factor(a, check_errors=check_errors)
    x = lu_solve(factors, pivots, b[..., None] if vectors else b, left=left)
    return x[..., 0] if vectors else x, factors, pivots, info


@implements(aten.linalg_inv_ex.default)
@in_float64
def inverse(a: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    factors, pivots, info = lu_factor(a, check_errors=check_errors)
    return lu_solve(factors, pivots, _identity_like(a)), info


def _signed_diagonal(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Numbers in float64 whose product is the determinant, with their factors and pivots."""
    _require_matrices(a)
    # Autograd takes the factors of a contiguous matrix for those of its transpose.
    factors, pivots, _ = lu_factor((a.mT if a.is_contiguous() else a).double())
    diagonal = factors.diagonal(dim1=-2, dim2=-1)
    unswapped = pivots == torch.arange(1, a.shape[-1] + 1, device=a.device)
    return torch.where(unswapped, diagonal, -diagonal), factors.to(a.dtype), pivots


@implements(aten._linalg_det.default)
def determinant(a: Tensor) -> tuple[Tensor, ...]:
    diagonal, *factorisation = _signed_diagonal(a)
    return diagonal.prod(-1).to(a.dtype), *factorisation


@implements(aten._linalg_slogdet.default)
def log_determinant(a: Tensor) -> tuple[Tensor, ...]:
    diagonal, *factorisation = _signed_diagonal(a)
    return diagonal.sign().prod(-1).to(a.dtype), diagonal.abs().log().sum(-1).to(a.dtype), *factorisation


@implements(aten.linalg_matrix_exp.default, validate=True)
def exponential(a: Tensor) -> Tensor:
    """The Taylor series of the matrix halved until it is small, squared as many times."""
    require(not a.is_complex(), "Triton has no complex numbers")
    if not a.numel():
        return a.clone()
    small = a.double()
    halvings = small.abs().sum((-2, -1), keepdim=True).log2().ceil().nan_to_num(0, 0, 0).clamp(min=0)
    small = small / halvings.exp2()
    result = identity = _identity_like(small)
    for term in range(_TAYLOR_TERMS, 0, -1):
        result = identity + small @ result / term
    for done in range(min(int(halvings.max()), _MOST_HALVINGS)):
        result = torch.where(halvings > done, result @ result, result)
    return result.to(a.dtype)
