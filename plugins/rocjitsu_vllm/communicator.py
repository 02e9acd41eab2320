"""Tensor parallelism for a PyTorch without RCCL: the host carries the data, and the GPUs add it up."""

import torch
from torch import Tensor
from vllm.distributed.device_communicators.base_device_communicator import DeviceCommunicatorBase


class HostCommunicator(DeviceCommunicatorBase):
    def all_reduce(self, input_: Tensor) -> Tensor:
        return torch.stack(self._exchange(input_)).sum(0, dtype=input_.dtype)

    def all_gather(self, input_: Tensor, dim: int = -1) -> Tensor:
        return torch.cat(self._exchange(input_), dim)

    def gather(self, input_: Tensor, dst: int = 0, dim: int = -1) -> Tensor | None:
        whole = self.all_gather(input_, dim)
        return whole if self.rank_in_group == dst else None

    def reduce_scatter(self, input_: Tensor, dim: int = -1) -> Tensor:
        return self.all_reduce(input_).chunk(self.world_size, dim)[self.rank_in_group].contiguous()

    def _exchange(self, own: Tensor) -> list[Tensor]:
        """Every rank's tensor, on this rank's GPU."""
        sent = own.cpu().contiguous()
        received = [torch.empty_like(sent) for _ in range(self.world_size)]
        torch.distributed.all_gather(received, sent, group=self.cpu_group)
        return [part.to(own.device) for part in received]
