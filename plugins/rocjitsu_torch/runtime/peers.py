"""Moves tensors among one process's GPUs, for `torch.cuda.comm`, `torch.cuda.nccl` and `DataParallel`."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from rocjitsu_torch.runtime.refusals import not_supported, refusing

Tensors = Sequence[Tensor]
Streams = Sequence[torch._C.Stream | None] | None

_RCCL_VERSION = (2, 27, 7)  # that of ROCm 7.2, so that libraries which ask choose as they would there
_HOST = -1
_SUM = 0  # the only reduction that `torch.cuda.nccl` names


def _broadcast_coalesced(tensors: Tensors, devices: Sequence[int], buffer_size: int) -> list[list[Tensor]]:
    if any(tensor.get_device() != devices[0] for tensor in tensors):
        raise RuntimeError("All tensors must be on devices[0]")
    return [[tensor.cuda(device) for tensor in tensors] for device in devices]


def _broadcast_out(tensor: Tensor, out: Tensors) -> list[Tensor]:
    return _copy_each(out, [tensor] * len(out))


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: Streams
) -> list[Tensor]:
    for name, given in (("chunk_sizes", sizes), ("streams", streams)):
        if given and len(given) != len(devices):
            raise RuntimeError(
                f"Expected devices and {name} to be of same length, but got {len(devices)} and {len(given)}"
            )
    parts = tensor.split_with_sizes(sizes, dim) if sizes else tensor.chunk(len(devices), dim)
    moved = []
    # A short tensor has fewer chunks than there are devices.
    for part, device, stream in zip(parts, devices, streams or [None] * len(devices), strict=False):
        with torch.cuda.stream(stream):  # type: ignore[arg-type]
            moved.append(part.cuda(device, non_blocking=True))
    return moved


def _scatter_out(tensor: Tensor, out: Tensors, dim: int, streams: Streams) -> list[Tensor]:
    parts = tensor.split_with_sizes([each.shape[dim] for each in out], dim)
    for target, part, stream in zip(out, parts, streams or [None] * len(out), strict=True):
        with torch.cuda.stream(stream):  # type: ignore[arg-type]
            _copy_each([target], [part])
    return list(out)


def _gather(tensors: Tensors, dim: int, destination: int | None) -> Tensor:
    if not all(each.is_cuda for each in tensors):
        raise RuntimeError("Expected all input tensors to be CUDA tensors")
    # The first tensor decides the result's type.
    dtype = tensors[0].dtype
    moved = [each.cpu() if destination == _HOST else each.cuda(destination) for each in tensors]
    return torch.cat([each.to(dtype) for each in moved], dim)


def _gather_out(tensors: Tensors, out: Tensor, dim: int) -> Tensor:
    _copy_each(out.split_with_sizes([tensor.shape[dim] for tensor in tensors], dim), tensors)
    return out


def _copy_each(targets: Tensors, sources: Tensors) -> list[Tensor]:
    for target, source in zip(targets, sources, strict=True):
        if target.shape != source.shape:
            raise RuntimeError(f"Expected an output of shape {list(source.shape)}, not {list(target.shape)}")
        target.copy_(source)
    return list(targets)


def _require_distinct_devices(tensors: Tensors) -> None:
    if len({tensor.device for tensor in tensors}) != len(tensors):
        raise RuntimeError("inputs must be on unique devices")


def _total(inputs: Tensors, reduction: int, device: torch.device) -> Tensor:
    if reduction != _SUM:
        raise not_supported("reductions of torch.cuda.nccl other than SUM")
    _require_distinct_devices(inputs)
    return functools.reduce(torch.add, [each.to(device) for each in inputs])


def _spread(outputs: Tensors, results: Tensors, streams: Streams, communicators: object) -> None:
    if streams or communicators:
        raise not_supported("streams and comms in torch.cuda.nccl")
    _require_distinct_devices(outputs)
    for output, result in zip(outputs, results, strict=True):
        output.detach().copy_(result.view(output.shape))


def _all_reduce(inputs: Tensors, outputs: Tensors, reduction: int, streams: Streams, comms: object) -> None:
    _spread(outputs, [_total(inputs, reduction, inputs[0].device)] * len(outputs), streams, comms)


def _reduce(
    inputs: Tensors, output: Tensor, root: int, reduction: int, streams: Streams, comms: object
) -> None:
    _spread([output], [_total(inputs, reduction, output.device)], streams, comms)


def _nccl_broadcast(inputs: Tensors, root: int, streams: Streams, comms: object) -> None:
    _spread(inputs, [inputs[root]] * len(inputs), streams, comms)


def _all_gather(inputs: Tensors, outputs: Tensors, streams: Streams, comms: object) -> None:
    whole = _gather([each.flatten() for each in inputs], 0, inputs[0].get_device())
    _spread(outputs, [whole] * len(outputs), streams, comms)


def _reduce_scatter(
    inputs: Tensors, outputs: Tensors, reduction: int, streams: Streams, comms: object
) -> None:
    _spread(
        outputs, _total(inputs, reduction, inputs[0].device).flatten().chunk(len(outputs)), streams, comms
    )


NATIVE = {
    "_broadcast": lambda tensor, devices: [tensor.cuda(device) for device in devices],
    "_broadcast_coalesced": _broadcast_coalesced,
    "_broadcast_out": _broadcast_out,
    "_gather": _gather,
    "_gather_out": _gather_out,
    "_scatter": _scatter,
    "_scatter_out": _scatter_out,
    "_nccl_all_gather": _all_gather,
    "_nccl_all_reduce": _all_reduce,
    "_nccl_broadcast": _nccl_broadcast,
    "_nccl_init_rank": refusing("torch.cuda.nccl.init_rank"),
    "_nccl_reduce": _reduce,
    "_nccl_reduce_scatter": _reduce_scatter,
    "_nccl_unique_id": refusing("torch.cuda.nccl.unique_id"),
    "_nccl_version": lambda: _RCCL_VERSION[0] << 32 | _RCCL_VERSION[1] << 16 | _RCCL_VERSION[2],
    "_nccl_version_suffix": lambda: b"",
}
