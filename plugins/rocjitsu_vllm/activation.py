"""Chooses the platform, and sets the variables that vLLM reads when it imports its ROCm platform."""

import functools
import importlib.metadata
import importlib.util
import os
import sys
import warnings

TESTED_VERSIONS = ("0.32",)

_VARIABLES = {
    # An engine in a second process would import everything again, because HIP does not survive a fork.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # An emulated GPU is slow, not hung. --kernel-timeout is the limit that suits it.
    "VLLM_ENGINE_READY_TIMEOUT_S": "86400",
    "VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS": "86400",
}
_VARIABLES_WITHOUT_EXTENSIONS = {
    "VLLM_ROCM_USE_SKINNY_GEMM": "0",
    "VLLM_DISABLE_PYNCCL": "1",  # torch.distributed carries the collectives, with or without RCCL
    "TVM_FFI_DISABLE_TORCH_C_DLPACK": "1",  # or xgrammar's import compiles against ROCm PyTorch's headers
}
# PyPI's wheel has these, built for NVIDIA's GPUs.
_NVIDIA_EXTENSIONS = ("vllm._C_stable_libtorch", "vllm._moe_C_stable_libtorch", "vllm.cumem_allocator")


@functools.cache  # vLLM asks twice
def activate() -> str:
    """Set the defaults, and return the name of the platform's class."""
    _warn_if_untested(importlib.metadata.version("vllm"))
    _set_defaults(_VARIABLES)
    if importlib.util.find_spec("vllm._rocm_C"):
        return "rocjitsu_vllm.emulated.EmulatedPlatform"
    _set_defaults(_VARIABLES_WITHOUT_EXTENSIONS)
    for name in _NVIDIA_EXTENSIONS:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    return "rocjitsu_vllm.triton_only.TritonOnlyPlatform"


def _set_defaults(variables: dict[str, str]) -> None:
    for name, value in variables.items():
        os.environ.setdefault(name, value)


def _warn_if_untested(version: str) -> None:
    if ".".join(version.split(".")[:2]) not in TESTED_VERSIONS:
        message = f"rocjitsu is tested with vLLM {' and '.join(TESTED_VERSIONS)}, and this is {version}"
        warnings.warn(message, stacklevel=1)
