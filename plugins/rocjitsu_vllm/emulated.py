"""vLLM's ROCm platform, with defaults that suit an emulator."""

from typing import TYPE_CHECKING

from vllm.platforms.rocm import RocmPlatform

from rocjitsu_torch.patching import set_default

if TYPE_CHECKING:  # vllm.config asks for the platform while it is being imported
    from vllm.config import VllmConfig

# vLLM allocates and zeroes buffers for its largest batch, which by default is 1,024 sequences.
_BATCH_TOKENS = 2048
_BATCH_SEQUENCES = 32
# Whoever gives one of these expects compilation and graphs, as they are on by default elsewhere.
_SIZE_SETTINGS = ("compile_sizes", "cudagraph_capture_sizes", "max_cudagraph_capture_size")


class EmulatedPlatform(RocmPlatform):
    @classmethod
    def pre_register_and_update(cls, parser: object = None) -> None:
        # Not through super(), which sets GPU_PINNED_MIN_XFER_SIZE: at that value, HIP 6 finds no device.
        from vllm.engine.arg_utils import EngineArgs

        # No later hook can tell a default from the user's choice.
        set_default(EngineArgs, "get_batch_defaults", staticmethod(_batch_defaults))

    @classmethod
    def apply_config_platform_defaults(cls, vllm_config: "VllmConfig") -> None:
        """Compiling and capturing graphs take many passes over dummy batches, which never pay off here."""
        from vllm.config import CompilationMode, CUDAGraphMode, VllmConfig

        compilation = vllm_config.compilation_config
        gives_sizes = any(getattr(compilation, name, None) for name in _SIZE_SETTINGS)
        if vllm_config.optimization_level == VllmConfig.optimization_level and not gives_sizes:
            if compilation.cudagraph_mode is None:
                compilation.cudagraph_mode = CUDAGraphMode.NONE
            if compilation.mode is None and not compilation.cudagraph_mode.has_piecewise_cudagraphs():
                compilation.mode = CompilationMode.NONE
        if runs_eagerly(vllm_config):
            set_default(vllm_config, "kernel_config.enable_jit_warmup", False)
        # Later versions than 0.32 would size the cache from the warm-up that our worker skips.
        if getattr(vllm_config.cache_config, "enable_extensible_kv_cache", False) is None:
            vllm_config.cache_config.enable_extensible_kv_cache = False
        super().apply_config_platform_defaults(vllm_config)

    @classmethod
    def check_and_update_config(cls, vllm_config: "VllmConfig") -> None:
        if vllm_config.parallel_config.worker_cls == "auto":
            vllm_config.parallel_config.worker_cls = "rocjitsu_vllm.worker.EmulatedWorker"
        super().check_and_update_config(vllm_config)


def _batch_defaults(world_size: int) -> tuple[dict[object, int], dict[object, int]]:
    from vllm.usage.usage_lib import UsageContext

    return dict.fromkeys(UsageContext, _BATCH_TOKENS), dict.fromkeys(UsageContext, _BATCH_SEQUENCES)


def runs_eagerly(vllm_config: "VllmConfig") -> bool:
    from vllm.config import CompilationMode, CUDAGraphMode

    compilation = vllm_config.compilation_config
    return bool(compilation.mode == CompilationMode.NONE and compilation.cudagraph_mode == CUDAGraphMode.NONE)
