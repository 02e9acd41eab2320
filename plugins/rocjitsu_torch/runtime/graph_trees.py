"""What `torch.compile(mode="reduce-overhead")` needs to move a pool between the states of its graphs."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from rocjitsu_torch import library
from rocjitsu_torch.runtime.pools import PoolId


class _Checkpoint(NamedTuple):
    pool: PoolId
    in_use: dict[int, int]  # bytes by address


def _checkpoint(device: int, pool: PoolId) -> _Checkpoint:
    blocks = [block for block in library.describe_memory()["blocks"] if tuple(block["pool"]) == pool]
    in_use = {
        block["address"]: block["requested"] for block in blocks if block["state"] == "active_allocated"
    }
    return _Checkpoint(pool, in_use)


def _restore(device: int, checkpoint: _Checkpoint, stale: Iterable[int], owners: Iterable[int] = ()) -> None:
    """Resets a pool to a checkpoint. The `stale` storages lose their blocks, and `owners` regain theirs."""
    for storage in stale:
        library.ask("disown_block", storage)
    for address in _checkpoint(device, checkpoint.pool).in_use:
        library.call("free_block", address)
    for address, size in checkpoint.in_use.items():
        library.call("take_block_again", address, size)
    for storage in set(owners):
        library.call("own_block", storage)


def _free_storage(storage: int) -> None:
    if not library.ask("owns_block", storage):
        raise RuntimeError("Expected standard deleter")
    library.call("free_block", library.ask("disown_block", storage))


def _tensor_on(metadata: dict[str, Any], storage: torch.UntypedStorage) -> torch.Tensor:
    geometry = metadata["storage_offset"], metadata["size"], metadata["stride"]
    with torch._C._DisableTorchDispatch(), torch._C._AutoDispatchBelowADInplaceOrView():
        return torch.empty(0, dtype=metadata["dtype"], device=storage.device).set_(storage, *geometry)


def _are_at(tensors: Sequence[Any], addresses: Sequence[int | None], indices: Iterable[int]) -> bool:
    return all(tensors[index].data_ptr() == addresses[index] for index in indices)


NATIVE = {
    "_construct_CUDA_Tensor_From_Storage_And_Metadata": _tensor_on,
    "_cuda_checkPoolLiveAllocations": lambda device, pool, live: (
        _checkpoint(device, pool).in_use.keys() == live
    ),
    "_cuda_CUDAAllocator_AllocatorState": _Checkpoint,
    "_cuda_getCheckpointState": _checkpoint,
    "_cuda_setCheckpointPoolState": _restore,
    "_free_And_Remove_DeleterFn": _free_storage,
    "_has_Standard_Deleter": lambda storage: bool(library.ask("owns_block", storage)),
    "_set_storage_access_error_msg": lambda tensor, reason: library.call(
        "set_tensor_access_error", tensor._cdata, reason
    ),
    "_set_storage_data_ptr_access_error_msg": lambda storage, why: library.call(
        "set_storage_access_error", storage, why
    ),
    "_tensors_data_ptrs_at_indices_equal": _are_at,
    # Convolutions are never benchmarked, and rocBLAS keeps its own workspaces.
    "_cuda_clearCublasWorkspaces": lambda: None,
    "_cuda_get_conv_benchmark_empty_cache": lambda: False,
    "_cudnn_set_conv_benchmark_empty_cache": lambda enabled: None,
}
