"""Fourier transforms, as products with the transform's matrix. Complex numbers are pairs of real ones."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch.errors import raise_unless, require
from rocjitsu_torch.ops.registry import aten, implements

_LONGEST = 4096  # the matrix grows with the square of the length
_NORMALISING_POWERS = (0, -0.5, -1)  # of the length, for each value of `normalization`


def _with_wider_sums(transform: Callable[..., Tensor], signal: Tensor, *options: Any) -> Tensor:
    """A product rounds once for each element, and an FFT only once for each halving of the length."""
    narrow = signal.dtype.to_real()
    wide = torch.float32 if narrow.itemsize < 4 else torch.float64
    return _in_precision(transform(_in_precision(signal, wide), *options), narrow)


def _in_precision(tensor: Tensor, real: torch.dtype) -> Tensor:
    return tensor.to(real.to_complex() if tensor.is_complex() else real)


def _waves(like: Tensor, length: int, normalization: int, rows: int, columns: int) -> tuple[Tensor, Tensor]:
    """The top left corner of the inverse transform's matrix, as its real and imaginary parts."""
    require(length <= _LONGEST, f"it is longer than {_LONGEST}")
    turns = (
        torch.arange(rows, device=like.device)[:, None] * torch.arange(columns, device=like.device) % length
    )
    angles = turns.double() * (2 * math.pi / length)
    scale = length ** _NORMALISING_POWERS[normalization]
    return (angles.cos() * scale).to(like.dtype), (angles.sin() * scale).to(like.dtype)


def _parts(signal: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    real, imaginary = torch.view_as_real(signal.transpose(dim, -1)).unbind(-1)
    return real, imaginary


def _check_lengths(signal: Tensor, lengths: list[int]) -> None:
    raise_unless(
        signal.dtype.to_real() != torch.float16 or all(length.bit_count() == 1 for length in lengths),
        f"in half precision, a GPU transforms only sizes that are powers of two, but got {lengths}",
    )


@implements(aten._fft_c2c.default)
def transform_complex(signal: Tensor, dims: list[int], *options: Any) -> Any:
    _check_lengths(signal, [signal.shape[dim] for dim in dims])
    return _with_wider_sums(_complex_to_complex, signal, dims, *options)


@implements(aten._fft_r2c.default)
def transform_real(signal: Tensor, dims: list[int], *options: Any) -> Any:
    _check_lengths(signal, [signal.shape[dim] for dim in dims])
    return _with_wider_sums(_real_to_complex, signal, dims, *options)


@implements(aten._fft_c2r.default)
def transform_to_real(spectrum: Tensor, dims: list[int], normalization: int, length: int) -> Any:
    _check_lengths(spectrum, [*(spectrum.shape[dim] for dim in dims[:-1]), length])
    return _with_wider_sums(_complex_to_real, spectrum, dims, normalization, length)


def _complex_to_complex(signal: Tensor, dims: list[int], normalization: int, forward: bool) -> Tensor:
    for dim in dims:
        length = signal.shape[dim]
        real, imaginary = _parts(signal, dim)
        cosines, sines = _waves(real, length, normalization, length, length)
        sines = -sines if forward else sines
        signal = torch.complex(real @ cosines - imaginary @ sines, real @ sines + imaginary @ cosines)
        signal = signal.transpose(dim, -1)
    return signal if dims else signal.clone()


def _real_to_complex(signal: Tensor, dims: list[int], normalization: int, onesided: bool) -> Any:
    *others, last = dims
    length, real = signal.shape[last], signal.transpose(last, -1)
    cosines, sines = _waves(real, length, normalization, length, length // 2 + 1 if onesided else length)
    spectrum = torch.complex(real @ cosines, -(real @ sines)).transpose(last, -1)
    return _complex_to_complex(spectrum, others, normalization, forward=True)


def _complex_to_real(spectrum: Tensor, dims: list[int], normalization: int, length: int) -> Tensor:
    *others, last = dims
    bins = length // 2 + 1
    spectrum = _complex_to_complex(spectrum.narrow(last, 0, bins), others, normalization, forward=False)
    real, imaginary = _parts(spectrum, last)
    cosines, sines = _waves(real, length, normalization, bins, length)
    for waves in (cosines, sines):
        waves[1 : (length + 1) // 2] *= 2  # these bins stand for their mirror images too
    return (real @ cosines - imaginary @ sines).transpose(last, -1)
