"""Runs on_gpu/check_kernels.py under rocjitsu-run."""

import sys
from pathlib import Path

import pytest

from support.running import in_container, on_host

CHECKS = Path(__file__).with_name("on_gpu")
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider", "--confcutdir", CHECKS, CHECKS / "check_kernels.py")


def check_kernels(*chosen, options=(), launch=on_host, python=sys.executable):
    run = launch(python, *PYTEST, *chosen, options=["--strict", *options], timeout=1800)
    assert run.report["findings"] == []
    return {kernel["name"] for kernel in run.report["kernels"]}


def test_a_few_edges():
    assert check_kernels("-k", "infinity or lowest") >= {"matrix_product", "vector_product", "select_top"}


@pytest.mark.long
def test_every_check():
    assert check_kernels("-m", "long or not long") >= {
        "fill_planes",
        "add_shares",
        "select_rank",
        "transpose",
    }


@pytest.mark.long
def test_kernels_keep_to_their_tensors_and_do_not_race():
    check_kernels(options=["--check=all"])


@pytest.mark.long
@pytest.mark.parametrize("arch", ["gfx90a", "gfx1100", "gfx1201"])
def test_other_targets(arch):
    check_kernels(options=[f"--arch={arch}"])


@pytest.mark.long
def test_gfx950():
    """The managed runtime does not know it."""
    check_kernels(options=["--arch=gfx950"], launch=in_container, python="python")
