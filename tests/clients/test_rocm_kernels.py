"""Kernels of the ROCm builds of PyTorch and vLLM, compiled here from those projects' own source."""

import importlib.metadata
from pathlib import Path

import pytest

from support import clients

pytestmark = clients.on_request

EXTENSIONS = Path(__file__).with_name("extensions")
VLLM_VERSION = "0.32.0"

DISPATCHES = {
    "torch": {
        "vectorized_elementwise_kernel": 3,
        "vectorized_templated_elementwise_kernel": 1,
        "unrolled_elementwise_kernel": 2,
        "elementwise_kernel_manual_unroll": 11,
        "reduce_kernel": 10,
        "softmax_warp_forward": 10,
    },
    "vllm": {"15rms_norm_kernel": 9, "fused_add_rms_norm_kernel": 9, "rotary_embedding_kernel": 6},
}


def vllm_source():
    def download(folder):
        # pip runs a source distribution's setup.py even to download it.
        tools = clients.installed("setuptools", "setuptools<81", "setuptools-rust", "setuptools-scm")
        clients.with_libraries(
            *("python", "-m", "pip", "download", "--dest", folder, f"vllm=={VLLM_VERSION}"),
            *("--no-deps", "--no-binary=vllm", "--no-build-isolation"),
            env={"PYTHONPATH": tools, "VLLM_TARGET_DEVICE": "empty", "VLLM_VERSION_OVERRIDE": VLLM_VERSION},
        )

    return clients.built_once("vllm-source", [VLLM_VERSION], download) / f"vllm-{VLLM_VERSION}.tar.gz"


@pytest.fixture
def environment(project):
    def build(folder):
        downloads = [vllm_source()] if project == "vllm" else []
        clients.with_libraries("python", EXTENSIONS / "build.py", project, folder / "kernels.so", *downloads)

    sources = [EXTENSIONS / "build.py", *sorted(EXTENSIONS.glob(f"{project}_*"))]
    inputs = [importlib.metadata.version("torch"), VLLM_VERSION, *map(Path.read_bytes, sources)]
    return {"EXTENSION": clients.built_once(f"{project}-kernels", inputs, build) / "kernels.so"}


@pytest.mark.parametrize("project", DISPATCHES)
def test_results_match_the_cpu(project, environment):
    clients.assert_all_pass(f"{project}_kernels", environment, DISPATCHES[project])


@pytest.mark.parametrize("project", DISPATCHES)
def test_every_check_fails_if_no_kernel_runs(project, environment):
    clients.assert_all_fail_if_no_kernel_runs(f"{project}_kernels", environment)
