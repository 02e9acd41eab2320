"""All that HIP asks of a driver, a tiny real program for each thing."""

import pytest

from support.cases import built, cases_of
from support.running import in_container

OPTIONS = {
    "streams": [],
    "memory": ["--vram", "1G"],
    "kernels": [],
    "gpus": ["--gpus", "4"],
    "processes": [],
}
VLLM_IMAGE_VARIABLES = {
    "HIP_FORCE_DEV_KERNARG": 1,
    "HSA_ENABLE_IPC_MODE_LEGACY": 1,
    "HSA_NO_SCRATCH_RECLAIM": 1,
}


def check_verdicts(program, options, expected, env=None):
    run = in_container(built(program), options=[*OPTIONS[program], *options], env=env)
    verdicts = dict(line.split() for line in run.stdout.splitlines())
    assert verdicts == dict.fromkeys(cases_of(program), expected), run.stderr
    assert "Resource leak" not in run.stderr
    assert "not supported" not in run.stderr


@pytest.mark.parametrize(
    "options",
    [["--threads", "1"], [], pytest.param(["--chaos", "1"], marks=pytest.mark.long)],
    ids=["one thread", "all cores", "chaos"],
)
@pytest.mark.parametrize("program", OPTIONS)
def test_every_case_passes(program, options):
    check_verdicts(program, options, "passed")


@pytest.mark.parametrize("program", OPTIONS)
def test_every_case_passes_with_the_variables_of_vllms_rocm_image(program):
    check_verdicts(program, [], "passed", env=VLLM_IMAGE_VARIABLES)


@pytest.mark.parametrize("program", OPTIONS)
def test_every_case_fails_if_no_kernel_runs(program):
    check_verdicts(program, ["--dry-run"], "failed")


def test_registered_memory_behaves_alike_whether_or_not_it_moves():
    run = in_container(built("registered"))
    verdicts = dict(line.split() for line in run.stdout.splitlines())
    assert verdicts == dict.fromkeys(cases_of("registered"), "passed"), run.stderr


def test_host_memory_may_come_from_the_driver_instead_of_user_pointers():
    check_verdicts("memory", [], "passed", env={"HSA_USERPTR_FOR_PAGED_MEM": 0})


def test_a_newer_libhsakmt_is_told_not_to_take_host_memory_from_svm():
    """A newer libhsakmt takes host memory from SVM, with no fallback, unless this variable is exactly 0."""
    assert in_container("printenv", "HSA_SVM_FOR_PAGED_MEM", env={"HSA_SVM_FOR_PAGED_MEM": 1}).stdout == "0\n"


def test_dry_run_still_names_the_kernels():
    run = in_container(built("processes"), "vector_add", options=["--dry-run"], check=False)
    assert "_Z12multiply_addPiii" in [kernel["name"] for kernel in run.report["kernels"]]
    assert run.report["wave_instructions"] == 0


def test_large_copies_on_gfx90a_need_no_kernel():
    program = built("memory", "gfx90a")
    run = in_container(program, "large_copies_of_unaligned_pageable_memory", options=["--arch", "gfx90a"])
    assert run.report["wave_instructions"] < 100_000


def test_kernels_copy_when_the_copy_engines_are_off():
    run = in_container(built("memory"), "copy_from_read_only_pages", env={"HSA_ENABLE_SDMA": 0})
    assert run.report["wave_instructions"] > 10_000


@pytest.mark.parametrize("legacy", [0, 1])
def test_ipc_in_either_mode(legacy):
    run = in_container(built("processes"), "ipc_memory", env={"HSA_ENABLE_IPC_MODE_LEGACY": legacy})
    assert "not supported" not in run.stderr
