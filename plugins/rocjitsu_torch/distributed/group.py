"""A process group, as the operations on tensors of the GPU see it."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch.distributed import background

_schedulers: weakref.WeakKeyDictionary[Any, background.Scheduler] = weakref.WeakKeyDictionary()


class Group:
    """A group's ranks, the gloo backend that connects them, and the scheduler of its jobs."""

    def __init__(self, boxed: torch.ScriptObject) -> None:
        # A job refers to this, so the group keeps its scheduler for as long as it has jobs.
        self._group = torch._C._distributed_c10d.ProcessGroup.unbox(boxed)
        self.backend: Any = self._group._get_backend(torch.device("cuda"))
        self.rank: int = self.backend.rank()
        self.size: int = self.backend.size()
        self.is_nccl = is_nccl(self._group)
        if self._group not in _schedulers:
            _schedulers[self._group] = background.Scheduler(ends_on_failure=self.is_nccl)
        self.scheduler = _schedulers[self._group]

    def run(self, job: background.Job, results: Sequence[Tensor], is_async: bool) -> Any:
        """Carry out a collective after the group's earlier ones. Returns its boxed `Work`."""
        if is_async and not torch.cuda.is_current_stream_capturing():
            return self.scheduler.start(job, results)
        self.scheduler.drain()
        job()
        return background.finished_work(results)

    def require_rank(self, rank: int) -> None:
        if rank not in range(self.size):
            raise ValueError(f"invalid rank {rank} in a group of {self.size}")

    def require_parts(self, parts: Sequence[Tensor], own: Tensor | None = None) -> None:
        """There must be a part for each rank, and this rank's must match `own`."""
        if len(parts) != self.size:
            raise ValueError(f"expected a tensor for each of {self.size} ranks, but got {len(parts)}")
        if own is None:
            return
        if others := {part.dtype for part in parts} - {own.dtype}:
            raise TypeError(f"expected tensors of one type, but got {others.pop()} and {own.dtype}")
        if (count := parts[self.rank].numel()) != own.numel():
            raise ValueError(f"expected {own.numel()} elements in this rank's part, but got {count}")

    def split(self, whole: Tensor, like: Tensor) -> Sequence[Tensor]:
        """Views of `whole`, one for each rank."""
        if whole.numel() != self.size * like.numel():
            raise ValueError(f"expected {self.size} times {like.numel()} elements, but got {whole.numel()}")
        return whole.view(self.size, *like.shape).unbind()


def is_nccl(process_group: Any) -> bool:
    """Whether the group, or the one that it was split from, was asked for as "nccl"."""
    return bool(process_group._get_backend_name() == "nccl")


def drain(process_group: Any) -> None:
    """Wait for the collectives on tensors of the GPU that the group has started."""
    if scheduler := _schedulers.get(process_group):
        scheduler.drain()
