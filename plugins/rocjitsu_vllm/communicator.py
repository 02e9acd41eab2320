"""vLLM's collectives for a PyTorch that need not have RCCL."""

from vllm.distributed.device_communicators.base_device_communicator import DeviceCommunicatorBase
from vllm.distributed.device_communicators.cuda_communicator import CudaCommunicator


class TorchCommunicator(CudaCommunicator):
    """vLLM's own communicator, with `torch.distributed` also where that insists on calling RCCL itself."""

    broadcast = DeviceCommunicatorBase.broadcast
    reduce_scatter = DeviceCommunicatorBase.reduce_scatter
