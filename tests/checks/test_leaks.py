"""`--check leaks` blames the program for what it has not freed, and for nothing else."""

import re
from pathlib import Path

from rocjitsu.checks import parse_checks
from rocjitsu.checks.leaks import LiveAllocations
from rocjitsu.gpu.checking import Caller
from support.hipcc import compile_hip
from support.running import in_container

SOURCE = Path(__file__).with_name("leaks.hip")


def checked(checks, *arguments):
    program = compile_hip(SOURCE, "-gline-tables-only")
    return in_container(program, *arguments, options=["--check", checks], check=False)


def test_each_leak_is_found_with_its_size_and_line():
    lines = enumerate(SOURCE.read_text().splitlines(), start=1)
    planted = {(number, leak[1]) for number, line in lines if (leak := re.search(r";  // (.*)", line))}
    run = checked("leaks")
    findings = run.report["findings"]
    found = {(int(each["source"].split(":")[-1]), each["message"].split(" never")[0]) for each in findings}
    assert (run.status, found) == (1, planted), run.stderr
    assert {each["kind"] for each in findings} == {"leak"} and findings[0]["allocation"]["size"] == 1000


def test_the_repaired_program_is_clean():
    run = checked("memory,leaks", "repaired")
    assert (run.status, run.report["findings"]) == (0, []), run.stderr


def test_all_leaves_leaks_out_unless_they_are_named():
    assert parse_checks("all,leaks") - parse_checks("all") == {"leaks"}


def test_pools_of_libraries_and_other_devices_are_told_apart():
    live = LiveAllocations()
    callers = [
        (0, "/lib/libc10_hip.so"),
        (0, "/lib/librocblas.so.5"),
        (0, "/lib/libmine.so"),
        (1, "/bin/reset"),
    ]
    for address, (device, file) in enumerate(callers, start=1):
        live.allocated(address, 8, device, Caller("hipMalloc", file, 0))
    live.device_reset(1)
    assert [finding.address for finding in live.findings(lambda caller: ())] == [3]
