"""The operations of the `c10d` namespace, to which Python, DDP's reducer and functional collectives all lead.

All but `send` and `recv_` have queued their whole work when they return.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import ProcessGroup, ReduceOp

from rocjitsu_torch.distributed import host, rccl
from rocjitsu_torch.ops.registry import implements

c10d = torch.ops.c10d

Tensors = list[Tensor]
Boxed = torch.ScriptObject  # a group, a kind of reduction or a piece of work


def _backend(group: Boxed) -> Any:
    return ProcessGroup.unbox(group)._get_backend(torch.device("cuda"))


def _work_of(future: torch.futures.Future[Tensors]) -> Any:
    return vars(torch._C._distributed_c10d)["_create_work_from_future"](future).boxed()


def _done(results: Sequence[Tensor]) -> Any:
    future: torch.futures.Future[Tensors] = torch.futures.Future()
    future.set_result(list(results))
    return _work_of(future)


def _broadcast(backend: Any, tensor: Tensor, root: int) -> None:
    (rccl if rccl.serves(backend) else host).broadcast(backend, tensor, root)


def _all_reduce(backend: Any, tensor: Tensor, boxed: Boxed) -> Tensor:
    reduction = ReduceOp.RedOpType(boxed.op()).name  # type: ignore[attr-defined]
    if reduction == "PREMUL_SUM":
        raise NotImplementedError("rocjitsu's PyTorch plugin does not support PREMUL_SUM")
    is_average = reduction == "AVG"
    combination = "SUM" if is_average else reduction
    carrier = rccl if rccl.serves(backend) and rccl.can_reduce(tensor, combination) else host
    carrier.all_reduce(backend, tensor, combination)
    if is_average:
        tensor.div_(backend.size(), rounding_mode=None if tensor.is_floating_point() else "trunc")
    return tensor


def _all_gather(backend: Any, parts: Sequence[Tensor], own: Tensor) -> None:
    _require_one_for_each_rank(backend, parts)
    parts[backend.rank()].copy_(own.reshape(parts[backend.rank()].shape))
    for rank, part in enumerate(parts):
        _broadcast(backend, part, rank)


def _reduce_scatter(backend: Any, own: Tensor, parts: Sequence[Tensor], reduction: Boxed) -> None:
    _require_one_for_each_rank(backend, parts)
    totals = [_all_reduce(backend, part.clone(), reduction) for part in parts]
    own.copy_(totals[backend.rank()].view(own.shape))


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
def broadcast(tensors: Tensors, group: Boxed, root: int, *_: object) -> Any:
    [tensor] = tensors
    _broadcast(_backend(group), tensor, root)
    return tensors, _done(tensors)


@implements(c10d.allreduce_.default)
def all_reduce(tensors: Tensors, group: Boxed, reduction: Boxed, *_: object) -> Any:
    return tensors, all_reduce_each(tensors, group, reduction)


@implements(c10d.allreduce_coalesced_.default)
def all_reduce_each(tensors: Tensors, group: Boxed, reduction: Boxed, *_: object) -> Any:
    return _done([_all_reduce(_backend(group), tensor, reduction) for tensor in tensors])


@implements(c10d.reduce_.default)
def reduce(tensors: Tensors, group: Boxed, reduction: Boxed, root: int, *_: object) -> Any:
    [tensor], backend = tensors, _backend(group)
    _all_reduce(backend, tensor if backend.rank() == root else tensor.clone(), reduction)
    return _done(tensors)


@implements(c10d.allgather_.default)
def all_gather(outputs: list[Tensors], inputs: Tensors, group: Boxed, *_: object) -> Any:
    [parts], [own] = outputs, inputs
    _all_gather(_backend(group), parts, own)
    return outputs, _done(parts)


@implements(c10d.allgather_coalesced_.default)
def all_gather_each(outputs: list[Tensors], inputs: Tensors, group: Boxed, *_: object) -> Any:
    for parts, own in zip(zip(*outputs, strict=True), inputs, strict=True):
        _all_gather(_backend(group), parts, own)
    return _done([part for parts in outputs for part in parts])


@implements(c10d._allgather_base_.default)
def all_gather_into_tensor(whole: Tensor, own: Tensor, group: Boxed, *_: object) -> Any:
    return whole, all_gather_each_into_tensor([whole], [own], group)


@implements(c10d.allgather_into_tensor_coalesced_.default)
def all_gather_each_into_tensor(outputs: Tensors, inputs: Tensors, group: Boxed, *_: object) -> Any:
    backend = _backend(group)
    for whole, own in zip(outputs, inputs, strict=True):
        _all_gather(backend, _parts_of(backend, whole, own), own)
    return _done(outputs)


@implements(c10d.reduce_scatter_.default)
def reduce_scatter(
    outputs: Tensors, inputs: list[Tensors], group: Boxed, reduction: Boxed, *_: object
) -> Any:
    [own], [parts] = outputs, inputs
    _reduce_scatter(_backend(group), own, parts, reduction)
    return outputs, _done(outputs)


@implements(c10d._reduce_scatter_base_.default)
def reduce_scatter_tensor(own: Tensor, whole: Tensor, group: Boxed, reduction: Boxed, *_: object) -> Any:
    return own, reduce_scatter_each_tensor([own], [whole], group, reduction)


@implements(c10d.reduce_scatter_tensor_coalesced_.default)
def reduce_scatter_each_tensor(
    outputs: Tensors, inputs: Tensors, group: Boxed, reduction: Boxed, *_: object
) -> Any:
    backend = _backend(group)
    for own, whole in zip(outputs, inputs, strict=True):
        _reduce_scatter(backend, own, _parts_of(backend, whole.contiguous(), own), reduction)
    return _done(outputs)


@implements(c10d.gather_.default)
def gather(outputs: list[Tensors], inputs: Tensors, group: Boxed, root: int, *_: object) -> Any:
    parts = outputs[0] if outputs else []
    host.exchange(_backend(group), {root: inputs[0]}, dict(enumerate(parts)))
    return _done(parts)


@implements(c10d.scatter_.default)
def scatter(outputs: Tensors, inputs: list[Tensors], group: Boxed, root: int, *_: object) -> Any:
    parts = inputs[0] if inputs else []
    host.exchange(_backend(group), dict(enumerate(parts)), {root: outputs[0]})
    return outputs, _done(outputs)


@implements(c10d.alltoall_.default)
def all_to_all(outputs: Tensors, inputs: Tensors, group: Boxed, *_: object) -> Any:
    backend = _backend(group)
    for parts in (outputs, inputs):
        _require_one_for_each_rank(backend, parts)
    host.exchange(backend, dict(enumerate(inputs)), dict(enumerate(outputs)))
    return outputs, _done(outputs)


@implements(c10d.alltoall_base_.default)
def all_to_all_single(
    output: Tensor, given: Tensor, group: Boxed, output_rows: list[int], given_rows: list[int], *_: object
) -> Any:
    def split(whole: Tensor, rows: list[int]) -> Tensors:
        ranks = _backend(group).size()
        return list(whole.split_with_sizes(rows or [len(whole) // ranks] * ranks))

    all_to_all(split(output, output_rows), split(given, given_rows), group)
    return _done([output])


@implements(c10d.barrier.default)
def barrier(tensor: Tensor, group: Boxed, *_: object) -> Any:
    torch.cuda.synchronize(tensor.device)
    _backend(group).barrier().wait()
    return _done([])


@implements(c10d.send.default)
def send(tensors: Tensors, group: Boxed, rank: int, tag: int) -> Any:
    [tensor] = tensors
    return _once_transferred(_backend(group).send([host.bytes_of(tensor)], rank, tag), lambda: tensor)


@implements(c10d.recv_.default)
def receive(tensors: Tensors, group: Boxed, rank: int, tag: int) -> Any:
    [tensor] = tensors
    content = host.room_for(tensor)
    transfer = _backend(group).recv([content], rank, tag)
    return _once_transferred(transfer, lambda: host.fill(tensor.data, content))


@implements(c10d.recv_any_source_.default)
def receive_from_any(*_: object) -> Any:
    raise NotImplementedError("as with NCCL, a tensor of the GPU can be received only from a given rank")


def _once_transferred(transfer: Any, finish: Callable[[], Tensor]) -> Any:
    """Gloo cannot call back for a single message, so a thread waits for it."""
    future: torch.futures.Future[Tensors] = torch.futures.Future()

    def wait() -> None:
        try:
            transfer.wait()
            future.set_result([finish()])
        except Exception as error:
            future.set_exception(error)  # type: ignore[arg-type]

    threading.Thread(target=wait, daemon=True).start()
    return _work_of(future)
