"""The Python environment with vLLM added, for `--with vllm`."""

import importlib.metadata
import os
import re
import shutil
from pathlib import Path

from rocm_container import sandbox
from rocm_container.layers import Draft, layer

_VLLM = "vllm==0.32.0"
# PyPI's wheel is made for NVIDIA's GPUs. These requirements of it are left out.
_LEFT_OUT = {
    # Kernels and loaders for those GPUs.
    "fastsafetensors", "flashinfer-python", "humming-kernels", "instanttensor", "nvidia-cudnn-frontend",
    "nvidia-cutlass-dsl", "nvtx", "pynvvideocodec", "quack-kernels", "tilelang", "tokenspeed-mla",
    # They load only beside PyTorch's CUDA build.
    "torchaudio", "torchcodec", "torchvision",
    # It pins an older llvmlite than the emulator's.
    "numba",
}  # fmt: skip
# Without these, pip cannot download vLLM's source, which holds its tests.
_BUILD_TOOLS = ("setuptools-rust", "setuptools-scm")


def added_to(base: Path, root: Path) -> Path:
    """A copy of the environment `base` that shares its files on disk."""

    def build(draft: Draft) -> None:
        def install(purpose: str, *words: str) -> None:
            command = ["python", "-m", "pip", "install", "--no-compile", *words]
            remedy = "Check the network and pip's configuration."
            draft.run(purpose, sandbox.as_user(root, draft.folder, command), remedy)

        shutil.copytree(base, draft.folder, symlinks=True, copy_function=os.link, dirs_exist_ok=True)
        install("installing vLLM", "--no-deps", _VLLM)
        install("installing what vLLM needs", *wanted_requirements(draft.folder), *_BUILD_TOOLS)

    return layer("python-vllm", (base.name, _VLLM, sorted(_LEFT_OUT), _BUILD_TOOLS), build)


def wanted_requirements(environment: Path) -> list[str]:
    (metadata,) = environment.glob("lib/*/site-packages/vllm-*.dist-info")
    declared = importlib.metadata.Distribution.at(metadata).requires or []
    return [line for line in declared if "extra ==" not in line and _name_in(line) not in _LEFT_OUT]


def _name_in(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()
