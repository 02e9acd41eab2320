"""A run leaks nothing, and leaves nothing however it ends."""

import contextlib
import random
import signal
import time
from pathlib import Path

import psutil
import pytest

from support.cases import IS_THOROUGH, built
from support.running import HUNG_AFTER_SECONDS, container, in_container, start, within

KILLS = 100 if IS_THOROUGH else 2
# The promise is 5 s. Every commit only checks for a hang, so that a busy machine cannot fail it.
SECONDS_TO_END = 5 if IS_THOROUGH else HUNG_AFTER_SECONDS
ALLOCATIONS = 10_000 if IS_THOROUGH else 1_000


@pytest.mark.thorough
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


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.thorough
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

        within(SECONDS_TO_END, lambda: all(map(has_ended, everything)) and not Path(folder).exists())
        assert int(shell.stdout.readline()) == 128 + number
        _, errors = shell.communicate("\n")
    assert ("the emulator has gone" in errors) == ((victim, number) == ("emulator", signal.SIGKILL))


@pytest.mark.thorough
@pytest.mark.skipif(not IS_THOROUGH, reason="set THOROUGH=1 to run it")
@pytest.mark.parametrize("seed", range(KILLS))
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["emulator killed", "interrupted"])
def test_everything_ends_during_the_start_too(number, seed, tmp_path):
    def processes():
        everyone = psutil.process_iter(["environ"])
        return [
            process for process in everyone if (process.info["environ"] or {}).get("TMPDIR") == str(tmp_path)
        ]

    script = 'TMPDIR="$1" rocjitsu-run "$0" work_for_ever >/dev/null; echo $?; read done'
    with start(*container(), "sh", "-c", script, built("lifetime"), tmp_path) as shell:
        emulator = min(within(HUNG_AFTER_SECONDS, processes), key=psutil.Process.create_time)
        time.sleep(random.Random(seed).uniform(0, 1))
        emulator.send_signal(number)
        within(SECONDS_TO_END, lambda: not processes() and not any(tmp_path.glob("rocjitsu-*")))
        assert int(shell.stdout.readline()) != 0
