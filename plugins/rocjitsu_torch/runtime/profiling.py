"""Tells `torch.profiler` that the GPU can be profiled, and has Triton's launches timed while it is."""

import itertools
import sys
import types
from typing import Any

import torch

from rocjitsu_torch import library
from rocjitsu_torch.patching import patch

_range_ids = itertools.count(1)
_open_ranges: list[str] = []


def install() -> None:
    profiler: Any = torch.autograd.profiler
    activities = profiler._supported_activities() | {torch.profiler.ProfilerActivity.CUDA}
    for module in (torch.autograd, profiler):
        patch(module, "_supported_activities", activities.copy)
    on_start, on_stop = profiler._run_on_profiler_start, profiler._run_on_profiler_stop

    def start() -> None:
        on_start()
        if "triton" in sys.modules:
            watch_triton()

    def stop() -> None:
        on_stop()
        if "triton" in sys.modules:
            for chain, hook in _triton_hooks():
                chain.remove(hook)

    patch(profiler, "_run_on_profiler_start", start)
    patch(profiler, "_run_on_profiler_stop", stop)


def watch_triton() -> None:
    if torch.autograd.profiler._is_profiler_enabled:
        for chain, hook in _triton_hooks():
            chain.add(hook)


def _triton_hooks() -> list[tuple[Any, Any]]:
    knobs = sys.modules["triton"].knobs.runtime
    return [(knobs.launch_enter_hook, _begin_launch), (knobs.launch_exit_hook, _end_launch)]


def _begin_launch(metadata: Any) -> None:
    library.call("begin_activity", library.Activity.KERNEL, metadata.get()["name"] if metadata else "triton")


def _end_launch(metadata: Any) -> None:
    library.call("end_activity")


def _push_range(message: str) -> int:
    _open_ranges.append(message)
    return len(_open_ranges) - 1


def _pop_range() -> int:
    depth = len(_open_ranges) - 1
    del _open_ranges[-1:]
    return depth


# No tool listens to marks and ranges, so these only give the documented answers.
NATIVE = {
    "_nvtx": types.SimpleNamespace(
        markA=lambda message: None,
        rangePushA=_push_range,
        rangePop=_pop_range,
        rangeStartA=lambda message: next(_range_ids),
        rangeEnd=lambda range_id: None,
    )
}
