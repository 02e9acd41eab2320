"""Bugs in Triton kernels are found to the byte of their tensors, and to the line of Python."""

import re
import sys
from pathlib import Path

import pytest

from support.running import on_host

SCRIPT = Path(__file__).with_name("triton_bugs.py")
TARGETS = ["gfx942", pytest.param("gfx1100", marks=pytest.mark.long)]


def checked(arch, *arguments):
    return on_host(sys.executable, SCRIPT, *arguments, options=["--check=all", "--arch", arch], check=False)


@pytest.mark.parametrize("arch", TARGETS)
def test_each_bug_is_found_on_its_line(arch):
    lines = enumerate(SCRIPT.read_text().splitlines(), start=1)
    planted = {
        (kind[1], f"{SCRIPT}:{number}") for number, line in lines if (kind := re.search(r"  # (\S+)$", line))
    }
    run = checked(arch)
    assert {(each["kind"], each["source"]) for each in run.report["findings"]} == planted, run.stderr
    assert {each["allocation"]["size"] for each in run.report["findings"] if each["kind"] != "race"} == {4000}


@pytest.mark.parametrize("arch", TARGETS)
def test_the_repaired_kernels_are_clean(arch):
    run = checked(arch, "repaired")
    assert (run.status, run.report["findings"]) == (0, []), run.stderr
