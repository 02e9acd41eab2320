"""Races between dispatches, under the real runtime."""

import pytest

from support.cases import built, cases_of
from support.running import in_container

OPTIONS = ["--check", "races", "--vram", "1G", "--gpus", "2"]


@pytest.mark.parametrize("case", cases_of("unordered"))
def test_a_race_between_streams_is_found(case):
    run = in_container(built("unordered"), case, options=OPTIONS, check=False)
    assert run.status == 1 and {each["kind"] for each in run.report["findings"]} == {"race"}, run.stderr
    other = "another workgroup" if "grid" in case else "on another stream"
    assert all(other in each["message"] for each in run.report["findings"])


def test_ordered_streams_are_clean():
    run = in_container(built("unordered"), options=OPTIONS, env={"REPAIRED": "1"})
    assert run.stdout.count("passed") == len(cases_of("unordered"))


def test_a_barrier_of_the_whole_grid_orders_its_workgroups():
    """gfx90a has hardware for it, where later targets use atomics."""
    run = in_container(
        built("unordered", "gfx90a"),
        "read_before_a_grid_barrier",
        options=[*OPTIONS, "--arch=gfx90a"],
        env={"REPAIRED": "1"},
    )
    assert run.report["wave_instructions"] > 0
