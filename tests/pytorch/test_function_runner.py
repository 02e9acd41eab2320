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
FAULTY_KERNEL = """
import torch, triton, triton.language as tl

@triton.jit
def overrun(pointer):
    tl.store(pointer + 4, 1.0)

def test_overrun():
    overrun[(1,)](torch.zeros(4, device="cuda"))
    torch.cuda.synchronize()
"""
CRASH_AT_EXIT = """
import atexit, os

def test_it():
    atexit.register(os._exit, 1)
"""


def run_suite(folder, suite, *options, env=None):
    (folder / "test_it.py").write_text(suite)
    command = (sys.executable, "-m", "tools.suites.functions", "--journal=journal.jsonl", *options)
    return execute(
        *command, "test_it.py", env={"PYTHONPATH": CHECKOUT} | (env or {}), cwd=folder, check=False
    )


@pytest.mark.long
def test_the_smallest_case_that_runs_decides_and_nothing_stops_the_run(tmp_path):
    run = run_suite(tmp_path, SUITE, "--patience=1")
    lines = (tmp_path / "journal.jsonl").read_text().splitlines()
    last = {entry["function"]: entry for entry in map(json.loads, lines)}
    assert {entry["case"].partition("::")[2]: entry["verdict"] for entry in last.values()} == {
        "test_sizes[(2, 8)]": "passed",
        "test_crash": "crashed",
        "test_endless": "timed out",
        "test_wrong": "failed",
        "test_skipped": "skipped",
    }
    assert run.status == 1 and "1 passed, 1 failed, 1 skipped, 1 crashed, 1 timed out" in run.stdout


@pytest.mark.long
def test_a_finding_fails_the_run_and_those_that_carry_on_from_it(tmp_path):
    for _ in range(2):
        run = run_suite(tmp_path, FAULTY_KERNEL, env={"ROCJITSU_CHECK": "memory"})
        assert run.status == 1 and "1 passed;" in run.stdout
        assert any(line.startswith("finding: ") and "overrun" in line for line in run.stdout.splitlines())


@pytest.mark.long
def test_a_failure_outside_any_case_fails_the_run(tmp_path):
    run = run_suite(tmp_path, CRASH_AT_EXIT)
    assert run.status == 1 and "1 passed;" in run.stdout and "status 1 outside any case" in run.stdout
