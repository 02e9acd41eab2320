"""The allocator's settings, statistics and snapshots."""

import ctypes
import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from rocjitsu_torch import hip, library
from rocjitsu_torch.runtime import sharing

_ANY_POOL = (0, 0)
# In the order of native/memory_exports.cpp.
_PINNED_STATISTICS = ("active_requests", "active_bytes", "allocations", "allocated_bytes")
_FIELDS = ("current", "peak", "allocated", "freed")


@dataclasses.dataclass
class _Settings:
    is_caching: bool = True
    records_history: bool = False
    skipped_actions: Sequence[str] = ()
    fractions: dict[int, float] = dataclasses.field(default_factory=dict)


_settings = _Settings()


def _set_caching(enabled: bool) -> None:
    library.call("set_caching", enabled)
    _settings.is_caching = enabled


def _set_fraction(fraction: float, device: int) -> None:
    library.call("set_memory_limit", device, int(fraction * hip.properties(device).total_memory))
    _settings.fractions[device] = fraction


def _empty_cache() -> None:
    """Freeing waits for the streams. PyTorch's own binding would hold the GIL, which they may need."""
    sharing.collect()
    library.call("empty_device_cache")


def _allocate(size: int, stream: int) -> int:
    with torch.cuda.stream(torch.cuda.ExternalStream(stream)):
        storage = torch.empty(size, dtype=torch.uint8, device="cuda").untyped_storage()
    return library.ask("disown_block", storage._cdata)


def _record_history(
    enabled: str | None, context: str | None, stacks: str, most_entries: int, clear: bool, *options: Any
) -> None:
    """`enabled` is "state" for the tracebacks of blocks, and "all" for the allocator's actions too."""
    if enabled not in (None, "state", "all"):
        raise RuntimeError(f"expected enabled to be 'state', 'all', or None, not {enabled!r}")
    with_tracebacks = bool(enabled and context)
    library.call(
        "record_history", with_tracebacks, most_entries if enabled == "all" else 0, clear or not enabled
    )
    _settings.records_history = bool(enabled)
    _settings.skipped_actions = options[2] if len(options) > 2 else ()


def _record_history_by_flags(
    enabled: bool, context: bool, most_entries: int, _: bool, with_cpp: bool, *options: Any
) -> None:
    _record_history("all" if enabled else None, "all" if context else None, "python", most_entries, *options)


def _snapshot(request: tuple[Any, ...] | None = None) -> dict[str, Any]:
    memory, pool = library.describe_memory(), request[:2] if request else _ANY_POOL
    traces: list[list[dict[str, Any]]] = [[] for _ in range(torch.cuda.device_count())]
    for entry in memory["actions"]:
        if entry["action"] not in _settings.skipped_actions:
            traces[entry["block"]["device"]].append(_trace_entry(**entry))
    segments = [_segment(block) for block in memory["blocks"] if pool in (_ANY_POOL, tuple(block["pool"]))]
    return {
        "segments": segments,
        "device_traces": traces,
        "allocator_settings": {},
        "external_annotations": [],
    }


def _segment(block: dict[str, Any]) -> dict[str, Any]:
    """Blocks are never split, so each is a segment."""
    address, size, state = block["address"], block["size"], block["state"]
    requested = 0 if state == "inactive" else block["requested"]
    whole = {"address": address, "size": size, "requested_size": requested, "state": state}
    return {
        "device": block["device"],
        "address": address,
        "total_size": size,
        "allocated_size": size if state == "active_allocated" else 0,
        "active_size": 0 if state == "inactive" else size,
        "requested_size": requested,
        "stream": block["stream"],
        "segment_type": block["type"],
        "segment_pool_id": tuple(block["pool"]),
        "is_expandable": False,
        "frames": [],
        "blocks": [whole | {"frames": block["frames"]}],
    }


def _trace_entry(action: str, time_us: int, block: dict[str, Any]) -> dict[str, Any]:
    return {
        "action": action,
        "addr": block["address"],
        "size": block["size" if action.startswith("segment_") else "requested"],
        "stream": block["stream"],
        "pool_id": tuple(block["pool"]),
        "time_us": time_us,
        "frames": block["frames"],
    }


def _pinned_statistics() -> dict[str, Any]:
    table = (ctypes.c_int64 * len(_FIELDS) * len(_PINNED_STATISTICS))()
    library.call("pinned_stats", table)
    rows = zip(_PINNED_STATISTICS, table, strict=True)
    statistics = {name: dict(zip(_FIELDS, row, strict=True)) for name, row in rows}
    blocks = statistics["allocations"]
    return statistics | {"num_host_alloc": blocks["allocated"], "num_host_free": blocks["freed"]}


NATIVE = {
    "_accelerator_emptyCache": _empty_cache,
    "_accelerator_emptyHostCache": lambda: library.call("empty_pinned_cache"),
    "_cuda_cudaCachingAllocator_enable": _set_caching,
    "_cuda_cudaCachingAllocator_is_enabled": lambda: _settings.is_caching,
    "_cuda_cudaCachingAllocator_raw_alloc": _allocate,
    "_cuda_cudaCachingAllocator_raw_delete": lambda address: library.call("free_block", address),
    "_cuda_emptyCache": _empty_cache,
    "_cuda_getAllocatorBackend": lambda: "native",
    "_cuda_getMemoryFraction": lambda device: _settings.fractions.get(device, 1.0),
    "_cuda_hostMemoryStats": _pinned_statistics,
    "_cuda_isHistoryEnabled": lambda: _settings.records_history,
    "_cuda_memorySnapshot": _snapshot,
    "_cuda_memoryStats": torch._C._accelerator_getDeviceStats,
    "_cuda_record_memory_history": _record_history,
    "_cuda_record_memory_history_legacy": _record_history_by_flags,
    "_cuda_resetAccumulatedHostMemoryStats": lambda: library.call("reset_pinned_stats", False),
    "_cuda_resetAccumulatedMemoryStats": torch._C._accelerator_resetAccumulatedStats,
    "_cuda_resetPeakHostMemoryStats": lambda: library.call("reset_pinned_stats", True),
    "_cuda_resetPeakMemoryStats": torch._C._accelerator_resetPeakStats,
    "_cuda_setMemoryFraction": _set_fraction,
    "_host_emptyCache": lambda: library.call("empty_pinned_cache"),
}
