"""PyTorch's handles in an extension. It needs hipcc, hipBLAS, hipBLASLt, hipSOLVER and hipSPARSE."""

import shutil
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

SOURCE = Path(__file__).parents[1] / "extension" / "libraries.cu"


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("load")
    sources = [shutil.copy(SOURCE, folder)]
    cpp_extension.load("libraries", sources, build_directory=folder, is_python_module=False)
    return torch.ops.libraries


def test_hipblas_works_on_the_current_stream(libraries):
    out, values = torch.zeros(3, device="cuda"), torch.arange(3.0).cuda()
    libraries.accumulate(out, values, 2)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        libraries.accumulate(out, values, 10)
    assert out.tolist() == [0, 2, 4]
    graph.replay()
    assert out.tolist() == [0, 12, 24]


def test_an_error_of_hipblas_has_its_name(libraries):
    with pytest.raises(RuntimeError, match="HIPBLAS_STATUS_INVALID_VALUE"):
        libraries.misuse_blas()


def test_other_handles_follow_the_current_stream(libraries):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert libraries.streams() == [stream.cuda_stream] * 2
    assert libraries.streams() == [0, 0]


def test_hipblaslt_has_a_handle(libraries):
    assert libraries.hipblaslt_takes_its_handle()
