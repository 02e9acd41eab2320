"""What `torch.cuda.cudart()` returns: a few functions of HIP, under CUDA's names. Each returns its status."""

import torch

from rocjitsu_torch import hip


class cudaError(int):
    success = 0


def cudaGetErrorString(status: int) -> str:
    return hip.describe(status)


def cudaMemGetInfo(device: int) -> tuple[int, int]:
    return torch._C._accelerator_getMemoryInfo(device)


def cudaHostRegister(address: int, size: int, flags: int) -> cudaError:
    return cudaError(hip.status_of("hipHostRegister", address, size, flags))


def cudaHostUnregister(address: int) -> cudaError:
    return cudaError(hip.status_of("hipHostUnregister", address))


def cudaStreamCreate(place: int) -> cudaError:
    return cudaError(hip.status_of("hipStreamCreate", place))


def cudaStreamDestroy(stream: int) -> cudaError:
    return cudaError(hip.status_of("hipStreamDestroy", stream))


def cudaProfilerStart() -> cudaError:
    """No outside profiler listens."""
    return cudaError(cudaError.success)


cudaProfilerStop = cudaProfilerStart
