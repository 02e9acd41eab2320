"""Matrix products through rocBLAS."""

import ctypes
import functools
from pathlib import Path

import torch
from torch import Tensor

from rocjitsu_torch import hip, library, settings
from rocjitsu_torch.library import Action, Address

_AS_IT_IS, _TRANSPOSED = 111, 112
_DATA_TYPES = {torch.float16: 150, torch.float32: 151, torch.float64: 152, torch.bfloat16: 168}
_DEFAULT_ALGORITHM = (0, 0, 0)  # the algorithm, its solution and flags
_LARGEST_SIZE = 2**31 - 1


def takes(a: Tensor, b: Tensor) -> bool:
    fits = max(*a.shape, *b.shape, *a.stride()[1:], *b.stride()[1:]) <= _LARGEST_SIZE
    return fits and a.dtype in _DATA_TYPES and _has_target()


def multiply(out: Tensor, a: Tensor, b: Tensor, alpha: float, beta: float) -> None:
    """rocBLAS reads matrices by columns, so it is asked for the transpose: b' times a'."""
    batches, rows, columns = out.shape
    (a, a_operation), (b, b_operation) = _as_matrix(a), _as_matrix(b)
    compute = torch.float64 if out.dtype == torch.float64 else torch.float32
    words = [
        hip.address_of(_library().rocblas_gemm_strided_batched_ex),
        b_operation, a_operation, columns, rows, a.shape[2],
        ctypes.addressof(_scalar(alpha, compute)),
        *_describe(b, b_operation),
        *_describe(a, a_operation),
        ctypes.addressof(_scalar(beta, compute)),
        *_describe(out, _AS_IT_IS) * 2,
        batches, _DATA_TYPES[compute], *_DEFAULT_ALGORITHM,
    ]  # fmt: skip
    library.submit(Action.CALL_ROCBLAS, words)


def _as_matrix(batch: Tensor) -> tuple[Tensor, int]:
    for candidate, operation in ((batch, _AS_IT_IS), (batch.mT, _TRANSPOSED)):
        (_, rows, columns), (_, row_stride, column_stride) = candidate.shape, candidate.stride()
        if (column_stride == 1 or columns == 1) and (row_stride >= columns or rows == 1):
            return batch, operation
    return batch.contiguous(), _AS_IT_IS


def _describe(batch: Tensor, operation: int) -> list[int]:
    stored = batch if operation == _AS_IT_IS else batch.mT
    leading = stored.stride(1) if stored.shape[1] > 1 else stored.shape[2]
    return [Address(batch.data_ptr()), _DATA_TYPES[batch.dtype], leading, batch.stride(0)]


@functools.cache  # for ever, since tapes keep its address
def _scalar(value: float, dtype: torch.dtype) -> ctypes.c_double | ctypes.c_float:
    return ctypes.c_double(value) if dtype == torch.float64 else ctypes.c_float(value)


@functools.cache
def _has_target() -> bool:
    """Asked to run on a GPU for which it has no kernels, rocBLAS aborts. So its files are looked for."""
    if not settings.ROCBLAS_LIBRARY:
        return False
    kernels = Path(settings.ROCBLAS_LIBRARY).resolve().with_name("rocblas")
    return any(kernels.rglob(f"TensileLibrary*{settings.ARCH}*"))


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(settings.ROCBLAS_LIBRARY)
