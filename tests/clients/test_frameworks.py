"""CuPy, JAX, IREE and OpenCL, unmodified, against results from the host."""

from pathlib import Path
from typing import NamedTuple

import pytest

from support import clients

pytestmark = clients.on_request


class Framework(NamedTuple):
    """What to install, how often chosen kernels must run, and the variables that the framework needs."""

    requirements: list[str]
    dispatches: dict[str, int]
    variables: dict[str, str]


FRAMEWORKS = {
    "cupy": Framework(
        ["cupy-rocm-7-0==14.2.0"],
        dispatches={
            "triple": 5,
            "cupy_argmax": 2,
            "Cijk_": 1,
            "fft_rtc": 1,
            "getf2": 1,
            "generate_xorwow": 1,
        },
        variables={"ROCM_HOME": "/usr"},
    ),
    "jax": Framework(
        ["jax==0.9.1", "jaxlib==0.9.1", "jax-rocm7-plugin==0.9.1", "jax-rocm7-pjrt==0.9.1"],
        dispatches={"wrapped_reverse": 5, "loop_gather": 2, "fft_rtc": 1, "getf2": 1},
        variables={"ROCM_PATH": "/usr", "XLA_FLAGS": "--xla_gpu_autotune_level=0"},
    ),
    "iree": Framework(
        ["iree-base-compiler==3.13.0", "iree-base-runtime==3.13.0"],
        dispatches={"product_dispatch": 1, "softmax_dispatch": 1, "square_dispatch": 5},
        variables={},
    ),
    "opencl": Framework(
        ["pyopencl==2026.1.5", "mako"],
        dispatches={"triple": 5, "transpose": 1, "histogram": 1, "greet": 1, "sin_kernel": 1},
        variables={},
    ),
}


@pytest.fixture(scope="module")
def missing_libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    clients.with_libraries(Path(__file__).with_name("fill-debian-gaps"), folder)
    return folder


@pytest.fixture
def environment(name, missing_libraries):
    packages = clients.installed(name, *FRAMEWORKS[name].requirements)
    return {"PYTHONPATH": packages, "LD_LIBRARY_PATH": missing_libraries, **FRAMEWORKS[name].variables}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_results_match_the_host(name, environment):
    clients.assert_all_pass(name, environment, FRAMEWORKS[name].dispatches)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_every_check_fails_if_no_kernel_runs(name, environment):
    clients.assert_all_fail_if_no_kernel_runs(name, environment)
