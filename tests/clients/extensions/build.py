"""Hipifies PyTorch's or vLLM's CUDA kernels with PyTorch's own tool, and compiles them for gfx942.

build.py torch LIBRARY
build.py vllm LIBRARY SOURCE_DISTRIBUTION
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import torch
from torch.utils.cpp_extension import COMMON_HIP_FLAGS, COMMON_HIPCC_FLAGS
from torch.utils.hipify.hipify_python import hipify

TORCH = Path(torch.__file__).parent
CUDA_HEADERS = ("ATen/cuda", "ATen/native/cuda", "c10/cuda")
GENERATED_HEADERS = ("ATen/cuda/CUDAConfig.h", "ATen/hip/HIPConfig.h")  # only GPU builds have them
VLLM_SOURCES = ("layernorm_kernels.cu", "pos_encoding_kernels.cu")


def prepare_torch(folder):
    """Hipify into `folder`, and return the flags that the result needs."""
    for name in CUDA_HEADERS:
        shutil.copytree(TORCH / "include" / name, folder / name)
    hipify(str(folder), output_directory=str(folder), show_progress=False)
    for name in GENERATED_HEADERS:
        (folder / name).write_text("#define AT_ROCM_ENABLED() 1\n")
    return [f"-isystem{folder}", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]


def prepare_vllm(folder, source_distribution):
    with tarfile.open(source_distribution) as archive:
        archive.extractall(folder, [entry for entry in archive if "/csrc/" in entry.name], filter="data")
    (sources,) = folder.glob("*/csrc")
    hipify(
        str(sources),
        output_directory=str(sources),
        header_include_dirs=["."],
        extra_files=[str(sources / name) for name in VLLM_SOURCES],
        hipify_extra_files_only=True,
        is_pytorch_extension=True,
        show_progress=False,
    )
    # The stock wheel's headers say USE_CUDA where ROCm's say USE_ROCM. The rest is as vLLM builds itself.
    return [f"-I{sources}", "-DUSE_CUDA", "-U__HIP_NO_HALF_CONVERSIONS__", "-U__HIP_NO_HALF_OPERATORS__"]


def main(project, library, *inputs):
    prepare = {"torch": prepare_torch, "vllm": prepare_vllm}[project]
    with tempfile.TemporaryDirectory() as folder:
        command = ["hipcc", "--offload-arch=gfx942", "-std=c++20", "-O3", "-Xarch_host", "-O0", "-shared"]
        command += [*COMMON_HIP_FLAGS, *COMMON_HIPCC_FLAGS, *prepare(Path(folder), *inputs)]
        command += [f"-isystem{TORCH / 'include'}", Path(__file__).with_name(f"{project}_kernels.hip")]
        command += [f"-L{TORCH / 'lib'}", "-lc10", "-ltorch_cpu", "-Wl,--no-undefined", "-o", library]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
