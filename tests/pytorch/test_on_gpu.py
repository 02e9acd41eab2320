"""Runs the files in on_gpu/ under rocjitsu-run."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.running import in_container, on_host

CHECKS = Path(__file__).with_name("on_gpu")
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "--confcutdir", CHECKS)
HUNG_AFTER_SECONDS = 900


@pytest.mark.parametrize("subject", ["operators", "device", "training", "compilers"])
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


def test_products_through_rocblas():
    chosen = (CHECKS / "check_operators.py", "-k", "products or convolution")
    run = in_container("python", *PYTEST, *chosen, options=["--strict"])
    kernels = {kernel["name"] for kernel in run.report["kernels"]}
    assert any(name.startswith("Cijk_") for name in kernels)
    assert not kernels & {"matrix_product", "vector_product"}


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
