"""The operations of the `c10d` namespace, to which Python, DDP's reducer and functional collectives all lead.

Each checks its arguments at once, and hands the rest to `_run` as a job.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import ProcessGroup, ReduceOp

from rocjitsu_torch.distributed import background, host, rccl
from rocjitsu_torch.ops.registry import implements

c10d = torch.ops.c10d

Tensors = list[Tensor]
Boxed = torch.ScriptObject  # a group, a kind of reduction or a piece of work

_messages = background.Lane(is_ordered=False)


def _backend(group: Boxed) -> Any:
    return ProcessGroup.unbox(group)._get_backend(torch.device("cuda"))


def _run(backend: Any, is_async: bool, results: Sequence[Tensor], job: background.Job) -> Any:
    """Only "nccl" groups have a lane: a "gloo" group must keep its order with the CPU's collectives."""
    lane = getattr(backend, "lane", None)
    if lane and is_async and not torch.cuda.is_current_stream_capturing():
        return lane.start(job, results)
    if lane:
        lane.drain()
    job()
    return background.finished_work(results)


def _broadcast(backend: Any, tensor: Tensor, root: int) -> None:
    (rccl if rccl.serves(backend) else host).broadcast(backend, tensor, root)


def _reduction_of(boxed: Boxed) -> str:
    reduction: str = ReduceOp.RedOpType(boxed.op()).name  # type: ignore[attr-defined]
    if reduction == "PREMUL_SUM":
        raise NotImplementedError("rocjitsu's PyTorch plugin does not support PREMUL_SUM")
    return reduction


def _all_reduce(backend: Any, tensor: Tensor, reduction: str) -> Tensor:
    is_average = reduction == "AVG"
    combination = "SUM" if is_average else reduction
    carrier = rccl if rccl.serves(backend) and rccl.can_reduce(tensor, combination) else host
    carrier.all_reduce(backend, tensor, combination)
    if is_average:
        tensor.div_(backend.size(), rounding_mode=None if tensor.is_floating_point() else "trunc")
    return tensor


def _all_gather(backend: Any, outputs: Sequence[Sequence[Tensor]], inputs: Tensors) -> background.Job:
    pairs = list(zip(outputs, inputs, strict=True))
    for parts, _ in pairs:
        _require_one_for_each_rank(backend, parts)

    def job() -> None:
        for parts, own in pairs:
            parts[backend.rank()].copy_(own.reshape(parts[backend.rank()].shape))
            for rank, part in enumerate(parts):
                _broadcast(backend, part, rank)

    return job


def _reduce_scatter(
    backend: Any, outputs: Tensors, inputs: Sequence[Sequence[Tensor]], boxed: Boxed
) -> background.Job:
    pairs, reduction = list(zip(outputs, inputs, strict=True)), _reduction_of(boxed)
    for _, parts in pairs:
        _require_one_for_each_rank(backend, parts)

    def job() -> None:
        for own, parts in pairs:
            totals = [_all_reduce(backend, part.clone(), reduction) for part in parts]
            own.copy_(totals[backend.rank()].view(own.shape))

    return job


def _exchange(backend: Any, outgoing: dict[int, Tensor], incoming: dict[int, Tensor], is_async: bool) -> Any:
    return _run(
        backend, is_async, list(incoming.values()), lambda: host.exchange(backend, outgoing, incoming)
    )


def _require_one_for_each_rank(backend: Any, parts: Sequence[Tensor]) -> None:
    if len(parts) != backend.size():
        raise ValueError(f"expected a tensor for each of {backend.size()} ranks, but got {len(parts)}")


def _parts_of(backend: Any, whole: Tensor, like: Tensor) -> Sequence[Tensor]:
    if whole.numel() != backend.size() * like.numel():
        raise ValueError(f"expected {backend.size()} times {like.numel()} elements, but got {whole.numel()}")
    if whole.dtype != like.dtype:
        raise TypeError(f"expected tensors of one type, but got {whole.dtype} and {like.dtype}")
    return whole.view(backend.size(), *like.shape).unbind()


@implements(c10d.broadcast_.default)
def broadcast(
    tensors: Tensors, group: Boxed, root: int, root_tensor: int, is_async: bool = True, *_: object
) -> Any:
    [tensor], backend = tensors, _backend(group)
    return tensors, _run(backend, is_async, tensors, lambda: _broadcast(backend, tensor, root))


@implements(c10d.allreduce_.default)
def all_reduce(tensors: Tensors, group: Boxed, boxed: Boxed, sparse_indices: object, *how: Any) -> Any:
    return tensors, all_reduce_each(tensors, group, boxed, *how)


@implements(c10d.allreduce_coalesced_.default)
def all_reduce_each(tensors: Tensors, group: Boxed, boxed: Boxed, is_async: bool = True, *_: object) -> Any:
    backend, reduction = _backend(group), _reduction_of(boxed)
    return _run(
        backend, is_async, tensors, lambda: [_all_reduce(backend, each, reduction) for each in tensors]
    )


@implements(c10d.reduce_.default)
def reduce(
    tensors: Tensors,
    group: Boxed,
    boxed: Boxed,
    root: int,
    root_tensor: int,
    is_async: bool = True,
    *_: object,
) -> Any:
    [tensor], backend, reduction = tensors, _backend(group), _reduction_of(boxed)

    def job() -> None:
        _all_reduce(backend, tensor if backend.rank() == root else tensor.clone(), reduction)

    return _run(backend, is_async, tensors, job)


@implements(c10d.allgather_.default)
def all_gather(
    outputs: list[Tensors], inputs: Tensors, group: Boxed, is_async: bool = True, *_: object
) -> Any:
    [parts], backend = outputs, _backend(group)
    return outputs, _run(backend, is_async, parts, _all_gather(backend, outputs, inputs))


@implements(c10d.allgather_coalesced_.default)
def all_gather_each(outputs: list[Tensors], inputs: Tensors, group: Boxed, is_async: bool = True) -> Any:
    backend = _backend(group)
    job = _all_gather(backend, list(zip(*outputs, strict=True)), inputs)
    return _run(backend, is_async, [part for parts in outputs for part in parts], job)


@implements(c10d._allgather_base_.default)
def all_gather_into_tensor(
    whole: Tensor, own: Tensor, group: Boxed, is_async: bool = True, *_: object
) -> Any:
    return whole, all_gather_each_into_tensor([whole], [own], group, is_async)


@implements(c10d.allgather_into_tensor_coalesced_.default)
def all_gather_each_into_tensor(
    outputs: Tensors, inputs: Tensors, group: Boxed, is_async: bool = True
) -> Any:
    backend = _backend(group)
    parts = [_parts_of(backend, whole, own) for whole, own in zip(outputs, inputs, strict=True)]
    return _run(backend, is_async, outputs, _all_gather(backend, parts, inputs))


@implements(c10d.reduce_scatter_.default)
def reduce_scatter(
    outputs: Tensors, inputs: list[Tensors], group: Boxed, boxed: Boxed, is_async: bool = True, *_: object
) -> Any:
    backend = _backend(group)
    return outputs, _run(backend, is_async, outputs, _reduce_scatter(backend, outputs, inputs, boxed))


@implements(c10d._reduce_scatter_base_.default)
def reduce_scatter_tensor(own: Tensor, whole: Tensor, group: Boxed, boxed: Boxed, *how: Any) -> Any:
    return own, reduce_scatter_each_tensor([own], [whole], group, boxed, *how)


@implements(c10d.reduce_scatter_tensor_coalesced_.default)
def reduce_scatter_each_tensor(
    outputs: Tensors, inputs: Tensors, group: Boxed, boxed: Boxed, is_async: bool = True, *_: object
) -> Any:
    backend = _backend(group)
    parts = [_parts_of(backend, whole.contiguous(), own) for own, whole in zip(outputs, inputs, strict=True)]
    return _run(backend, is_async, outputs, _reduce_scatter(backend, outputs, parts, boxed))


@implements(c10d.gather_.default)
def gather(
    outputs: list[Tensors], inputs: Tensors, group: Boxed, root: int, is_async: bool = True, *_: object
) -> Any:
    parts = outputs[0] if outputs else []
    return _exchange(_backend(group), {root: inputs[0]}, dict(enumerate(parts)), is_async)


@implements(c10d.scatter_.default)
def scatter(
    outputs: Tensors, inputs: list[Tensors], group: Boxed, root: int, is_async: bool = True, *_: object
) -> Any:
    parts = inputs[0] if inputs else []
    return outputs, _exchange(_backend(group), dict(enumerate(parts)), {root: outputs[0]}, is_async)


@implements(c10d.alltoall_.default)
def all_to_all(outputs: Tensors, inputs: Tensors, group: Boxed, is_async: bool = True, *_: object) -> Any:
    backend = _backend(group)
    for parts in (outputs, inputs):
        _require_one_for_each_rank(backend, parts)
    return outputs, _exchange(backend, dict(enumerate(inputs)), dict(enumerate(outputs)), is_async)


@implements(c10d.alltoall_base_.default)
def all_to_all_single(
    output: Tensor,
    given: Tensor,
    group: Boxed,
    output_rows: list[int],
    given_rows: list[int],
    is_async: bool = True,
    *_: object,
) -> Any:
    backend = _backend(group)

    def split(whole: Tensor, rows: list[int]) -> dict[int, Tensor]:
        parts = whole.split_with_sizes(rows or [len(whole) // backend.size()] * backend.size())
        _require_one_for_each_rank(backend, parts)
        return dict(enumerate(parts))

    outgoing, incoming = split(given, given_rows), split(output, output_rows)
    return _run(backend, is_async, [output], lambda: host.exchange(backend, outgoing, incoming))


@implements(c10d.barrier.default)
def barrier(tensor: Tensor, group: Boxed, devices: object, is_async: bool = True, *_: object) -> Any:
    backend = _backend(group)

    def job() -> None:
        torch.cuda.current_stream().record_event().synchronize()
        backend.barrier().wait()

    return _run(backend, is_async, [], job)


@implements(c10d.send.default)
def send(tensors: Tensors, group: Boxed, rank: int, tag: int) -> Any:
    [tensor] = tensors
    return _messages.start(_backend(group).send([host.bytes_of(tensor)], rank, tag).wait, tensors)


@implements(c10d.recv_.default)
def receive(tensors: Tensors, group: Boxed, rank: int, tag: int) -> Any:
    [tensor] = tensors
    content = host.room_for(tensor)
    transfer = _backend(group).recv([content], rank, tag)

    def job() -> None:
        transfer.wait()
        host.fill(tensor, content)

    return _messages.start(job, tensors)


@implements(c10d.recv_any_source_.default)
def receive_from_any(*_: object) -> Any:
    raise NotImplementedError("as with NCCL, a tensor of the GPU can be received only from a given rank")
