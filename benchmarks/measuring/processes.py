"""Builds and runs the programs that are measured."""

import functools
import hashlib
import json
import os
import select
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

BENCHMARKS = Path(__file__).resolve().parents[1]
CHECKOUT = BENCHMARKS.parent
BUILD = CHECKOUT / "build" / "benchmarks"

_SAMPLE_SECONDS = 0.1


class CommandFailed(Exception):
    """A program ended with an error, which includes computing a wrong result."""


class Finished(NamedTuple):
    """What a program printed, and what it cost."""

    output: str
    seconds: float
    megabytes: float  # the most that the first process held, apart from shared memory

    def cases(self) -> dict[str, Any]:
        """The JSON lines of a yardstick, by the name of their case."""
        return {result["case"]: result for result in map(json.loads, self.output.splitlines())}


def run(*command: str | Path, **variables: str) -> Finished:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, env=os.environ | variables, stdout=output, stderr=errors)
        exit_notice = os.pidfd_open(process.pid)
        while not select.select([exit_notice], [], [], _SAMPLE_SECONDS)[0]:
            peak = max(peak, _private_bytes(process.pid))
        seconds = time.perf_counter() - start
        os.close(exit_notice)
        output.seek(0)
        errors.seek(0)
        if process.wait():
            raise CommandFailed(f"{' '.join(map(str, command))} failed:\n{output.read()}{errors.read()}")
        return Finished(output.read(), seconds, peak / 1e6)


def _private_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssFile")))


@functools.cache
def built(source: str, compiler: str, *flags: str) -> Path:
    """The program of a file in benchmarks/. It is compiled again only when it or its flags have changed."""
    inputs = [(BENCHMARKS / name).read_bytes() for name in (source, "yardstick.h")]
    recipe = repr((inputs, compiler, flags, this_processor())).encode()
    program = BUILD / f"{Path(source).stem}-{hashlib.sha256(recipe).hexdigest()[:8]}"
    if not program.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        run(compiler, BENCHMARKS / source, *flags, "-o", program)
    return program


def this_processor() -> list[str]:
    """The features of the host's processor."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(line for line in lines if line.startswith("flags")).split()
