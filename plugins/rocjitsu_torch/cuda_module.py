"""What `torch.cuda` expects from the native part of a ROCm build."""

import os
import types
from typing import Any

import torch

from rocjitsu_torch import hip, library, settings, streams

_MARKING_FUNCTIONS = ("markA", "rangePushA", "rangePop", "rangeStartA", "rangeEnd")

_in_bad_fork = False


class _Graph:
    def __new__(cls, *arguments: object) -> "_Graph":
        raise NotImplementedError("rocjitsu's PyTorch plugin does not support CUDA graphs")


def _ignore(*arguments: object) -> int:
    return 0


def supply_functions() -> None:
    """Fill in `torch._C` before `torch.cuda` is imported and looks at it."""
    vars(torch._C).update(
        _CUDAGraph=_Graph,
        _graph_pool_handle=_Graph,
        _CudaDeviceProperties=hip.DeviceProperties,
        _CudaEventBase=streams.EventBase,
        _CudaStreamBase=streams.StreamBase,
        _cuda_init=_initialize,
        _cuda_isInBadFork=lambda: _in_bad_fork,
        _cuda_getArchFlags=lambda: settings.ARCH,
        _cuda_getDeviceCount=hip.device_count,
        _cuda_getDevice=hip.current_device,
        _cuda_setDevice=lambda device: hip.call("hipSetDevice", device),
        _cuda_exchangeDevice=_exchange_device,
        _cuda_maybeExchangeDevice=lambda device: _exchange_device(device),  # Dynamo wants two functions
        _cuda_hasPrimaryContext=lambda device: torch.cuda.is_initialized(),
        _cuda_canDeviceAccessPeer=lambda *devices: bool(hip.ask("hipDeviceCanAccessPeer", *devices)),
        _cuda_synchronize=lambda: hip.call("hipDeviceSynchronize"),
        _cuda_getCurrentStream=streams.current,
        _cuda_getDefaultStream=streams.default,
        _cuda_setStream=streams.set_current,
        _cuda_getCurrentRawStream=lambda device: streams.StreamBase.cuda_stream,
        _cuda_isCurrentStreamCapturing=lambda: False,
        _cuda_getAllocatorBackend=lambda: "native",
        _cuda_emptyCache=torch._C._accelerator_emptyCache,
        _cuda_memoryStats=torch._C._accelerator_getDeviceStats,
        _cuda_resetAccumulatedMemoryStats=torch._C._accelerator_resetAccumulatedStats,
        _cuda_resetPeakMemoryStats=torch._C._accelerator_resetPeakStats,
        # No profiler listens to marks.
        _nvtx=types.SimpleNamespace(**dict.fromkeys(_MARKING_FUNCTIONS, _ignore)),
        # There are no such workspaces, shared blocks or caches to free.
        _cuda_clearCublasWorkspaces=lambda: None,
        _cuda_ipc_collect=lambda: None,
        _host_emptyCache=lambda: None,
        _accelerator_emptyHostCache=lambda: None,
    )


def pose_as_rocm_build() -> None:
    """The rest, once torch is imported."""
    vars(torch.version).update(hip=hip.version(), cuda=None)
    vars(torch._C).update(_has_cuda=True, _has_cudnn=False)
    vars(torch.cuda).update(
        _cudart=types.SimpleNamespace(cudaMemGetInfo=torch._C._accelerator_getMemoryInfo),
        _get_device_properties=hip.properties,
        _device_count_amdsmi=hip.device_count,
    )
    torch.backends.mha.set_fastpath_enabled(False)  # its fused layers have no kernels here
    _allocate_storages_as_tensors()
    _resize_storages_natively()


def supply_for_inductor(config: Any) -> None:
    """Code from `torch.compile` allocates and launches by short cuts that lead to NVIDIA's runtime."""
    config.use_static_cuda_launcher = False
    vars(torch._C._dynamo.guards)["_empty_strided_cuda"] = empty_strided


def empty_strided(size: tuple[int, ...], stride: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")


def _initialize() -> None:
    hip.call("hipInit", 0)
    generators = [torch.Generator(f"cuda:{device}") for device in range(hip.device_count())]
    for generator in generators:
        generator.seed()
        library.add_default_generator(generator._cdata)  # type: ignore[attr-defined]
    vars(torch.cuda)["default_generators"] = tuple(generators)
    os.register_at_fork(after_in_child=_note_bad_fork)


def _note_bad_fork() -> None:
    global _in_bad_fork
    _in_bad_fork = True


def _exchange_device(device: int) -> int:
    if device < 0:
        return -1
    torch.cuda.init()
    previous = hip.current_device()
    hip.call("hipSetDevice", device)
    return previous


def _allocate_storages_as_tensors() -> None:
    """The constructor of a storage, which `torch.load` and `deepcopy` use, asks no registered allocator."""
    construct = torch.UntypedStorage.__new__

    def new(cls: type[torch.UntypedStorage], *arguments: Any, **options: Any) -> torch.UntypedStorage:
        device = options.get("device")
        if device is None or torch.device(device).type != "cuda":
            return construct(cls, *arguments, **options)
        [content] = arguments or [0]
        create = torch.empty if isinstance(content, int) else torch.tensor
        return create(content, dtype=torch.uint8, device=device).untyped_storage()

    torch.UntypedStorage.__new__ = staticmethod(new)  # type: ignore[method-assign, assignment]


def _resize_storages_natively() -> None:
    """FSDP frees its parameters by resizing their storages, which asks no registered allocator either."""
    resize_elsewhere = torch.UntypedStorage.resize_

    def resize(storage: torch.UntypedStorage, size: int) -> Any:
        if not storage.is_cuda:
            return resize_elsewhere(storage, size)
        if size < 0:
            raise RuntimeError(f"a storage cannot have {size} bytes")
        library.resize_storage(storage._cdata, size)
        return storage

    torch.UntypedStorage.resize_ = resize  # type: ignore[method-assign, assignment]
