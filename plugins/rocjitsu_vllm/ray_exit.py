"""Stops an engine's workers on Ray before Ray itself stops.

vLLM normally has the engine in a process of its own, which keeps that order. Our default puts it in the
script's. There Ray's exit handler would come first, and free what the executor's monitor thread waits on.
"""

import atexit
import functools
import importlib
import importlib.util
from typing import Any

from rocjitsu_torch.patching import can_set

_MODULE = "vllm.v1.executor.ray_executor_v2"


@functools.cache
def stop_executor_first() -> None:
    if not importlib.util.find_spec(_MODULE):
        return  # the older executor has no such thread
    module = importlib.import_module(_MODULE)
    if not all(can_set(module, f"RayExecutorV2.{name}") for name in ("start_worker_monitor", "shutdown")):
        return
    start_monitor = module.RayExecutorV2.start_worker_monitor

    def start_monitor_until_exit(executor: Any, *arguments: object, **keywords: object) -> None:
        start_monitor(executor, *arguments, **keywords)
        atexit.register(executor.shutdown)  # handlers run last to first, and Ray has registered its own

    module.RayExecutorV2.start_worker_monitor = start_monitor_until_exit
