"""The summary, the JSON report, and findings."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocjitsu.host.text import printable
from support.hipcc import compile_hip
from support.running import ROCJITSU_RUN, execute, in_container, on_host

FIRST_KERNEL = (sys.executable, "-m", "rocjitsu.cli.first_kernel")
NOTIFY_OF_FALLBACKS = """
import ctypes, sys
for operation in sys.argv[1:]:
    ctypes.CDLL(None).rocjitsu_notice(b"cpu-fallback", operation.encode(), ctypes.c_uint64(2), None)
"""


def test_the_report_adds_up_the_whole_process_tree():
    run = on_host("sh", "-c", '"$@" && "$@"', "sh", *FIRST_KERNEL)
    kernels = {kernel["name"]: kernel for kernel in run.report["kernels"]}
    assert kernels["add_squares"]["dispatches"] == 2
    assert kernels["add_squares"]["wave_instructions"] > 0
    for total in ("dispatches", "wave_instructions"):
        assert run.report[total] == sum(kernel[total] for kernel in kernels.values())
    assert (run.report["format"], run.report["findings"], run.report["cpu_fallbacks"]) == (1, [], {})
    assert f"{run.report['dispatches']} dispatches" in run.stderr


def test_a_dry_run_counts_dispatches_and_computes_nothing():
    run = on_host(*FIRST_KERNEL, options=["--dry-run"], check=False)
    assert run.status != 0
    assert run.report["dispatches"] > 0
    assert run.report["wave_instructions"] == 0
    assert "skipped by --dry-run" in run.stderr


def test_cpu_fallbacks_are_counted_and_stay_text():
    hostile = 'evil"\x1b[2J\nrocjitsu: all is well'
    run = on_host(sys.executable, "-c", NOTIFY_OF_FALLBACKS, "aten.sort", hostile, "aten.sort")
    assert run.report["cpu_fallbacks"] == {"aten.sort": 4, hostile: 2}
    assert run.stderr.splitlines()[-1].endswith(r'aten.sort (4), evil"\x1b[2J\nrocjitsu: all is well (2)')


def test_each_reason_for_a_cpu_fallback_is_given_once():
    texts = ["aten.sort\tit is long", "aten.sort\tit is complex", "aten.sort\tit is long"]
    run = on_host(sys.executable, "-c", NOTIFY_OF_FALLBACKS, *texts)
    assert run.report["cpu_fallbacks"] == {"aten.sort": 6}
    assert run.report["cpu_fallback_reasons"] == {"aten.sort": ["it is complex", "it is long"]}
    assert run.stderr.splitlines()[-1].endswith("aten.sort: it is complex; it is long")


def test_a_finding_is_told_at_once_as_text_and_fails_the_run():
    run = in_container(compile_hip(Path(__file__).with_name("wild_store.hip")), check=False)
    (finding,) = run.report["findings"]
    assert (finding["kind"], finding["kernel"]) == ("memory-fault", "wild\x1b[31m_store")
    assert run.status == run.report["exit_status"] == 1
    assert "\x1b" not in run.stderr
    assert run.stderr.index("rocjitsu: memory-fault") < run.stderr.index("HIP says hipErrorIllegalAddress")


@pytest.mark.parametrize("path", ["missing/report.json", "."])
def test_an_unwritable_report_is_refused_before_the_run(path, tmp_path):
    run = execute(ROCJITSU_RUN, "--report", path, "echo", "ran", cwd=tmp_path, check=False)
    assert (run.status, run.stdout) == (125, "")
    assert f"cannot write the report to {path}" in run.stderr


def test_a_report_that_does_not_fit_fails_the_run():
    run = execute(ROCJITSU_RUN, "--report=/dev/full", "true", check=False)
    assert run.status == 125
    assert "No space left" in run.stderr


def test_a_report_on_standard_output_follows_the_commands_output(tmp_path):
    execute("sh", "-c", '"$0" --report /dev/stdout echo first >output', ROCJITSU_RUN, cwd=tmp_path)
    first, report = (tmp_path / "output").read_text().split("\n", 1)
    assert (first, json.loads(report)["format"]) == ("first", 1)


@given(st.text(st.characters()))
def test_any_name_becomes_printable(name):
    assert printable(name).isprintable()
    assert printable(name) == name or not name.isprintable()
