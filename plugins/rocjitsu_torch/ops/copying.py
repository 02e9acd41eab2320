"""Copies within the device, and between it and the host."""

from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch import hip, programs
from rocjitsu_torch.describing import ScalarOperand
from rocjitsu_torch.errors import require
from rocjitsu_torch.ops import float8, moving, pointwise
from rocjitsu_torch.ops.layout import CommonLayout, is_dense, refuse_repeated_elements
from rocjitsu_torch.ops.registry import aten, implements, wrap_dim

# The other types are packed or are only bits, and PyTorch has no casts for them.
_CONVERTIBLE = {
    torch.bool, torch.uint8, torch.uint16, torch.uint32, torch.uint64, torch.int8, torch.int16, torch.int32,
    torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex32,
    torch.complex64, torch.complex128, *float8.TYPES,
}  # fmt: skip


@implements(aten.copy_.default)
def copy_(target: Tensor, source: Tensor | float, non_blocking: bool = False) -> Tensor:
    if not isinstance(source, Tensor):
        return fill_(target, source)
    if source._is_zerotensor():
        return target.zero_()
    if source.shape != target.shape:
        source = source.expand(target.shape)
    if target.numel() == 0:
        return target
    refuse_repeated_elements(target)
    if target.dtype != source.dtype and not {target.dtype, source.dtype} <= _CONVERTIBLE:
        raise NotImplementedError(f"copy_ is not implemented from {source.dtype} to {target.dtype}")
    if target.device == source.device:
        _copy_on_device(target, source)
    else:
        _copy_between_devices(target, source, non_blocking)
    return target


def _same_bytes(target: Tensor, source: Tensor) -> bool:
    """Whether the copy is that of one range of memory."""
    same_order = target.stride() == source.stride() or (target.is_contiguous() and source.is_contiguous())
    return _same_meaning(target, source) and same_order and is_dense(target)


def _same_meaning(one: Tensor, other: Tensor) -> bool:
    return (one.dtype, one.is_conj(), one.is_neg()) == (other.dtype, other.is_conj(), other.is_neg())


def _copy_between_devices(target: Tensor, source: Tensor, non_blocking: bool) -> None:
    """A blocking copy converts types on the host, if one side is there, and gathers elements in place."""
    host = target if source.is_cuda else source
    if _same_bytes(target, source):
        hip.transfer(target, source, non_blocking)
    elif non_blocking and host.is_cpu and is_dense(host) and host.is_pinned():
        _copy_asynchronously(target, source)
    elif source.is_cuda:
        dense = source if is_dense(source) else source.contiguous()
        arrived = torch.empty_strided(dense.shape, dense.stride(), dtype=dense.dtype, device=target.device)
        hip.transfer(_with_bits_of(dense, arrived), dense)
        target.copy_(arrived)
    else:
        dense = torch.empty_like(target, device="cpu").copy_(source)
        if _same_bytes(target, dense):
            hip.transfer(target, dense)
        else:
            arrived = torch.empty_like(dense, device=target.device)
            hip.transfer(arrived, dense)
            target.copy_(arrived)


def _copy_asynchronously(target: Tensor, source: Tensor) -> None:
    """The GPU converts and gathers, in a buffer that is laid out like the host's tensor."""
    host, device = (target, source.device) if source.is_cuda else (source, target.device)
    staged = _with_bits_of(
        host, torch.empty_strided(host.shape, host.stride(), dtype=host.dtype, device=device)
    )
    if source.is_cuda:
        hip.transfer(target, staged.copy_(source), non_blocking=True)
    else:
        hip.transfer(staged, source, non_blocking=True)
        target.copy_(staged)


def _with_bits_of(model: Tensor, tensor: Tensor) -> Tensor:
    torch._C._set_conj(tensor, model.is_conj())
    torch._C._set_neg(tensor, model.is_neg())
    return tensor


def _copy_on_device(target: Tensor, source: Tensor) -> None:
    if target.untyped_storage().data_ptr() == source.untyped_storage().data_ptr():
        source = source.clone()  # the two may overlap
    if _same_bytes(target, source):
        hip.copy_on_device(target, source)
    elif target.is_neg() or source.is_neg():
        plain_target, plain_source = (
            each._neg_view() if each.is_neg() else each for each in (target, source)
        )
        plain_target.copy_(plain_source if target.is_neg() == source.is_neg() else plain_source.neg())
    elif target.is_complex() or source.is_complex():
        _copy_complex(target, source)
    elif target.dtype == source.dtype:
        _copy_bits(target, source)
    elif target.dtype in float8.TYPES or source.dtype in float8.TYPES:
        float8.convert(target, source)
    else:
        _assign(target, source)


def _copy_bits(target: Tensor, source: Tensor) -> None:
    if moving.is_small(target):
        moving.copy_several([(target, source)])
    elif not moving.try_transposing(target, source):
        bits = moving.INTEGER_OF_SIZE[target.itemsize]
        _assign(target.view(bits), source.view(bits))


def _copy_complex(target: Tensor, source: Tensor) -> None:
    if not target.is_complex():
        target.copy_(source != 0 if target.dtype == torch.bool else source.real)
    else:
        target.real.copy_(source.real)
        target.imag.copy_(source.imag) if source.is_complex() else target.imag.zero_()


def _assign(target: Tensor, source: Tensor | ScalarOperand) -> None:
    layout = CommonLayout([target, source] if isinstance(source, Tensor) else [target])
    collapsed = layout.collapse(source) if isinstance(source, Tensor) else source
    programs.run("assign", layout.collapse(target), collapsed)


@implements(aten.fill_.Scalar)
def fill_(target: Tensor, value: Any) -> Tensor:
    element = torch.full([2], value, dtype=target.dtype, device="cpu")[0]  # with two, it checks the range
    if target.is_conj() or target.is_neg():
        copy_(target, fill_(target.new_empty(()), value))
    elif target.dtype == torch.complex128:  # no integer is so wide
        fill_(target.real, element.real.item())
        fill_(target.imag, element.imag.item())
    elif target.numel():
        # Elements that share their memory are filled once.
        sizes = [size if stride else 1 for size, stride in zip(target.shape, target.stride(), strict=True)]
        bits = moving.INTEGER_OF_SIZE[target.itemsize]
        value = pointwise.number(element.view(bits).item(), bits)
        _assign(target.as_strided(sizes, target.stride()).view(bits), value)
    return target


@implements(aten.fill_.Tensor)
def fill_from_tensor_(target: Tensor, value: Tensor) -> Tensor:
    require(value.dim() == 0)
    return copy_(target, value) if value.is_cuda else fill_(target, value.item())


@implements(aten.zero_.default)
def zero_(target: Tensor) -> Tensor:
    return fill_(target, 0)


@implements(aten._local_scalar_dense.default)
def item(tensor: Tensor) -> Any:
    require(tensor.numel())
    return tensor.as_strided((), ()).cpu().item()


@implements(aten.equal.default)
def equal(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool((one == other).all())


@implements(aten.narrow_copy.default)
def narrow_copy(tensor: Tensor, dim: int, start: int, length: int) -> Tensor:
    return tensor.narrow(dim, start, length).clone(memory_format=torch.contiguous_format)


@implements(aten.cat.default, validate=True)
def cat(tensors: list[Tensor], dim: int = 0) -> Tensor:
    require(tensors and all(tensor.dim() for tensor in tensors))
    dtype = tensors[0].dtype
    for tensor in tensors:
        dtype = torch.promote_types(dtype, tensor.dtype)
    parts = [tensor for tensor in tensors if tensor.shape != (0,)]  # by an old rule these fit any shape
    if not parts:
        return tensors[0].new_empty(0, dtype=dtype)
    dim = wrap_dim(dim, parts[0])
    before, after = parts[0].shape[:dim], parts[0].shape[dim + 1 :]
    require(
        all(
            part.dim() > dim and (part.shape[:dim], part.shape[dim + 1 :]) == (before, after)
            for part in parts
        )
    )
    lengths = [part.shape[dim] for part in parts]
    shape = (*before, sum(lengths), *after)
    result = torch.empty(shape, dtype=dtype, device=parts[0].device, memory_format=memory_format_of(*parts))
    small = []
    for place, part in zip(result.split_with_sizes(lengths, dim), parts, strict=True):
        if moving.is_small(part) and _is_plain(part) and _same_meaning(place, part):
            small.append((place, part))
        else:
            place.copy_(part)
    moving.copy_several(small)
    return result


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_cuda and not tensor.is_complex() and not tensor._is_zerotensor()


def memory_format_of(*tensors: Tensor) -> torch.memory_format:
    """Channels go last in a result if they do in all these tensors."""
    for rank, memory_format in ((4, torch.channels_last), (5, torch.channels_last_3d)):
        if all(each.dim() == rank and aten.is_strides_like_format(each, memory_format) for each in tensors):
            return memory_format
    return torch.contiguous_format
