"""Compute units as HIP programs see them. The counts are those of AMD's data sheets."""

import re

import pytest

from support.cases import built
from support.running import in_container


def run(case, *options, arch="gfx942", workgroups=0, check=True):
    options = ["--arch", arch, *options]
    return in_container(
        built("units", arch), case, options=options, env={"WORKGROUPS": workgroups}, check=check
    )


@pytest.mark.parametrize(
    ("arch", "units", "multiprocessors"),
    [
        ("gfx942", "80", 80),
        ("gfx942", "full", 304),
        ("gfx1100", "full", 48),  # HIP counts RDNA's workgroup processors
        pytest.param("gfx90a", "full", 104, marks=pytest.mark.long),
        pytest.param("gfx950", "full", 256, marks=pytest.mark.long),
        pytest.param("gfx1201", "full", 32, marks=pytest.mark.long),
    ],
)
def test_the_advertised_count(arch, units, multiprocessors):
    assert int(run("print_count", "--compute-units", units, arch=arch).stdout) == multiprocessors


@pytest.mark.parametrize(("arch", "units"), [("gfx942", 304), ("gfx1100", 48)])
def test_a_grid_that_fills_the_product_finishes_on_distinct_units(arch, units):
    assert int(run("print_distinct_units", arch=arch, workgroups=units).stdout) == units


def test_a_larger_grid_hangs_and_the_timeout_says_why():
    ended = run("print_distinct_units", "--kernel-timeout=3", workgroups=400, check=False)
    (finding,) = ended.report["findings"]
    assert 96 <= int(re.search(r"(\d+) of 400 workgroups never started", finding["message"])[1]) < 400


def test_a_cooperative_launch_can_use_all_that_is_advertised():
    assert run("cooperative_launch", "--compute-units=full", workgroups=608).report["dispatches"] > 0


@pytest.mark.parametrize("threads", ["1", "4"])
def test_more_waves_than_are_advertised_can_print(threads):
    lines = run("print_from_every_wave", "--threads", threads, workgroups=304).stdout.splitlines()
    waves = range(0, 304 * 256, 64)
    assert sorted(lines) == sorted(f"{when} {item}" for when in ("before", "after") for item in waves)


def test_the_clock():
    assert run("clock_ticks_at_the_advertised_rate").report["dispatches"] > 0
