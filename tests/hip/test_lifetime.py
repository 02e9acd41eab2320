"""A run leaks nothing, and leaves nothing however it ends."""

import contextlib
import random
import signal
import time
from pathlib import Path

import psutil
import pytest

from support.cases import IS_THOROUGH, built
from support.running import HUNG_AFTER_SECONDS, container, in_container, start

KILLS = 100 if IS_THOROUGH else 2
ALLOCATIONS = 10_000 if IS_THOROUGH else 1_000


def test_soak_holds_memory_and_descriptors_flat():
    run = in_container(built("lifetime"), "soak", env={"ALLOCATIONS": ALLOCATIONS})
    assert run.report["dispatches"] >= 20 * ALLOCATIONS


@pytest.mark.parametrize(
    "case",
    [
        "vram_costs_memory_only_while_in_use",
        "managed_memory_is_shared_until_freed",
        "killed_process_gives_its_vram_back",
        "idle_emulator_seldom_wakes",
    ],
)
def test_resources(case):
    assert in_container(built("lifetime"), case).report["dispatches"] > 0


def eventually(condition):
    deadline = time.monotonic() + HUNG_AFTER_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("seed", range(KILLS))
@pytest.mark.parametrize(
    ("victim", "number"),
    [("program", signal.SIGKILL), ("emulator", signal.SIGKILL), ("emulator", signal.SIGINT)],
    ids=["program killed", "emulator killed", "interrupted"],
)
def test_everything_ends(victim, number, seed):
    # The shell keeps the container alive, so that its end hides nothing.
    script = 'rocjitsu-run "$0" work_for_ever; echo $?; read done'
    with start(*container(), "sh", "-c", script, built("lifetime")) as shell:
        folder = shell.stdout.readline().strip()
        descendants = psutil.Process(shell.pid).children(recursive=True)
        (program,) = [process for process in descendants if process.cmdline()[1:] == ["work_for_ever"]]
        emulator = program.parent()
        everything = [emulator, *emulator.children()]
        assert Path(folder).exists()

        time.sleep(random.Random(seed).uniform(0, 0.2))
        {"program": program, "emulator": emulator}[victim].send_signal(number)

        eventually(lambda: all(map(has_ended, everything)) and not Path(folder).exists())
        assert int(shell.stdout.readline()) == 128 + number
        _, complaints = shell.communicate("\n")
    assert ("the emulator has gone" in complaints) == ((victim, number) == ("emulator", signal.SIGKILL))
