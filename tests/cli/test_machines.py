"""On an ordinary machine a run works, or ends with its documented status and a line that names the cause."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from rocjitsu.host import cache
from rocjitsu.runtime import managed
from support.running import HUNG_AFTER_SECONDS, ROCJITSU, ROCJITSU_RUN, container, execute, start, within

KERNEL = (sys.executable, "-m", "rocjitsu.cli.first_kernel")

AS_CONDA_FORGE_BUILDS_IT = """
import fcntl, os
for module, prefixes in {os: ("memfd_", "MFD_", "pidfd_"), fcntl: ("F_SEAL_", "F_ADD_SEALS")}.items():
    for name in [name for name in dir(module) if name.startswith(prefixes)]:
        delattr(module, name)
"""
NO_PASSWD_ENTRY = """
import os, pwd
for name in ("HOME", "XDG_CACHE_HOME", "ROCJITSU_CACHE_DIR"):
    os.environ.pop(name, None)
pwd.getpwuid = {}.__getitem__
"""
# Root is exempt from `ulimit -u`, so this stands in for it. The errors are CPython's.
FEW_TASKS = """
import errno, os, subprocess, threading
left = {tasks}

def limited(real, error):
    def start(*arguments, **keywords):
        global left
        if (left := left - 1) < 0:
            raise error
        return real(*arguments, **keywords)
    return start

again = BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
threading.Thread.start = limited(threading.Thread.start, RuntimeError("can't start new thread"))
subprocess._fork_exec, os.posix_spawn = limited(subprocess._fork_exec, again), limited(os.posix_spawn, again)
"""
ENDLESS_REWRITING = """
import threading
from rocjitsu.checks.block_counts import BlockCounts
BlockCounts.__call__ = lambda *_: print("rewriting", flush=True) or threading.Event().wait()
"""
HOLD_CONNECTIONS = """
import os, signal
for _ in range(40):
    if os.fork() == 0:
        os.open("/dev/kfd", os.O_RDWR)
        signal.pause()
signal.pause()
"""


def patched(prelude, module="run"):
    return sys.executable, "-c", f"{prelude}\nfrom rocjitsu.cli import {module}\nexit({module}.main())"


def in_shell(script, *command, **how):
    return execute("bash", "-c", script, "bash", *command, check=False, **how)


def assert_explained(run, status, cause):
    assert run.status == status, run.stderr
    assert cause in run.stdout + run.stderr
    assert "Traceback" not in run.stderr and "bug in rocjitsu" not in run.stderr


@pytest.fixture
def cold_cache(tmp_path):
    """Variables for an empty TMPDIR, and a cache that has only the runtime."""
    managed.ensure_installed()
    for name in ("cache", "tmp"):
        (tmp_path / name).mkdir()
    (tmp_path / "cache" / "runtime").symlink_to(cache.root() / "runtime")
    return {"ROCJITSU_CACHE_DIR": tmp_path / "cache", "TMPDIR": tmp_path / "tmp"}


def test_a_python_without_memfd_or_seals():
    assert execute(*patched(AS_CONDA_FORGE_BUILDS_IT), "--instrument", *KERNEL).status == 0


def test_stopping_and_continuing_does_not_end_a_run():
    with start(ROCJITSU_RUN, "sh", "-c", "echo; read line") as process:
        process.stdout.readline()
        for _ in range(4):
            time.sleep(0.1)
            os.killpg(process.pid, signal.SIGSTOP)
            time.sleep(0.4)
            os.killpg(process.pid, signal.SIGCONT)
        process.communicate("\n", HUNG_AFTER_SECONDS)
        assert process.returncode == 0


@pytest.mark.parametrize("limit", ["-v 8000000", "-v 100000", "-f 1000000", "-f 0", "-n 12", "-d 400000"])
def test_a_limit_that_rules_a_run_out_is_named(limit):
    assert_explained(in_shell(f'ulimit {limit}; "$@"', ROCJITSU_RUN, *KERNEL), 125, f"ulimit {limit[:2]}")


def test_running_out_of_open_files_later_is_named():
    limited = ("bash", "-c", 'ulimit -n 32; exec "$@"', "bash")
    with start(*limited, ROCJITSU_RUN, sys.executable, "-c", HOLD_CONNECTIONS) as process:
        assert process.wait(HUNG_AFTER_SECONDS) == 125
        os.killpg(process.pid, signal.SIGKILL)
        errors = process.stderr.read()
    assert "ran out of open files: the limit of `ulimit -n` is 32" in errors
    assert "bug in rocjitsu" not in errors


def test_the_command_keeps_the_users_limit_of_open_files():
    assert in_shell('ulimit -Sn 100; "$@"', ROCJITSU_RUN, "sh", "-c", "ulimit -n").stdout == "100\n"


@pytest.mark.parametrize("tasks", [0, *range(13, 20)])
def test_running_out_of_processes_or_threads_is_named(tasks, tmp_path):
    run = execute(*patched(FEW_TASKS.format(tasks=tasks)), *KERNEL, env={"TMPDIR": tmp_path}, check=False)
    assert_explained(run, 125, "ran out of processes and threads")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "words", "status"), [("run", ["true"], 125), ("main", ["doctor"], 1), ("main", ["cache"], 1)]
)
def test_no_home_folder(module, words, status, tmp_path):
    run = execute(*patched(NO_PASSWD_ENTRY, module), *words, cwd=tmp_path, check=False)
    assert_explained(run, status, "set HOME or ROCJITSU_CACHE_DIR")
    assert not list(tmp_path.iterdir())


def test_no_home_folder_is_needed_if_the_cache_is_named():
    prelude = f"{NO_PASSWD_ENTRY}\nos.environ['ROCJITSU_CACHE_DIR'] = {str(cache.root())!r}"
    assert execute(*patched(prelude), *KERNEL).status == 0


@pytest.mark.parametrize(("command", "status"), [((ROCJITSU_RUN, "true"), 125), ((ROCJITSU, "doctor"), 1)])
def test_a_processor_without_avx2(command, status, tmp_path):
    container()  # this installs bubblewrap
    (facts := tmp_path / "cpuinfo").write_text(Path("/proc/cpuinfo").read_text().replace(" avx2", ""))
    run = execute("bwrap", "--dev-bind", "/", "/", "--ro-bind", facts, "/proc/cpuinfo", *command, check=False)
    assert_explained(run, status, "this one lacks avx2")


@pytest.mark.parametrize(
    ("redirection", "cause"), [(">&-", "Bad file descriptor"), (">/dev/full", "No space left")]
)
@pytest.mark.parametrize(
    ("command", "status"),
    [
        ((ROCJITSU, "--help"), 2),
        ((ROCJITSU, "cache", "path"), 2),
        ((ROCJITSU, "doctor"), 2),
        ((ROCJITSU, "mma"), 2),
        ((ROCJITSU_RUN, "--version"), 125),
        ((ROCJITSU_RUN, "--report", "/dev/stdout", "true"), 125),
    ],
    ids=["help", "cache", "doctor", "mma", "version", "report"],
)
def test_standard_output_that_cannot_be_written(command, status, redirection, cause):
    assert_explained(in_shell(f'"$@" {redirection}', *command), status, cause)


def test_a_sanitizer_in_cc_spoils_neither_its_run_nor_the_next(cold_cache):
    for variables in ({"CC": "cc -fsanitize=address"}, {}):
        run = execute(ROCJITSU_RUN, "cat", "/proc/self/maps", env=cold_cache | variables)
        assert "/cache/shim/" in run.stdout and "libasan" not in run.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("command", [(ROCJITSU_RUN, "true"), (ROCJITSU, "doctor")], ids=["run", "doctor"])
def test_a_signal_during_a_compile_ends_it_and_leaves_nothing(cold_cache, tmp_path, command, number):
    compiler = tmp_path / "compiler"
    compiler.write_text(f"#!/bin/sh\nmktemp >{tmp_path}/begun\nexec sleep {HUNG_AFTER_SECONDS}\n")
    compiler.chmod(0o755)
    with start(*command, env=cold_cache | {"CC": compiler}) as process:
        within(HUNG_AFTER_SECONDS, lambda: (tmp_path / "begun").exists() and (tmp_path / "begun").read_text())
        os.killpg(process.pid, number)
        assert process.wait(HUNG_AFTER_SECONDS / 2) in (-number, 128 + number)
    within(HUNG_AFTER_SECONDS, lambda: not any(cold_cache["TMPDIR"].iterdir()))


def test_a_run_does_not_outlive_its_command_to_rewrite_code(tmp_path):
    report = tmp_path / "report.json"
    with start(*patched(ENDLESS_REWRITING), "--instrument", "--report", report, *KERNEL) as process:
        assert process.stdout.readline() == "rewriting\n"
        process.terminate()
        assert process.wait(HUNG_AFTER_SECONDS) == -signal.SIGTERM
    assert json.loads(report.read_text())["exit_status"] == 128 + signal.SIGTERM
