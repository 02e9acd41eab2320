"""vLLM's ROCm platform, with defaults that suit an emulator."""

from typing import TYPE_CHECKING

from vllm.platforms.rocm import RocmPlatform

if TYPE_CHECKING:  # vllm.config asks for the platform while it is being imported
    from vllm.config import VllmConfig


class EmulatedPlatform(RocmPlatform):
    @classmethod
    def apply_config_platform_defaults(cls, vllm_config: "VllmConfig") -> None:
        """Compiling and capturing graphs take many passes over dummy batches, which never pay off here."""
        from vllm.config import CompilationMode, CUDAGraphMode, VllmConfig

        compilation = vllm_config.compilation_config
        if vllm_config.optimization_level == VllmConfig.optimization_level:
            if compilation.cudagraph_mode is None:
                compilation.cudagraph_mode = CUDAGraphMode.NONE
            if compilation.mode is None and not compilation.cudagraph_mode.has_piecewise_cudagraphs():
                compilation.mode = CompilationMode.NONE
        if runs_eagerly(vllm_config):
            vllm_config.kernel_config.enable_jit_warmup = False
        super().apply_config_platform_defaults(vllm_config)

    @classmethod
    def check_and_update_config(cls, vllm_config: "VllmConfig") -> None:
        if vllm_config.parallel_config.worker_cls == "auto":
            vllm_config.parallel_config.worker_cls = "rocjitsu_vllm.worker.EmulatedWorker"
        super().check_and_update_config(vllm_config)


def runs_eagerly(vllm_config: "VllmConfig") -> bool:
    from vllm.config import CompilationMode, CUDAGraphMode

    compilation = vllm_config.compilation_config
    return bool(compilation.mode == CompilationMode.NONE and compilation.cudagraph_mode == CUDAGraphMode.NONE)
