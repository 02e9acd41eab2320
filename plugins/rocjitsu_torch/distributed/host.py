"""Carrying tensors between ranks by way of the host, which only moves their bytes.

Collectives are made of gloo's messages. Gloo's own collectives would have to keep one order with those that
the application starts on tensors of the CPU.
"""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch import hip

# Tags of the messages that make up a collective. They are far from any that an application would choose.
_TAG, _TAG_IN_GRAPHS = 2**31 - 2, 2**31 - 3
_RELAXED_CAPTURE = 2

COMBINATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}

# They are kept for good, since a replay can outlast its graph.
_buffers_of_graphs: list[object] = []


def broadcast(gloo: Any, tensor: Tensor, root: int) -> None:
    if gloo.rank() == root:
        exchange(gloo, {rank: tensor for rank in range(gloo.size()) if rank != root}, {})
    else:
        exchange(gloo, {}, {root: tensor})


def all_reduce(gloo: Any, tensor: Tensor, combination: str) -> None:
    """Each rank's GPU combines all the parts, and in the same order, so all get the same bits."""
    others = {rank: torch.empty_like(tensor) for rank in range(gloo.size()) if rank != gloo.rank()}
    exchange(gloo, dict.fromkeys(others, tensor), others)
    parts = (others.get(rank, tensor) for rank in range(gloo.size()))
    tensor.copy_(functools.reduce(COMBINATIONS[combination], parts))


def exchange(gloo: Any, outgoing: Mapping[int, Tensor], incoming: Mapping[int, Tensor]) -> None:
    """Send to some ranks and receive from some, this one included."""
    own, download_once = gloo.rank(), functools.cache(download)
    sent = {rank: download_once(tensor) for rank, tensor in outgoing.items()}
    received = {rank: sent[own] if rank == own else buffer_for(tensor) for rank, tensor in incoming.items()}
    to_others, from_others = ({rank: each[rank] for rank in each if rank != own} for each in (sent, received))

    def transfer() -> None:
        messages = [gloo.recv([buffer], rank, _TAG) for rank, buffer in from_others.items()]
        messages += [gloo.send([buffer], rank, _TAG) for rank, buffer in to_others.items()]
        for message in messages:
            complete(gloo, message)

    if torch.cuda.is_current_stream_capturing():
        _buffers_of_graphs.append((sent, received))
        _capture_messages(gloo, to_others, from_others)
    else:
        in_stream_order(transfer)
    for rank, tensor in incoming.items():
        upload(tensor, received[rank])


def complete(gloo: Any, message: Any) -> None:
    """Left to itself, a message would keep the timeout that its group had at first."""
    message.wait(gloo.options._timeout)


def buffer_for(tensor: Tensor) -> Tensor:
    """It is pinned, so that a graph can hold its copies and `set_sync_debug_mode` does not report them."""
    with _relaxed_capture():
        return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)


def download(tensor: Tensor) -> Tensor:
    """Queue a copy to a new buffer."""
    return buffer_for(tensor).copy_(tensor.resolve_conj().resolve_neg().contiguous(), non_blocking=True)


def upload(tensor: Tensor, buffer: Tensor) -> None:
    tensor.copy_(buffer.to(tensor.device, non_blocking=True).view(tensor.shape))


def in_stream_order(step: Callable[[], object]) -> None:
    """Run a step on the host after what the current stream has been given."""
    torch.cuda.current_stream().record_event().synchronize()
    step()


def _capture_messages(gloo: Any, sent: Mapping[int, Tensor], received: Mapping[int, Tensor]) -> None:
    """Add a host node that transfers them at each replay. It is native/messages.cpp, which needs no GIL."""
    group: Any = vars(torch._C._distributed_c10d)["ProcessGroup"](gloo.rank(), gloo.size())
    group._register_backend(torch.device("cpu"), group.BackendType.GLOO, gloo)
    torch.ops.rocjitsu.queue_messages(
        group.boxed(),
        list(received.values()),
        list(received),
        list(sent.values()),
        list(sent),
        _TAG_IN_GRAPHS,
    )


@contextlib.contextmanager
def _relaxed_capture() -> Iterator[None]:
    """The allocator of pinned memory queries events, which a capture would forbid."""
    mode = ctypes.c_int(_RELAXED_CAPTURE)
    hip.call("hipThreadExchangeStreamCaptureMode", ctypes.byref(mode))
    try:
        yield
    finally:
        hip.call("hipThreadExchangeStreamCaptureMode", ctypes.byref(mode))
