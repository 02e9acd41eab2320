"""The sections that time other ways to run GPU kernels on a CPU."""

import json
import sys

from measuring.emulators import Emulator, Figures
from measuring.kernels import yardstick
from measuring.processes import BENCHMARKS, run


def pocl(emulator: Emulator) -> Figures:
    ours = yardstick(emulator, "everyday.hip")
    theirs = run(
        sys.executable, BENCHMARKS / "pocl_speed.py", POCL_MAX_PTHREAD_COUNT="1", POCL_CPU_MAX_CU_COUNT="1"
    )
    for name, seconds in json.loads(theirs.output).items():
        yield f"`{name}`, times as fast as PoCL", seconds / ours[name]["emulated_s"]


def interpreter(emulator: Emulator) -> Figures:
    script = BENCHMARKS / "triton_speed.py"
    ours = json.loads(emulator.python(script, options=("--threads=1",)).output)
    theirs = run(sys.executable, script, TRITON_INTERPRET="1", OPENBLAS_NUM_THREADS="1")
    for name, seconds in json.loads(theirs.output).items():
        yield f"Triton's `{name}`, times as fast as its interpreter", seconds / ours[name]
