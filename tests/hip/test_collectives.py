"""RCCL, unmodified. It is a large download and takes half a minute to start, so this runs on request."""

from pathlib import Path

import pytest

from support.cases import IS_THOROUGH
from support.running import container, execute, in_container

PACKAGES = ["librccl-dev"]

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not IS_THOROUGH, reason="set THOROUGH=1 to run it")]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source, built = (
        Path(__file__).with_name("programs") / "collectives.hip",
        tmp_path_factory.mktemp("rccl") / "program",
    )
    execute(*container(*PACKAGES), "hipcc", "--offload-arch=gfx942", "-O2", source, "-lrccl", "-o", built)
    return built


@pytest.mark.parametrize("gpus", [2, 4])
def test_collectives_match_the_host(program, gpus):
    run = in_container(program, options=["--gpus", str(gpus)], env={"NCCL_SOCKET_IFNAME": "lo"}, apt=PACKAGES)
    assert run.stdout.split()[-1] == "passed", run.stderr
    launches = [kernel["dispatches"] for kernel in run.report["kernels"] if "ncclDevKernel" in kernel["name"]]
    assert sum(launches) == 3 * gpus
