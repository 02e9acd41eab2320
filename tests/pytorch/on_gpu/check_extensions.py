"""Users' own HIP kernels, built in each of PyTorch's three ways. They need hipcc, and two GPUs."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

SOURCE = Path(__file__).parents[1] / "extension" / "scale.cu"
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
modules = [CUDAExtension("example", ["scale.cu"])]
setup(name="example", ext_modules=modules, cmdclass={"build_ext": BuildExtension})
"""
USE = """
import glob, torch
torch.ops.load_library(*glob.glob("example*.so"))
print(torch.ops.example.scale(torch.arange(3.0).cuda(), 2, 64).tolist())
"""
INLINE = """
#include <ATen/cuda/CUDAContext.h>
__global__ void negate_kernel(c10::complex<float>* values) { values[threadIdx.x] = -values[threadIdx.x]; }
void negate(torch::Tensor values) {
    auto stream = at::cuda::getCurrentCUDAStream();
    negate_kernel<<<1, values.numel(), 0, stream>>>(values.data_ptr<c10::complex<float>>());
}
"""


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("load")
    cpp_extension.load(
        "example", [shutil.copy(SOURCE, folder)], build_directory=folder, is_python_module=False
    )
    return torch.ops.example


@pytest.fixture
def scale(example):
    return example.scale


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("device", ["cuda:0", "cuda:1"])
def test_a_loaded_kernel_runs_on_its_tensors_device(scale, dtype, device):
    values = torch.randn(1000).to(dtype)
    assert torch.equal(scale(values.to(device), 3, 64).cpu(), values * 3)
    assert torch.cuda.current_device() == 0


def test_a_loaded_kernel_takes_the_current_stream(scale):
    values, graph = torch.ones(5, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = scale(values, 3, 64)
    values.fill_(2)
    graph.replay()
    assert out.tolist() == [6] * 5


def test_a_loaded_kernels_launch_is_checked(scale):
    with pytest.raises(torch.AcceleratorError, match="HIP error: invalid"):
        scale(torch.ones(5, device="cuda"), 3, 4096)


def test_the_profiler_shows_a_loaded_kernel_under_its_operation(scale):
    values = torch.ones(5, device="cuda")
    with torch.profiler.profile() as profile:
        scale(values, 3, 64)
        with pytest.raises(torch.AcceleratorError, match="HIP error: invalid"):
            scale(values, 3, 4096)
    launched, refused = (event for event in profile.events() if event.name == "example::scale")
    [kernel] = launched.kernels
    assert kernel.name == "void scale_kernel<float>(float const*, float*, float, int)" and kernel.duration > 0
    assert refused.kernels == []


def test_a_loaded_kernel_shares_pytorchs_generators(example):
    seen = torch.zeros(2, dtype=torch.int64, device="cuda")
    torch.manual_seed(7)
    torch.rand(8, device="cuda")
    example.reserve(seen, 10)
    assert (seen.tolist(), torch.cuda.default_generators[0].get_offset()) == ([7, 8], 20)
    own = torch.Generator("cuda").manual_seed(9)
    example.reserve(seen, 4, own)
    assert (seen.tolist(), own.get_offset()) == ([9, 0], 4)


def test_a_loaded_kernel_draws_other_numbers_at_each_replay(example):
    seen, graph = torch.zeros(2, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.rand(8, device="cuda")
        example.reserve(seen, 10)
    torch.manual_seed(7)
    for offset in (8, 28):
        graph.replay()
        assert seen.tolist() == [7, offset]


def test_inline_source(tmp_path):
    declaration = "void negate(torch::Tensor values);"
    module = cpp_extension.load_inline(
        "inline", declaration, INLINE, functions="negate", build_directory=tmp_path
    )
    values = torch.tensor([1 + 2j, 3 - 4j]).cuda()
    module.negate(values)
    assert values.tolist() == [-1 - 2j, -3 + 4j]


def test_a_package_is_built_and_used_by_another_process(tmp_path):
    shutil.copy(SOURCE, tmp_path)
    (tmp_path / "setup.py").write_text(SETUP)
    subprocess.run([sys.executable, "setup.py", "build_ext", "--inplace"], cwd=tmp_path, check=True)
    assert subprocess.check_output([sys.executable, "-c", USE], cwd=tmp_path) == b"[0.0, 2.0, 4.0]\n"
