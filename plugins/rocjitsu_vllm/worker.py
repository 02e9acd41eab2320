"""vLLM's GPU worker, less the passes over dummy batches with which it starts."""

import importlib.util
import inspect
from typing import Any

from vllm.config import set_current_vllm_config
from vllm.utils.torch_utils import set_random_seed
from vllm.v1.worker import gpu_worker

from rocjitsu_torch.patching import can_set, patch
from rocjitsu_vllm.emulated import runs_eagerly

_SMALLEST_CACHE_BYTES = 64 << 20
_SPARE_TOKENS = 4096  # for partly filled blocks, an encoder's output, and other requests
# What the worker needs to size the cache itself.
_SIZING_NAMES = (
    "cache_config.kv_cache_memory_bytes", "model_config.get_head_size", "model_config.get_num_kv_heads",
    "model_config.get_num_layers", "model_runner.model_memory_usage", "model_runner.profile_run",
    "requested_memory",
)  # fmt: skip


class EmulatedWorker(gpu_worker.Worker):
    def determine_available_memory(self) -> int:
        """The size of the KV cache. vLLM would fill VRAM with it, and that is the host's memory."""
        if not all(can_set(self, name) for name in _SIZING_NAMES):
            own_answer: int = super().determine_available_memory()
            return own_answer
        if not runs_eagerly(self.vllm_config):
            with set_current_vllm_config(self.vllm_config):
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
        if not runs_eagerly(self.vllm_config):
            if not importlib.util.find_spec("vllm._rocm_C"):
                # It only compiles kernels early, and imports models that need torchvision to do so.
                patch(gpu_worker, "kernel_warmup", lambda worker: None)
            return super().compile_or_warm_up_model()
        if len(inspect.signature(set_random_seed).parameters) == 1:  # before 0.32, replicas share a seed
            set_random_seed(self.model_config.seed)
        else:
            set_random_seed(self.model_config.seed, self.parallel_config.data_parallel_index)
        return gpu_worker.CompilationTimes(language_model=0.0, encoder=0.0)
