"""Copying unwritten bytes is no use of them, and a widened access is no overrun. What depends on them is."""

import re
from pathlib import Path

import pytest

from support.hipcc import compile_hip
from support.running import in_container

SOURCE = Path(__file__).with_name("copies.hip")
TARGETS = ["gfx942", pytest.param("gfx1201", marks=pytest.mark.long)]


def checked(arch, *arguments):
    program = compile_hip(SOURCE, "-gline-tables-only", arch=arch)
    return in_container(program, *arguments, options=["--check=memory", "--arch", arch], check=False)


@pytest.mark.parametrize("arch", TARGETS)
def test_each_use_is_found_on_its_line(arch):
    lines = enumerate(SOURCE.read_text().splitlines(), start=1)
    planted = {(kind[1], number) for number, line in lines if (kind := re.search(r";  // (\S+)$", line))}
    run = checked(arch)
    findings = run.report["findings"]
    assert {(each["kind"], int(each["source"].split(":")[-1])) for each in findings} == planted, run.stderr
    assert len({each["kernel"] for each in findings if "add_past_the_end" in each["kernel"]}) == 2
    assert sum("reached the host" in each["message"] for each in findings) == 3


@pytest.mark.parametrize("arch", TARGETS)
def test_the_repaired_program_is_clean(arch):
    run = checked(arch, "repaired")
    assert (run.status, run.report["findings"]) == (0, []), run.stderr
    assert run.report["wave_instructions"] > 0
