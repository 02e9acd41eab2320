"""The platform for a vLLM without its ROCm extensions, such as PyPI's wheel.

vLLM's Triton kernels remain. Its C++ kernels give way to the PyTorch forms that it keeps beside them.
"""

import warnings
from typing import TYPE_CHECKING, Any

import torch
from vllm.v1.attention.backends.registry import AttentionBackendEnum

from rocjitsu_vllm import operators
from rocjitsu_vllm.emulated import EmulatedPlatform

if TYPE_CHECKING:
    from vllm.config import VllmConfig
    from vllm.config.kernel import IrOpPriorityConfig

_NEEDING_RCCL = ("data_parallel_size", "prefill_context_parallel_size")
# These passes of vLLM's compiler replace what they match with a C++ kernel.
_FUSIONS_INTO_EXTENSIONS = (
    "enable_qk_norm_rope_fusion",
    "fuse_act_quant",
    "fuse_norm_quant",
    "fuse_rope_kvcache_cat_mla",
)


class TritonOnlyPlatform(EmulatedPlatform):
    simple_compile_backend = "eager"  # for small helpers, which are not worth starting Inductor

    @classmethod
    def get_compile_backend(cls) -> str:
        return "inductor"  # for the model, as on a card

    @classmethod
    def import_kernels(cls) -> None:
        operators.define()

    @classmethod
    def apply_config_platform_defaults(cls, vllm_config: "VllmConfig") -> None:
        from vllm.config import CompilationMode

        compilation = vllm_config.compilation_config
        for fusion in _FUSIONS_INTO_EXTENSIONS:
            if getattr(compilation.pass_config, fusion):
                warnings.warn(f"{fusion} is switched off: it needs ROCm's own build of vLLM", stacklevel=1)
            setattr(compilation.pass_config, fusion, False)
        if not {"all", "none"} & set(compilation.custom_ops):
            compilation.custom_ops.append("none")
        super().apply_config_platform_defaults(vllm_config)
        if compilation.mode == CompilationMode.NONE and "-quant_fp8" not in compilation.custom_ops:
            compilation.custom_ops.append("+quant_fp8")  # its PyTorch form pads a batch but not the scales

    @classmethod
    def check_and_update_config(cls, vllm_config: "VllmConfig") -> None:
        parallel = vllm_config.parallel_config
        for setting in _NEEDING_RCCL:
            if getattr(parallel, setting) > 1:
                raise ValueError(f"under rocjitsu, a {setting} above 1 needs ROCm's own build of vLLM")
        parallel.disable_custom_all_reduce = True
        super().check_and_update_config(vllm_config)

    @classmethod
    def get_device_communicator_cls(cls) -> str:
        return "rocjitsu_vllm.communicator.TorchCommunicator"

    @classmethod
    def get_default_ir_op_priority(cls, vllm_config: "VllmConfig") -> "IrOpPriorityConfig":
        from vllm.config.kernel import IrOpPriorityConfig

        return IrOpPriorityConfig.with_default(["native"])

    @classmethod
    def get_valid_backends(cls, *arguments: Any, **keywords: Any) -> Any:
        """Rank the attention backends for a user who names none."""
        ranked, refused = super().get_valid_backends(*arguments, **keywords)
        needs_extension = AttentionBackendEnum.ROCM_ATTN
        refused[needs_extension] = ["needs vLLM's ROCm extensions"]
        return [(backend, rank) for backend, rank in ranked if backend != needs_extension], refused

    @classmethod
    def is_pin_memory_available(cls) -> bool:
        return False  # or vLLM asks an extension for a view of it from the GPU

    # vLLM asks amdsmi for these, which comes only with a full ROCm.

    @classmethod
    def get_device_name(cls, device_id: int = 0) -> str:
        return torch.cuda.get_device_name(device_id)

    @classmethod
    def get_device_uuid(cls, device_id: int = 0) -> str:
        return str(torch.cuda.get_device_properties(device_id).uuid)

    @classmethod
    def get_device_total_memory(cls, device_id: int = 0) -> int:
        return int(torch.cuda.get_device_properties(device_id).total_memory)
