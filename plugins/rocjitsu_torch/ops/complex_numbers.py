"""Operations on complex numbers, which Triton lacks, as operations on their real and imaginary parts."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from rocjitsu_torch import calls
from rocjitsu_torch.errors import require
from rocjitsu_torch.ops import pointwise
from rocjitsu_torch.ops.complex_functions import FUNCTIONS
from rocjitsu_torch.ops.precision import widened
from rocjitsu_torch.ops.registry import aten, implements, wrap_dim


def _repeated_product(count: int, z: Tensor) -> Tensor:
    return functools.reduce(torch.mul, [z] * (count - 1), z.clone())


# These powers are more exact than by way of the logarithm.
_POWERS: dict[complex, Callable[[Tensor], Tensor]] = {
    -2: lambda z: (z * z).reciprocal(),
    -1: torch.reciprocal,
    -0.5: torch.rsqrt,
    0.5: torch.sqrt,
    **{count: functools.partial(_repeated_product, count) for count in range(1, 9)},
}

# These act on the real and the imaginary part alike. The table has the names of their arguments of data.
_DATA = ("self", "other", "src", "source", "value", "values", "grad_in", "grad_output")
_LINEAR = {
    aten.sum, aten.mean, aten.cumsum, aten.trace, aten.where, aten.masked_fill, aten.flip, aten.roll,
    aten.tril, aten.triu, aten.index, aten.index_select, aten.gather, aten.take, aten._index_put_impl_,
    aten.index_add, aten.index_copy, aten.index_fill, aten.scatter, aten.scatter_add, aten.put,
    aten.masked_scatter, aten.constant_pad_nd, aten.im2col, aten.col2im, aten.unfold_backward,
    *(
        getattr(aten, f"{kind}_pad{rank}d{direction}")
        for kind in ("reflection", "replication") for rank in (1, 2, 3) for direction in ("", "_backward")
    ),
}  # fmt: skip


@implements(aten.complex.default, validate=True)
def complex_from(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack(aten.broadcast_tensors([real, imaginary]), -1))


@implements(aten.polar.default, validate=True)
def polar(magnitude: Tensor, angle: Tensor) -> Tensor:
    size, angle = widened(magnitude), widened(angle)
    return complex_from(size * angle.cos(), size * angle.sin()).to(magnitude.dtype.to_complex())


@implements(aten.conj_physical.out)
def conjugate(tensor: Tensor, *, out: Tensor) -> Tensor:
    return out.resize_(tensor.shape).copy_(tensor.conj())


def covers(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    packet = op.overloadpacket
    known = packet in FUNCTIONS or packet in _LINEAR or packet in _COMPOSED
    return known and any(map(_is_complex, (*arguments, *keywords.values())))


def run(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    packet = op.overloadpacket
    if packet in FUNCTIONS:
        return _elementwise(op, arguments, keywords)
    if packet in _LINEAR:
        return _linear(op, calls.by_name(op, arguments, keywords))
    return _COMPOSED[packet](*arguments, **keywords)


def _is_complex(value: Any) -> bool:
    dtype = value.dtype if isinstance(value, Tensor) else value
    return isinstance(value, complex) or (isinstance(dtype, torch.dtype) and dtype.is_complex)


def _elementwise(op: OpOverload, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Tensor:
    named = calls.by_name(op, arguments, keywords)
    options = {name: named.pop(name) for name in ("alpha", "value", "rounding_mode") if name in named}
    operands = list(named.values())
    dtype = pointwise.common_dtype(operands) if len(operands) > 1 else operands[0].dtype
    wide = torch.promote_types(dtype, torch.complex64)

    def as_tensor(value: Any) -> Tensor:
        if isinstance(value, Tensor) and value.is_cuda:
            return value.to(wide)
        return torch.full((), complex(value), dtype=wide, device="cuda")

    if op == aten.pow.Tensor_Scalar and operands[1] in _POWERS:
        result = _POWERS[operands[1]](as_tensor(operands[0]))
    else:
        result = FUNCTIONS[op.overloadpacket](*map(as_tensor, operands), **options)
    if result.dtype == torch.bool:
        return result
    return result.to(dtype if result.is_complex() else dtype.to_real())


def _linear(op: OpOverload, named: dict[str, Any]) -> Any:
    require(named.get("reduce") != "multiply" and not _is_complex(named.get("alpha")), "it multiplies")
    if dtype := named.pop("dtype", None):
        named["self"] = named["self"].to(dtype)
        if not dtype.is_complex:
            return op(**named, dtype=dtype)
    if op.overloadpacket == aten.where:
        dtype = torch.result_type(named["self"], named["other"])
        named |= {name: named[name].to(dtype) for name in ("self", "other")}
    data = {name: value for name, value in named.items() if name in _DATA}
    require(all(each.is_complex() for each in calls.tensors_in(*data.values())), "it mixes in real numbers")
    real, imaginary = (
        op(**named | {name: getattr(value, part) for name, value in data.items()})
        for part in ("real", "imag")
    )
    return named["self"] if calls.written_names(op) else complex_from(real, imaginary)


def _product(multiply: Callable[..., Tensor], a: Tensor, b: Tensor, **options: Any) -> Tensor:
    require(a.dtype == b.dtype)
    multiply, dtype = functools.partial(multiply, **options), a.dtype
    a, b = widened(a), widened(b)
    real = multiply(a.real, b.real) - multiply(a.imag, b.imag)
    return complex_from(real, multiply(a.real, b.imag) + multiply(a.imag, b.real)).to(dtype)


def _added_product(
    multiply: Callable[..., Tensor], addend: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1
) -> Any:
    require(addend.dtype == a.dtype and a.is_complex())
    product = _product(multiply, a, b) * alpha
    addend = addend.expand(product.shape)
    return product if beta == 0 else product.add(addend, alpha=beta)


def _cumulative_product(z: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    """Each pass doubles the number of factors that an element holds."""
    result = z.to(dtype or z.dtype, copy=True)
    factors, reach = torch.atleast_1d(result).movedim(wrap_dim(dim, z), 0), 1
    while reach < len(factors):
        factors[reach:] = factors[reach:] * factors[:-reach]
        reach *= 2
    return result


def _whole_product(z: Tensor, dim: int | None = None, keepdim: bool = False, **options: Any) -> Tensor:
    if dim is None or not z.dim():
        return _whole_product(z.flatten(), 0, **options)
    one = z.new_ones(*z.shape[: wrap_dim(dim, z)], 1, *z.shape[wrap_dim(dim, z) + 1 :])
    product = _cumulative_product(torch.cat([one, z], dim), dim, **options).narrow_copy(dim, -1, 1)
    return product if keepdim else product.squeeze(dim)


def _variance(z: Tensor, dim: Any = None, **options: Any) -> Any:
    return aten.var.correction(z.real, dim, **options) + aten.var.correction(z.imag, dim, **options)


def _with_mean(spread: Callable[..., Tensor], z: Tensor, dim: Any = None, **options: Any) -> Any:
    return spread(z, dim, **options), z.mean(dim, options.get("keepdim", False))


def _norm(z: Tensor, *arguments: Any, dtype: torch.dtype | None = None) -> Any:
    return torch.linalg.vector_norm(z.to(dtype or z.dtype).abs(), *arguments)


_COMPOSED: dict[Any, Callable[..., Any]] = {
    aten.mm: functools.partial(_product, torch.mm),
    aten.bmm: functools.partial(_product, torch.bmm),
    aten.dot: functools.partial(_product, torch.dot),
    aten.vdot: lambda a, b: _product(torch.dot, a.conj(), b),
    aten.linalg_cross: functools.partial(_product, torch.linalg.cross),
    aten.addmm: functools.partial(_added_product, torch.mm),
    aten.baddbmm: functools.partial(_added_product, torch.bmm),
    aten.addbmm: functools.partial(_added_product, lambda a, b: torch.bmm(a, b).sum(0)),
    aten.addmv: functools.partial(_added_product, torch.mv),
    aten.addr: functools.partial(_added_product, torch.outer),
    aten.cumprod: _cumulative_product,
    aten.prod: _whole_product,
    aten.var: _variance,
    aten.std: lambda *arguments, **options: _variance(*arguments, **options).sqrt(),
    aten.var_mean: functools.partial(_with_mean, aten.var.correction),
    aten.std_mean: functools.partial(_with_mean, aten.std.correction),
    aten.linalg_vector_norm: _norm,
    aten.any: lambda z, *arguments: aten.any(z != 0, *arguments),
    aten.all: lambda z, *arguments: aten.all(z != 0, *arguments),
    aten.count_nonzero: lambda z, *arguments: aten.count_nonzero(z != 0, *arguments),
}
