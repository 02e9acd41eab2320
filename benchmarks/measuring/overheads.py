"""The sections that time what lies around kernels: launches, starting, and growing."""

import sys
import tempfile
from pathlib import Path

from measuring.emulators import Emulator, Figures
from measuring.kernels import yardstick
from measuring.processes import BENCHMARKS, built, run

_GROWTH = {
    "kernels": 500,
    "modules": 300,
    "streams": 200,
    "device_allocations": 1000,
    "pinned_allocations": 1000,
    "managed_allocations": 1000,
    "mappings": 300,
    "registrations": 1000,
}


def _vector_add() -> Path:
    return built("add.hip", "hipcc", "-O3", "--offload-arch=gfx942")


def launches(emulator: Emulator) -> Figures:
    launch = yardstick(emulator, "speed.hip", case="launch")["launch"]
    round_trip = float(run(built("pipe.c", "cc", "-O2", "-Wall", "-Wextra", "-Werror")).output)
    for kind in ("queued", "awaited"):
        yield f"{kind} launch, microseconds", launch[f"{kind}_us"]
        yield f"{kind} launch, times a round trip through a pipe", launch[f"{kind}_us"] / round_trip


def startup(emulator: Emulator) -> Figures:
    command = (_vector_add(), "1024", "1")
    with emulator.with_empty_cache() as fresh:
        first, warm = fresh.run(*command).seconds, fresh.run(*command).seconds
    numpy = run(sys.executable, "-c", "import numpy").seconds
    yield "a whole vector add, seconds", warm
    yield "a whole vector add, times importing NumPy", warm / numpy
    yield "a whole vector add with an empty cache, seconds", first


def scaling(emulator: Emulator) -> Figures:
    small, large = (emulator.run(_vector_add(), str(count), "5") for count in (20_000_000, 200_000_000))
    yield "time at ten times the grid, as a ratio", float(large.output) / float(small.output)
    yield "emulator's memory at ten times the grid, as a ratio", large.megabytes / small.megabytes


def growth(emulator: Emulator) -> Figures:
    for kind, count in _GROWTH.items():
        with tempfile.TemporaryDirectory() as folder:
            small, large = (
                float(emulator.run(sys.executable, BENCHMARKS / "growth.py", kind, str(n), folder).output)
                for n in (count, 10 * count)
            )
        things = kind.replace("_", " ")
        yield f"emulator's CPU time for {10 * count:,} {things}, times that for {count:,}", large / small
