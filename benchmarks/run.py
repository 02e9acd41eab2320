"""Measures the emulator against the same work on the CPU, and prints medians as a Markdown table.

Run it as: containers/run --with vllm python benchmarks/run.py [--runs N] [SECTION...]
"""

import argparse
import functools
import importlib.util
import json
import os
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build" / "benchmarks"
INFER = (sys.executable, HERE.parent / "examples" / "infer.py")
COMPUTE_BOUND = ("hash", "divergent", "lds_matmul", "softmax", "sgemm", "hgemm")
GROWTH = {
    "kernels": 500,
    "modules": 300,
    "streams": 200,
    "device_allocations": 1000,
    "pinned_allocations": 1000,
    "managed_allocations": 1000,
    "mappings": 300,
    "registrations": 1000,
}

Figures = Iterator[tuple[str, float]]


class Finished(NamedTuple):
    output: str
    seconds: float
    megabytes: float  # the most that the first process held, apart from shared memory


def run(*command: str | Path, **variables: str) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, env=os.environ | variables, stdout=output, stderr=errors)
        exit_notice = os.pidfd_open(process.pid)
        while not select.select([exit_notice], [], [], 0.1)[0]:
            peak = max(peak, private_bytes(process.pid))
        seconds = time.perf_counter() - start
        os.close(exit_notice)
        output.seek(0)
        errors.seek(0)
        if process.wait():
            sys.exit(f"{' '.join(map(str, command))} failed:\n{output.read()}{errors.read()}")
        return Finished(output.read(), seconds, peak / 1e6)


def private_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssFile")))


@functools.cache
def built(source: str, *command: str) -> Path:
    BUILD.mkdir(parents=True, exist_ok=True)
    program = BUILD / Path(source).stem
    run(command[0], HERE / source, *command[1:], "-o", program)
    return program


def speed(
    threads: int, arch: str = "gfx942", case: str = "", options: Sequence[str | Path] = ()
) -> dict[str, Any]:
    flags = (
        "-O3",
        "-Xarch_host",
        "-march=native",
        "--offload-arch=gfx942,gfx1201",
        "-lrocblas",
        "-lopenblas",
    )
    program = built("speed.hip", "hipcc", *flags)
    launcher = ("rocjitsu-run", "--arch", arch, f"--threads={threads}", *options)
    output = run(*launcher, program, *case.split(), OPENBLAS_NUM_THREADS="1").output
    return {result["case"]: result for result in map(json.loads, output.splitlines())}


def slowdowns(cases: dict[str, Any]) -> dict[str, float]:
    return {name: result["slowdown"] for name, result in cases.items() if "slowdown" in result}


def vector_add() -> Path:
    return built("add.hip", "hipcc", "-O3", "--offload-arch=gfx942")


def kernels() -> Figures:
    one, two = speed(threads=1), speed(threads=2)
    for name, slowdown in slowdowns(one).items():
        yield f"`{name}` on one thread, times native", slowdown
    yield "their geometric mean", statistics.geometric_mean(slowdowns(one).values())
    gains = [one[name]["emulated_s"] / two[name]["emulated_s"] for name in COMPUTE_BOUND]
    yield "two threads against one, geometric mean without `saxpy`", statistics.geometric_mean(gains)


def rdna() -> Figures:
    yield "the geometric mean on gfx1201", statistics.geometric_mean(slowdowns(speed(1, "gfx1201")).values())


def throughput() -> Figures:
    with tempfile.NamedTemporaryFile("r") as report:
        speed(1, options=("--report", report.name))
        kernels = [kernel for kernel in json.load(report)["kernels"] if "count_kernel" not in kernel["name"]]
    instructions, seconds = (
        sum(kernel[key] for kernel in kernels) for key in ("wave_instructions", "seconds")
    )
    yield "wave instructions a second on one thread, over all seven, millions", instructions / seconds / 1e6


def checks() -> Figures:
    unchecked = speed(1)
    for check in ("memory", "races", "hazards"):
        checked = speed(1, options=("--check", check))
        costs = [checked[name]["emulated_s"] / unchecked[name]["emulated_s"] for name in slowdowns(unchecked)]
        yield f"`--check {check}`, geometric mean of times unchecked", statistics.geometric_mean(costs)
        yield f"`--check {check}`, worst case", max(costs)


def fp8() -> Figures:
    timed = run("rocjitsu-run", "--arch=gfx950", "--threads=1", sys.executable, HERE / "fp8_gemm.py")
    yield "Triton FP8 GEMM of 1024 cubed on gfx950, one thread, seconds", float(timed.output)


def launches() -> Figures:
    launch = speed(1, "gfx942", "launch")["launch"]
    round_trip = float(run(built("pipe.c", "cc", "-O2", "-Wall", "-Wextra", "-Werror")).output)
    for kind in ("queued", "awaited"):
        yield f"{kind} launch, microseconds", launch[f"{kind}_us"]
        yield f"{kind} launch, times a round trip through a pipe", launch[f"{kind}_us"] / round_trip


def startup() -> Figures:
    whole = run("rocjitsu-run", vector_add(), "1024", "1").seconds
    yield "a whole vector add, seconds", whole
    yield (
        "a whole vector add, times importing NumPy",
        whole / run(sys.executable, "-c", "import numpy").seconds,
    )


def scaling() -> Figures:
    small, large = (run("rocjitsu-run", vector_add(), str(count), "5") for count in (20_000_000, 200_000_000))
    yield "time at ten times the grid, as a ratio", float(large.output) / float(small.output)
    yield "emulator's memory at ten times the grid, as a ratio", large.megabytes / small.megabytes


def growth() -> Figures:
    for kind, count in GROWTH.items():
        with tempfile.TemporaryDirectory() as folder:
            commands = (
                ("rocjitsu-run", sys.executable, HERE / "growth.py", kind, str(n), folder)
                for n in (count, 10 * count)
            )
            small, large = (float(run(*command).output) for command in commands)
        yield (
            f"emulator's CPU time for {10 * count:,} {kind.replace('_', ' ')}, times that for {count:,}",
            large / small,
        )


def model() -> Figures:
    times = json.loads(run("rocjitsu-run", "--strict", sys.executable, HERE / "model.py").output)
    for key, label in {"forward": "f16 forward pass of 128 tokens", "generate": "eight f32 tokens"}.items():
        emulated, native = times[key]
        yield f"SmolLM2, {label}, seconds", emulated
        yield f"SmolLM2, {label}, times the CPU in f32", emulated / native


def vllm() -> Figures:
    output = run("rocjitsu-run", "--strict", sys.executable, HERE / "vllm_tokens.py").output
    emulated = float(re.findall(r"^seconds: (.*)", output, re.MULTILINE)[-1])
    native = float(run(sys.executable, HERE / "model.py", "--only-cpu").output)
    yield "SmolLM2, eight f16 tokens in vLLM, seconds", emulated
    yield "SmolLM2, eight f16 tokens in vLLM, times transformers on the CPU in f32", emulated / native


def cold() -> Figures:
    for label, command in {"a vector add": (vector_add(), "1024", "1"), "`examples/infer.py`": INFER}.items():
        with tempfile.TemporaryDirectory() as cache:
            first = run("rocjitsu-run", *command, ROCJITSU_CACHE_DIR=cache)
        yield f"the first run of {label}, with an empty cache, seconds", first.seconds


def example() -> Figures:
    emulated, native = run("rocjitsu-run", *INFER), run(*INFER, "--device=cpu")
    yield "the whole of `examples/infer.py`, seconds", emulated.seconds
    yield "the whole of `examples/infer.py`, times the same on the CPU", emulated.seconds / native.seconds
    yield "emulator's memory beside VRAM during it, MB", emulated.megabytes


SECTIONS: dict[str, Callable[[], Figures]] = {
    section.__name__: section
    for section in (
        kernels,
        rdna,
        throughput,
        fp8,
        launches,
        startup,
        scaling,
        growth,
        model,
        vllm,
        example,
        cold,
        checks,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--runs", type=int, default=3, help="how many runs each median is taken from")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is called {', '.join(sorted(unknown))}")
    if "vllm" in (options.sections or SECTIONS) and not importlib.util.find_spec("vllm"):
        parser.error("the section vllm needs containers/run --with vllm")
    print("| Measure | Median | Range |\n|---|--:|--:|")
    for name in options.sections or SECTIONS:
        samples = defaultdict(list)
        for _ in range(options.runs):
            for label, figure in SECTIONS[name]():
                samples[label].append(figure)
        for label, figures in samples.items():
            print(
                f"| {label} | {statistics.median(figures):.3g} | {min(figures):.3g} to {max(figures):.3g} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
