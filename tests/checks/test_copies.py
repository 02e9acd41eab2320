"""Copying unwritten bytes is no use of them, and a widened access is no overrun. What depends on them is."""

import re
from pathlib import Path

import pytest

from support.hipcc import compile_hip
from support.running import in_container

SOURCE = Path(__file__).with_name("copies.hip")
BUILDS = [
    "gfx942 -O2",
    *(pytest.param(each, marks=pytest.mark.long) for each in ("gfx1201 -O2", "gfx90a -O0")),
]


def checked(build, *arguments):
    arch, optimization = build.split()
    program = compile_hip(SOURCE, "-gline-tables-only", optimization, arch=arch)
    return in_container(program, *arguments, options=["--check=memory", "--arch", arch], check=False)


@pytest.mark.parametrize("build", BUILDS)
def test_each_use_is_found_on_its_line(build):
    lines = enumerate(SOURCE.read_text().splitlines(), start=1)
    planted = {(kind[1], number) for number, line in lines if (kind := re.search(r";  // (\S+)$", line))}
    run = checked(build)
    findings = run.report["findings"]
    assert {(each["kind"], int(each["source"].split(":")[-1])) for each in findings} == planted, run.stderr
    assert len({each["kernel"] for each in findings if "add_past_the_end" in each["kernel"]}) == 2
    assert sum("reached the host" in each["message"] for each in findings) == 3


@pytest.mark.parametrize("build", BUILDS)
def test_the_repaired_program_is_clean(build):
    run = checked(build, "repaired")
    assert (run.status, run.report["findings"]) == (0, []), run.stderr
    assert run.report["wave_instructions"] > 0
