"""What a run reports of its kernels: findings, counts and the timeline."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from support.hipcc import compile_hip
from support.running import ROCJITSU_RUN, execute, in_container

HOSTILE = 'a"b\\<i>\x1b[31m'


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    trace = tmp_path_factory.mktemp("trace") / "trace.json"
    program = compile_hip(Path(__file__).with_name("overrun.hip"))
    run = in_container(program, options=["--check", " Memory, races", "--trace", trace], check=False)
    return run, json.loads(trace.read_text())["traceEvents"]


def test_a_site_is_reported_once_with_its_count(run):
    run, _ = run
    (finding,) = run.report["findings"]
    assert (finding["kind"], finding["kernel"], finding["count"]) == ("out-of-bounds", HOSTILE, 3)
    assert (finding["workgroup"], finding["lane"], finding["source"]) == ([1, 0, 0], 35, None)
    assert finding["address"] == finding["allocation"]["address"] + finding["allocation"]["size"]
    assert run.stderr.count("past the end") == 1 and "3 times" in run.stderr
    assert "\x1b" not in run.stderr and run.status == 1


def test_the_mix_adds_up_and_bytes_count_only_active_lanes(run):
    (kernel,) = [each for each in run[0].report["kernels"] if each["name"] == HOSTILE]
    mix, moved = kernel["instruction_mix"], kernel["bytes_moved"]
    assert sum(mix.values()) == kernel["wave_instructions"]
    assert (mix["vector_memory"], mix["lds"]) == (3 * 2, 3 * 2 * 2)
    assert (moved["global_written"], moved["lds_written"], moved["lds_read"]) == (3 * 400, 3 * 512, 3 * 400)


def test_the_timeline_has_kernels_copies_and_findings_on_named_queues(run):
    _, events = run
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    kernels = [event for event in events if event["name"] == HOSTILE]
    assert [kernel["args"]["workgroups"] for kernel in kernels] == [[2, 1, 1]] * 3
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.01 for a, b in pairwise(kernels))
    assert "compute queue" in names[kernels[0]["tid"]]
    copies = [event for event in events if event.get("cat") == "copy"]
    assert sum(copy["args"]["bytes"] for copy in copies) >= (8 << 20)
    assert "copy queue" in names[copies[0]["tid"]]
    assert [event["name"] for event in events if event.get("cat") == "finding"] == ["out-of-bounds"] * 3


def test_a_run_without_gpu_work_has_an_empty_timeline(tmp_path):
    execute(ROCJITSU_RUN, "--trace", "trace.json", "true", cwd=tmp_path)
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--check", "memory,typos"], "the known ones are memory, races, hazards, sync, leaks and all"),
        (["--trace", "missing/trace.json"], "cannot write the trace to missing/trace.json"),
        (["--trace", "out.json", "--report", "./out.json"], "name the same file"),
    ],
)
def test_bad_options_are_refused_before_the_run(options, words, tmp_path):
    run = execute(ROCJITSU_RUN, *options, "echo", "ran", cwd=tmp_path, check=False)
    assert (run.status, run.stdout) == (125, "") and words in run.stderr
