"""vLLM's ROCm platform, with defaults that suit an emulator."""

from typing import TYPE_CHECKING

from vllm.platforms.rocm import RocmPlatform

from rocjitsu_torch.patching import can_set, set_default
from rocjitsu_vllm.ray_exit import stop_executor_first

if TYPE_CHECKING:  # vllm.config asks for the platform while it is being imported
    from vllm.config import VllmConfig

# vLLM allocates and zeroes buffers for its largest batch, which by default is 1,024 sequences.
_BATCH_TOKENS = 2048
_BATCH_SEQUENCES = 32
# Whoever gives one of these expects compilation and graphs, as they are on by default elsewhere.
_SIZE_SETTINGS = ("compile_sizes", "cudagraph_capture_sizes", "max_cudagraph_capture_size")
# What it takes to tell whether a model is compiled or captured: from `vllm.config`, and from a configuration.
_MODE_NAMES = ("CompilationMode.NONE", "CUDAGraphMode.NONE")
_MODE_SETTINGS = ("compilation_config.mode", "compilation_config.cudagraph_mode")


class EmulatedPlatform(RocmPlatform):
    @classmethod
    def pre_register_and_update(cls, parser: object = None) -> None:
        # Not through super(), which sets GPU_PINNED_MIN_XFER_SIZE: at that value, HIP 6 finds no device.
        from vllm.engine.arg_utils import EngineArgs

        # No later hook can tell a default from the user's choice.
        set_default(EngineArgs, "get_batch_defaults", staticmethod(_batch_defaults))

    @classmethod
    def apply_config_platform_defaults(cls, vllm_config: "VllmConfig") -> None:
        _default_to_eager(vllm_config)
        if runs_eagerly(vllm_config):
            set_default(vllm_config, "kernel_config.enable_jit_warmup", False)
        # Later versions than 0.32 would size the cache from the warm-up that our worker skips.
        cache = getattr(vllm_config, "cache_config", None)
        if getattr(cache, "enable_extensible_kv_cache", False) is None:
            set_default(cache, "enable_extensible_kv_cache", False)
        super().apply_config_platform_defaults(vllm_config)

    @classmethod
    def check_and_update_config(cls, vllm_config: "VllmConfig") -> None:
        if (
            has_all(vllm_config, "parallel_config.worker_cls")
            and vllm_config.parallel_config.worker_cls == "auto"
        ):
            vllm_config.parallel_config.worker_cls = "rocjitsu_vllm.worker.EmulatedWorker"
        if (
            has_all(vllm_config, "parallel_config.distributed_executor_backend")
            and vllm_config.parallel_config.distributed_executor_backend == "ray"
        ):
            stop_executor_first()
        super().check_and_update_config(vllm_config)


def has_all(owner: object, *paths: str) -> bool:
    """Whether this release has all the dotted names. The first that it lacks gets a warning."""
    return all(can_set(owner, path) for path in paths)


def _default_to_eager(vllm_config: "VllmConfig") -> None:
    """Compiling and capturing graphs take many passes over dummy batches, which never pay off here."""
    from vllm import config

    if not (
        has_all(
            config, *_MODE_NAMES, "CUDAGraphMode.has_piecewise_cudagraphs", "VllmConfig.optimization_level"
        )
        and has_all(vllm_config, *_MODE_SETTINGS, "optimization_level")
    ):
        return
    compilation = vllm_config.compilation_config
    gives_sizes = any(getattr(compilation, name, None) for name in _SIZE_SETTINGS)
    if vllm_config.optimization_level == config.VllmConfig.optimization_level and not gives_sizes:
        if compilation.cudagraph_mode is None:
            compilation.cudagraph_mode = config.CUDAGraphMode.NONE
        if compilation.mode is None and not compilation.cudagraph_mode.has_piecewise_cudagraphs():
            compilation.mode = config.CompilationMode.NONE


def _batch_defaults(*arguments: object, **keywords: object) -> tuple[dict[object, int], dict[object, int]]:
    from vllm.usage.usage_lib import UsageContext

    return dict.fromkeys(UsageContext, _BATCH_TOKENS), dict.fromkeys(UsageContext, _BATCH_SEQUENCES)


def runs_eagerly(vllm_config: "VllmConfig") -> bool:
    """Whether the model is known to be neither compiled nor captured."""
    from vllm import config

    if not (has_all(config, *_MODE_NAMES) and has_all(vllm_config, *_MODE_SETTINGS)):
        return False
    compilation = vllm_config.compilation_config
    return bool(
        compilation.mode == config.CompilationMode.NONE
        and compilation.cudagraph_mode == config.CUDAGraphMode.NONE
    )
