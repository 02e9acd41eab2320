"""Tensors that `torch.multiprocessing` shares between processes, through HIP's IPC handles.

The sender keeps a block while its lease, a file in the run's folder, says that a receiver may use it.
"""

import ctypes
import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

import torch

from rocjitsu_torch import hip, library, settings
from rocjitsu_torch.patching import patch

_LAZY_PEER_ACCESS = 1

_exported: dict[Path, torch.UntypedStorage] = {}
_opened: "weakref.WeakValueDictionary[bytes, _Mapping]" = weakref.WeakValueDictionary()


class _Mapping:
    """Another process's block. HIP opens each only once."""

    def __init__(self, handle: bytes, device: int) -> None:
        with torch.cuda.device(device):
            given = hip.IpcHandle.from_buffer_copy(handle)
            self.address = hip.create("hipIpcOpenMemHandle", given, _LAZY_PEER_ACCESS)
        weakref.finalize(self, hip.destroy, "hipIpcCloseMemHandle", self.address).atexit = False


def install() -> None:
    patch(torch.UntypedStorage, "_share_cuda_", _export)
    patch(torch.UntypedStorage, "_new_shared_cuda", staticmethod(_import))
    patch(torch.UntypedStorage, "_release_ipc_counter_cuda", staticmethod(_end_lease))


def collect() -> None:
    """Let go of the blocks that no receiver uses any more."""
    for lease in [lease for lease in list(_exported) if not lease.exists()]:
        _exported.pop(lease, None)


def _export(storage: torch.UntypedStorage) -> tuple[Any, ...]:
    """Returns the arguments of `_import`."""
    device = storage.device.index
    if not storage.nbytes():
        return device, None, 0, 0, None, 0, None, False
    if not library.ask("owns_block", storage._cdata):
        raise RuntimeError(
            "Attempted to send a CUDA tensor that was received from another process, or that PyTorch did not"
            " allocate. Consider cloning before sending."
        )
    collect()
    handle = hip.IpcHandle()
    with torch.cuda.device(device):
        hip.call("hipIpcGetMemHandle", ctypes.byref(handle), storage.data_ptr())
        hip.call("hipStreamSynchronize", hip.current_stream())  # as ROCm's PyTorch does
    descriptor, lease = tempfile.mkstemp(prefix="lease-", dir=settings.RUN_FOLDER)
    os.close(descriptor)
    _exported[Path(lease)] = storage
    return device, bytes(handle), storage.nbytes(), 0, os.fsencode(lease), 0, None, False


def _import(device: int, handle: bytes, size: int, offset: int, lease: bytes, *_: object) -> Any:
    mapping = _opened.get(handle) or _opened.setdefault(handle, _Mapping(handle, device))
    place = torch.device("cuda", device)
    storage = torch._C._construct_storage_from_data_pointer(mapping.address + offset, place, size)
    weakref.finalize(storage, _release, mapping, device, lease).atexit = False
    return storage


def _release(mapping: _Mapping, device: int, lease: bytes) -> None:
    """A finalizer, so it cannot raise. `mapping` is an argument so that it stays open until then."""
    stream = hip.current_stream(device)
    if not library.ask("capture_of", stream):
        with torch.cuda.device(device):
            hip.status_of("hipStreamSynchronize", stream)
    _end_lease(lease)


def _end_lease(lease: bytes, *_: object) -> None:
    Path(os.fsdecode(lease)).unlink(missing_ok=True)


NATIVE = {"_cuda_ipc_collect": collect}
