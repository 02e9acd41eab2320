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


class TritonOnlyPlatform(EmulatedPlatform):
    dist_backend = "gloo"  # the stock PyTorch has no RCCL
    simple_compile_backend = "eager"  # for small helpers, which are not worth starting Inductor

    @classmethod
    def import_kernels(cls) -> None:
        operators.define()

    @classmethod
    def apply_config_platform_defaults(cls, vllm_config: "VllmConfig") -> None:
        from vllm.config import CompilationMode, CUDAGraphMode

        compilation = vllm_config.compilation_config
        asked = compilation.cudagraph_mode or CUDAGraphMode.NONE
        # Piecewise graphs come of compilation, and no graph can hold the host's part of tensor parallelism.
        can_capture = asked.has_full_cudagraphs() and vllm_config.parallel_config.tensor_parallel_size == 1
        graphs = CUDAGraphMode.FULL_DECODE_ONLY if can_capture else CUDAGraphMode.NONE
        if compilation.mode not in (None, CompilationMode.NONE) or graphs != asked:
            message = f"vLLM runs eagerly, with cudagraph_mode {graphs.name}: the rest needs its ROCm build"
            warnings.warn(message, stacklevel=1)
        compilation.mode, compilation.cudagraph_mode = CompilationMode.NONE, graphs
        if not {"all", "none"} & set(compilation.custom_ops):
            compilation.custom_ops.append("none")
        super().apply_config_platform_defaults(vllm_config)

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
        return "rocjitsu_vllm.communicator.HostCommunicator"

    @classmethod
    def get_default_ir_op_priority(cls, vllm_config: "VllmConfig") -> "IrOpPriorityConfig":
        from vllm.config.kernel import IrOpPriorityConfig

        return IrOpPriorityConfig.with_default(["native"])

    @classmethod
    def get_valid_backends(cls, *arguments: Any, **keywords: Any) -> Any:
        """The candidates for attention when the user names none."""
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
