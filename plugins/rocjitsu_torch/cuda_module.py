"""Makes `torch.cuda` that of a ROCm build, with the parts in runtime/."""

import types
from typing import Any

import torch

from rocjitsu_torch import hip, library, settings, waiting
from rocjitsu_torch.distributed import background
from rocjitsu_torch.patching import patch, set_for_other_threads
from rocjitsu_torch.runtime import (
    attention_backends,
    cudart,
    graph_trees,
    graphs,
    memory,
    peers,
    pools,
    profiling,
    refusals,
    sharing,
    streams,
    tensor_types,
)

_REAL_TIME_KHZ = 100_000  # the rate of the counter that a kernel reads


def supply_functions() -> None:
    """Fill in `torch._C` before `torch.cuda` is imported and looks at it. A CPU build has none of these."""
    parts: list[types.ModuleType] = [graph_trees, graphs, memory, peers, pools, profiling, sharing, streams]
    for part in parts:
        vars(torch._C).update(part.NATIVE)
    vars(torch._C).update(
        _CudaDeviceProperties=hip.DeviceProperties,
        _cudart=cudart,
        _cuda_beginAllocateToPool=refusals.refusing("allocating to a pool from all threads"),
        _cuda_init=_initialize,
        _cuda_isInBadFork=hip.is_in_bad_fork,
        _cuda_getArchFlags=lambda: settings.ARCH,
        _cuda_getCurrentBlasHandle=lambda: library.ask("blas_handle"),
        _cuda_getDeviceCount=hip.device_count,
        _cuda_getDevice=hip.current_device,
        _cuda_setDevice=lambda device: hip.call("hipSetDevice", device),
        _cuda_exchangeDevice=_exchange_device,
        _cuda_maybeExchangeDevice=lambda device: _exchange_device(device),  # Dynamo wants two functions
        _cuda_hasPrimaryContext=lambda device: torch.cuda.is_initialized(),
        _cuda_canDeviceAccessPeer=lambda *devices: bool(hip.ask("hipDeviceCanAccessPeer", *devices)),
        _cuda_sleep=_sleep,
        _cuda_synchronize=_synchronize,
    )


def pose_as_rocm_build() -> None:
    """Make the changes that must wait until torch is imported."""
    patch(torch.version, "hip", hip.version())
    patch(torch.version, "cuda", None)
    patch(torch._C, "_has_cuda", True)
    patch(torch._C, "_has_cudnn", False)
    patch(torch._C, "_accelerator_synchronizeDevice", lambda device: torch.cuda.synchronize(device))
    vars(torch.cuda)["_get_device_properties"] = hip.properties  # which a GPU build's start-up would add
    # ROCm's build asks amdsmi for these.
    patch(torch.cuda, "_device_count_amdsmi", hip.device_count)
    patch(torch.cuda, "clock_rate", _clock_rate)
    patch(torch.cuda, "device_memory_used", _device_memory_used)
    torch.backends.mha.set_fastpath_enabled(False)  # its fused layers have no kernels here
    _allocate_storages_as_tensors()
    _resize_storages_natively()
    for part in (attention_backends, graphs, profiling, refusals, sharing, tensor_types):
        part.install()


def supply_for_inductor(config: Any) -> None:
    """Code from `torch.compile` allocates and launches by short cuts that lead to NVIDIA's runtime."""
    patch(config, "use_static_cuda_launcher", False)
    set_for_other_threads(config, "use_static_cuda_launcher", False)
    patch(torch._C._dynamo.guards, "_empty_strided_cuda", empty_strided)


def empty_strided(size: tuple[int, ...], stride: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(size, stride, dtype=dtype, device="cuda")


def _initialize() -> None:
    hip.call("hipInit", 0)
    generators = [torch.Generator(f"cuda:{device}") for device in range(hip.device_count())]
    for generator in generators:
        generator.seed()
        library.call("add_default_generator", generator._cdata)  # type: ignore[attr-defined]
    patch(torch.cuda, "default_generators", tuple(generators))


def _exchange_device(device: int) -> int:
    if device < 0:
        return -1
    torch.cuda.init()
    previous = hip.current_device()
    hip.call("hipSetDevice", device)
    return previous


def _synchronize() -> None:
    waiting.refuse_in_capture("torch.cuda.synchronize")
    background.drain_all()
    hip.call("hipDeviceSynchronize")


def _sleep(cycles: int) -> None:
    """Keep the current stream busy for as long as a card would take for so many cycles."""
    from rocjitsu_torch import handwritten

    ticks = int(cycles) * _REAL_TIME_KHZ // torch.cuda.get_device_properties().clock_rate
    handwritten.launch("spin", 1, handwritten.scalar(ticks, "i64"))


def _clock_rate(device: Any = None) -> int:
    """The advertised clock rate, in MHz."""
    return int(torch.cuda.get_device_properties(device).clock_rate // 1000)


def _device_memory_used(device: Any = None) -> int:
    free, total = torch.cuda.mem_get_info(device)
    return total - free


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

    patch(torch.UntypedStorage, "__new__", staticmethod(new))


def _resize_storages_natively() -> None:
    """FSDP frees its parameters by resizing their storages, which asks no registered allocator either."""
    resize_elsewhere = torch.UntypedStorage.resize_

    def resize(storage: torch.UntypedStorage, size: int) -> Any:
        if not storage.is_cuda:
            return resize_elsewhere(storage, size)
        if size < 0:
            raise RuntimeError(f"a storage cannot have {size} bytes")
        library.call("resize_storage", storage._cdata, size)
        return storage

    patch(torch.UntypedStorage, "resize_", resize)
