"""Carrying tensors between ranks by way of the host, which only moves their bytes."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

# Of the messages that make up a collective. It is far from any that an application would choose.
_OWN_TAG = 2**31 - 2

_COMBINATIONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "SUM": torch.add,
    "PRODUCT": torch.mul,
    "MAX": torch.maximum,
    "MIN": torch.minimum,
    "BAND": torch.bitwise_and,
    "BOR": torch.bitwise_or,
    "BXOR": torch.bitwise_xor,
}


def bytes_of(tensor: Tensor) -> Tensor:
    return tensor.cpu().flatten().contiguous().view(torch.uint8) if tensor.numel() else room_for(tensor)


def room_for(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.nbytes, dtype=torch.uint8, device="cpu")


def fill(tensor: Tensor, content: Tensor) -> Tensor:
    return tensor.copy_(content.view(tensor.dtype).view(tensor.shape)) if tensor.numel() else tensor


def broadcast(gloo: Any, tensor: Tensor, root: int) -> None:
    content = bytes_of(tensor) if gloo.rank() == root else room_for(tensor)
    gloo.broadcast(content, root).wait()
    if gloo.rank() != root:
        fill(tensor, content)


def all_reduce(gloo: Any, tensor: Tensor, combination: str) -> None:
    """Each rank's GPU combines all the parts, and in the same order, so all get the same bits."""
    contents = [room_for(tensor) for _ in range(gloo.size())]
    gloo.allgather([contents], [bytes_of(tensor)]).wait()
    parts = (fill(torch.empty_like(tensor), content) for content in contents)
    tensor.copy_(functools.reduce(_COMBINATIONS[combination], parts))


def exchange(gloo: Any, outgoing: Mapping[int, Tensor], incoming: Mapping[int, Tensor]) -> None:
    """Send to some ranks and receive from some, this one included."""
    own = gloo.rank()
    sent = {rank: bytes_of(tensor) for rank, tensor in outgoing.items()}
    received = {rank: sent[own] if rank == own else room_for(tensor) for rank, tensor in incoming.items()}
    transfers = [gloo.recv([content], rank, _OWN_TAG) for rank, content in received.items() if rank != own]
    transfers += [gloo.send([content], rank, _OWN_TAG) for rank, content in sent.items() if rank != own]
    for transfer in transfers:
        transfer.wait()
    for rank, tensor in incoming.items():
        fill(tensor, received[rank])
