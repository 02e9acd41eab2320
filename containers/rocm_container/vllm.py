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
    # vLLM pins a release that needs an older llvmlite than the emulator's. `_numba_for` asks for another.
    "numba",
}  # fmt: skip
_RAY = "ray==2.60.0"  # for serving on several hosts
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
        needed = [*wanted_requirements(draft.folder), *_numba_for(draft.folder), _RAY, *_BUILD_TOOLS]
        install("installing what vLLM needs", *needed)

    return layer("python-vllm", (base.name, _VLLM, sorted(_LEFT_OUT), _RAY, _BUILD_TOOLS), build)


def wanted_requirements(environment: Path) -> list[str]:
    """vLLM's requirements, less its extras and those that do not suit the emulator."""
    declared = _installed("vllm", environment).requires or []
    return [line for line in declared if "extra ==" not in line and _name_in(line) not in _LEFT_OUT]


def _numba_for(environment: Path) -> list[str]:
    """Requirements from which pip finds the numba that works with the emulator's llvmlite."""
    return ["numba", f"llvmlite=={_installed('llvmlite', environment).version}"]


def _installed(package: str, environment: Path) -> importlib.metadata.Distribution:
    (metadata,) = environment.glob(f"lib/*/site-packages/{package}-*.dist-info")
    return importlib.metadata.Distribution.at(metadata)


def _name_in(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()
