"""tools/suites/functions.py gives each test function of an outside suite one verdict."""

import json
import sys

import pytest

from support.running import CHECKOUT, execute

SUITE = """
import os, pytest

@pytest.mark.parametrize("shape", [(64, 64), (2, 8), (4, 2)], ids=str)
def test_sizes(shape):
    if shape == (4, 2):
        pytest.skip()

def test_crash():
    os._exit(3)

def test_endless():
    while True:
        pass

def test_wrong():
    assert False

def test_skipped():
    pytest.skip()
"""


@pytest.mark.long
def test_the_smallest_case_that_runs_decides_and_nothing_stops_the_run(tmp_path):
    (tmp_path / "test_it.py").write_text(SUITE)
    journal = tmp_path / "journal.jsonl"
    command = (sys.executable, "-m", "tools.suites.functions", f"--journal={journal}", "--patience=1")
    run = execute(*command, "test_it.py", env={"PYTHONPATH": CHECKOUT}, cwd=tmp_path, check=False)
    last = {entry["function"]: entry for entry in map(json.loads, journal.read_text().splitlines())}
    assert {entry["case"].partition("::")[2]: entry["verdict"] for entry in last.values()} == {
        "test_sizes[(2, 8)]": "passed",
        "test_crash": "crashed",
        "test_endless": "timed out",
        "test_wrong": "failed",
        "test_skipped": "skipped",
    }
    assert run.status == 1 and "1 passed, 1 failed, 1 skipped, 1 crashed, 1 timed out" in run.stdout
