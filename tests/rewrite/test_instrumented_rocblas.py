"""rocBLAS's kernels give the same bits with probes, and the probes count what the emulator does."""

import json
from itertools import pairwise

import pytest

from rewrite.objects import HERE
from support.hipcc import compile_hip
from support.running import container, execute

pytestmark = pytest.mark.long


def sampled(tmp_path, arch, *options):
    program, report = compile_hip(HERE / "rocblas_sampler.hip", "-lrocblas"), tmp_path / "report.json"
    # This rocBLAS has nothing built for gfx950, which runs what is built for gfx942.
    variables = ["HSA_OVERRIDE_GFX_VERSION=9.4.2"] if arch == "gfx950" else []
    launcher = ["python", HERE / "run_with_counts.py", "--arch", arch, "--threads", "1", "--report", report]
    run = execute(*container(), "env", *variables, *launcher, *options, program, timeout=1500)
    return run.stdout.splitlines(), {each["name"]: each for each in json.loads(report.read_text())["kernels"]}


@pytest.mark.parametrize("arch", ["gfx942", "gfx950", "gfx1201"])
def test_results_and_counts_are_the_originals(tmp_path, arch):
    expected, plain = sampled(tmp_path, arch)
    found, instrumented = sampled(tmp_path, arch, "--instrument")
    assert found == expected
    names = [name for name in plain if not name.startswith(("__amd_rocclr_", "(unnamed)"))]
    assert len(names) >= 20
    for name in names:
        blocks, runs = instrumented[name]["blocks"], plain[name]["runs"]
        assert any(blocks.values()), name
        assert blocks == {pc: runs.get(pc, 0) for pc in blocks}, name
        # No block is missing: a count changes only where one starts.
        pcs = sorted(runs, key=int)
        assert {pc for before, pc in pairwise(pcs) if runs[pc] != runs[before]} <= {*blocks}
    print(f"{arch}: {len(names)} kernels, {sum(name.startswith('Cijk') for name in names)} of them Tensile's")


def test_a_dry_run_gives_other_results(tmp_path):
    (expected, _), (found, _) = sampled(tmp_path, "gfx942"), sampled(tmp_path, "gfx942", "--dry-run")
    assert len(found) == len(expected) and not (set(found) & set(expected))
