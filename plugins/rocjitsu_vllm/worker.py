"""vLLM's GPU worker, less the passes over dummy batches with which it starts."""

import importlib.util
import inspect
from typing import Any

from vllm import config
from vllm.utils import torch_utils
from vllm.v1.worker import gpu_worker

from rocjitsu_torch.patching import patch
from rocjitsu_vllm.emulated import has_all, runs_eagerly

_SMALLEST_CACHE_BYTES = 64 << 20
_SPARE_TOKENS = 4096  # for partly filled blocks, an encoder's output, and other requests
# What the worker needs to size the cache itself.
_SIZING_NAMES = (
    "cache_config.kv_cache_memory_bytes", "model_config.dtype.itemsize", "model_config.get_head_size",
    "model_config.get_num_kv_heads", "model_config.get_num_layers", "model_config.max_model_len",
    "model_runner.model_memory_usage", "model_runner.profile_run", "parallel_config", "requested_memory",
    "vllm_config",
)  # fmt: skip


class EmulatedWorker(gpu_worker.Worker):
    def determine_available_memory(self) -> int:
        """The size of the KV cache. vLLM would fill VRAM with it, and that is the host's memory."""
        if not (has_all(self, *_SIZING_NAMES) and has_all(config, "set_current_vllm_config")):
            own_answer: int = super().determine_available_memory()
            return own_answer
        if not runs_eagerly(self.vllm_config):
            with config.set_current_vllm_config(self.vllm_config):
                self.model_runner.profile_run()  # which compiles the model and sizes its workspaces
        given: int | None = self.cache_config.kv_cache_memory_bytes
        if given:
            return given
        model, parallel = self.model_config, self.parallel_config
        heads = model.get_num_layers(parallel) * model.get_num_kv_heads(parallel)
        token_bytes = 2 * heads * model.get_head_size() * model.dtype.itemsize  # a key and a value
        wanted = max((model.max_model_len + _SPARE_TOKENS) * token_bytes, _SMALLEST_CACHE_BYTES)
        return int(min(wanted, self.requested_memory - self.model_runner.model_memory_usage))

    def compile_or_warm_up_model(self) -> Any:
        if not self._can_skip_warm_up():
            if not importlib.util.find_spec("vllm._rocm_C"):
                # It only compiles kernels early, and imports models that need torchvision to do so.
                patch(gpu_worker, "kernel_warmup", lambda worker: None)
            return super().compile_or_warm_up_model()
        replica = (self.parallel_config.data_parallel_index,) if _seeds_each_replica() else ()
        torch_utils.set_random_seed(self.model_config.seed, *replica)
        return gpu_worker.CompilationTimes(language_model=0.0, encoder=0.0)

    def _can_skip_warm_up(self) -> bool:
        """vLLM's warm-up also seeds the generator and returns its times, which we must then do."""
        return (
            has_all(self, "vllm_config", "model_config.seed")
            and runs_eagerly(self.vllm_config)
            and has_all(gpu_worker, "CompilationTimes.language_model", "CompilationTimes.encoder")
            and has_all(torch_utils, "set_random_seed")
            and (not _seeds_each_replica() or has_all(self, "parallel_config.data_parallel_index"))
        )


def _seeds_each_replica() -> bool:
    """Before 0.32, replicas share a seed."""
    return len(inspect.signature(torch_utils.set_random_seed).parameters) > 1
