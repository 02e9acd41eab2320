"""Runs the files in on_gpu/ under rocjitsu-run."""

import functools
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.clients import LIBRARIES
from support.running import in_container, on_host

CHECKS = Path(__file__).with_name("on_gpu")
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "--confcutdir", CHECKS)
HUNG_AFTER_SECONDS = 900


@pytest.mark.parametrize(
    "subject", ["operators", "types", "refusals", "writes", "device", "training", "compilers"]
)
def test_on_the_host(subject):
    run = on_host(
        sys.executable,
        *PYTEST,
        CHECKS / f"check_{subject}.py",
        options=["--strict"],
        timeout=HUNG_AFTER_SECONDS,
    )
    assert run.report["dispatches"] > 0
    assert run.report["findings"] == []


def on_two_gpus(launch, python, subjects, *chosen, options=()):
    files = [CHECKS / f"check_{subject}.py" for subject in subjects]
    options = ["--strict", "--gpus=2", f"--kernel-timeout={HUNG_AFTER_SECONDS // 4}", *options]
    run = launch(python, *PYTEST, *files, *chosen, options=options, timeout=HUNG_AFTER_SECONDS)
    assert run.report["findings"] == []


def test_streams_graphs_and_the_rest_of_torch_cuda():
    on_two_gpus(on_host, sys.executable, ["streams", "graphs", "cuda_module", "peers"])


@pytest.mark.long
def test_compiled_graphs():
    on_two_gpus(on_host, sys.executable, ["graphs"], "-m", "long")


@pytest.mark.long
def test_streams_and_graphs_with_rocblas():
    on_two_gpus(in_container, "python", ["streams", "graphs", "cuda_module", "peers"])


@pytest.mark.long
def test_graphs_under_the_memory_check():
    """`make_graphed_callables` is left out, since it warms up on gradients that were never written."""
    chosen = "not make_graphed_callables and not reduce_overhead"
    on_two_gpus(on_host, sys.executable, ["graphs"], "-k", chosen, options=["--check=memory"])


@pytest.mark.long
def test_extensions():
    on_two_gpus(in_container, "python", ["extensions"])


@pytest.mark.long
def test_extensions_that_call_rocms_libraries():
    on_two_gpus(functools.partial(in_container, apt=LIBRARIES), "python", ["extension_libraries"])


def test_products_through_rocblas():
    chosen = (CHECKS / "check_operators.py", "-k", "products or convolution")
    run = in_container("python", *PYTEST, *chosen, options=["--strict"])
    kernels = {kernel["name"] for kernel in run.report["kernels"]}
    assert any(name.startswith("Cijk_") for name in kernels)
    assert not kernels & {"matrix_product", "vector_product"}


def torchrun(launch, python, *chosen, ranks=2, options=(), **how):
    """Each rank runs check_distributed.py."""
    launcher = ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
    command = (python, *launcher, f"--nproc-per-node={ranks}", *PYTEST, CHECKS / "check_distributed.py")
    options = ["--strict", f"--gpus={ranks}", *options]
    env = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    return launch(*command, *chosen, options=options, env=env, timeout=HUNG_AFTER_SECONDS, **how)


def test_data_parallel_training_on_two_ranks():
    assert torchrun(on_host, sys.executable, "-k", "ddp").stdout.count("1 passed") == 2


@pytest.mark.long
@pytest.mark.parametrize("ranks", [2, 3])
def test_collectives_by_way_of_the_host(ranks):
    assert torchrun(on_host, sys.executable, ranks=ranks).stdout.count(" passed") == ranks


@pytest.mark.long
def test_collectives_through_rccl():
    run = torchrun(in_container, "python", apt=["librccl-dev"])
    assert run.stdout.count(" passed") == 2
    assert any("ncclDevKernel" in kernel["name"] for kernel in run.report["kernels"])


@pytest.mark.long
def test_data_parallel_training_fails_if_no_kernel_runs():
    run = torchrun(on_host, sys.executable, "-k", "ddp", options=["--dry-run"], check=False)
    assert run.status != 0 and " passed" not in run.stdout and "test_training_matches" in run.stdout


def test_every_check_of_results_fails_if_no_kernel_runs(tmp_path):
    files = [CHECKS / f"check_{subject}.py" for subject in ("operators", "training")]
    results = tmp_path / "results.xml"
    on_host(
        sys.executable,
        *PYTEST,
        "--tb=no",
        f"--junitxml={results}",
        *files,
        options=["--dry-run", "--strict"],
        check=False,
    )
    cases = list(ElementTree.parse(results).iter("testcase"))
    assert len(cases) > len(files)
    assert [case.get("name") for case in cases if case.find("failure") is None] == []
