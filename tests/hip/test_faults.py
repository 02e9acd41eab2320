"""A fault is a finding that says where, and reaches the program as HIP's error."""

import re

import pytest

from support.cases import built, cases_of
from support.running import ROCJITSU, execute, in_container

ILLEGAL_ADDRESS, LAUNCH_FAILURE = "hipErrorIllegalAddress", "hipErrorLaunchFailure"

FAULTS = {
    "wild_store": ("memory-fault", "store_to", ILLEGAL_ADDRESS),
    "store_after_free": ("memory-fault", "store_to", ILLEGAL_ADDRESS),
    "store_to_unregistered_host_memory": ("memory-fault", "store_to", ILLEGAL_ADDRESS),
    "store_to_registered_memory_that_is_gone": ("memory-fault", "store_to", ILLEGAL_ADDRESS),
    "store_to_moved_memory_that_is_read_only": ("memory-fault", "store_to", ILLEGAL_ADDRESS),
    "store_to_moved_memory_that_is_unmapped": ("memory-fault", "store_to", ILLEGAL_ADDRESS),
    "assertion": ("trap", "fail_assertion", LAUNCH_FAILURE),
    "trap": ("trap", "trap", LAUNCH_FAILURE),
    "illegal_instruction": ("illegal-instruction", "run_garbage", LAUNCH_FAILURE),
    "endless_kernel": ("timeout", "spin", LAUNCH_FAILURE),
    "wild_store_in_a_repeated_launch": ("memory-fault", "store_to", ILLEGAL_ADDRESS),
    "endless_repeated_launch": ("timeout", "spin", LAUNCH_FAILURE),
}


def run_to_fault(case, threads=2):
    options = ["--threads", str(threads), *(["--kernel-timeout", "1"] if "endless" in case else [])]
    run = in_container(built("faults"), case, options=options, check=False)
    assert run.status == 1, run.stderr
    assert "not supported" not in run.stderr
    (finding,) = run.report["findings"]
    return run, finding


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("case", FAULTS)
def test_fault_is_located_and_reaches_the_program(case, threads):
    kind, kernel, error = FAULTS[case]
    run, finding = run_to_fault(case, threads)
    assert (finding["kind"], finding["kernel"], finding["workgroup"]) == (kind, kernel, [2, 0, 0])
    assert run.stdout.split()[-1] == error


def test_finding_agrees_with_the_disassembly():
    _, finding = run_to_fault("wild_store")
    assert (finding["address"], finding["lane"]) == (0xDEAD0000, 5)
    assert finding["instruction"].startswith("global_store_dword")
    listing = execute(ROCJITSU, "disasm", built("faults")).stdout
    (line,) = [line for line in listing.splitlines() if re.search(rf"\b0*{finding['pc']:x}\b", line, re.I)]
    assert finding["instruction"] in line


def test_failed_assertion_is_printed():
    run, _ = run_to_fault("assertion")
    assert "!is_culprit()" in run.stderr


def test_fault_reaches_only_its_own_process():
    run, _ = run_to_fault("fault_in_a_child")
    assert run.stdout.split() == [ILLEGAL_ADDRESS, "hipSuccess"]


@pytest.mark.parametrize("case", cases_of("endings"))
def test_a_process_that_ends_during_its_work_is_at_no_fault(case):
    run = in_container(built("endings"), case)
    assert run.report["findings"] == [] and run.report["wave_instructions"] > 0
