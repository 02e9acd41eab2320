"""vLLM's own tests of its Triton kernels pass unmodified. They are downloaded with its source."""

import importlib.metadata
import os
import sys
import tarfile
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.running import CHECKOUT, execute, on_host
from vllm_plugin.common import HUNG_AFTER_SECONDS, LOOPBACK_ONLY
from vllm_plugin.on_gpu import kernel_sample

CASES = sum(count for _, _, count in kernel_sample.SAMPLE)


@pytest.fixture(scope="module")
def source():
    """A folder with vLLM's tests/ alone, so that its package cannot hide the installed one."""
    version = importlib.metadata.version("vllm")
    folder = CHECKOUT / "build" / f"vllm-{version}"
    if folder.is_dir():
        return folder
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
        execute(
            *(sys.executable, "-m", "pip", "download", f"vllm=={version}"),
            *("--no-deps", "--no-binary=vllm", "--no-build-isolation"),
            env={"VLLM_TARGET_DEVICE": "empty", "VLLM_VERSION_OVERRIDE": version},
            cwd=draft,
            timeout=HUNG_AFTER_SECONDS,
        )
        with tarfile.open(Path(draft, f"{folder.name}.tar.gz")) as archive:
            tests = [member for member in archive if member.name.startswith(f"{folder.name}/tests/")]
            archive.extractall(draft, tests, filter="data")
        Path(draft, folder.name).rename(folder)
    return folder


def not_passing(source, option, tmp_path):
    results = tmp_path / "results.xml"
    run = on_host(
        *(sys.executable, "-m", "pytest", "-q", "--tb=short", "--durations=10", f"--junitxml={results}"),
        *("-p", "kernel_sample", "-p", "no:cacheprovider", "--disable-warnings"),
        *(f"--rootdir={source}", f"--config-file={os.devnull}"),
        f"--confcutdir={source}/tests/kernels",  # the conftest.py above it needs all that vLLM's CI installs
        *sorted({source / "tests" / test.partition("::")[0] for test, _, _ in kernel_sample.SAMPLE}),
        options=[option],
        env=LOOPBACK_ONLY | {"PYTHONPATH": f"{source}:{Path(kernel_sample.__file__).parent}"},
        check=False,
        timeout=2 * HUNG_AFTER_SECONDS,
    )
    print(run.stdout, run.stderr)
    cases = list(ElementTree.parse(results).iter("testcase"))
    assert len(cases) == CASES
    return [case.get("name") for case in cases if len(case)]  # a failure, error or skip is a child element


def test_all_pass(source, tmp_path):
    assert not_passing(source, "--strict", tmp_path) == []


def test_most_fail_if_no_kernel_runs(source, tmp_path):
    """Not all do: some compute their inputs and their reference on the GPU too, and compare zeros."""
    assert len(not_passing(source, "--dry-run", tmp_path)) > CASES * 3 / 4
