"""Makes the target test-PART for each part, goes on after a failure, and ends with a line for each part.

Parts that are joined by + run side by side, which suits those that keep only one core busy.
"""

import argparse
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

_LOGS = Path("build", "test-all")
_LOG_LINES_SHOWN = 30

_printing = threading.Lock()


class PartResult(NamedTuple):
    part: str
    passed: bool
    seconds: float

    def __str__(self) -> str:
        minutes, seconds = divmod(round(self.seconds), 60)
        return f"{self.part:10} {'passed' if self.passed else 'FAILED'} {minutes:3} min {seconds:2} s"


def say(text: str) -> None:
    """Parts run side by side, and `print` writes a line's end apart from its text."""
    with _printing:
        print(text, flush=True)


def run(part: str) -> PartResult:
    log, start = _LOGS / f"{part}.log", time.monotonic()
    say(f"Running make test-{part}; see {log}")
    with log.open("w") as output:
        made = subprocess.run(["make", f"test-{part}"], stdout=output, stderr=subprocess.STDOUT)
    if made.returncode != 0:
        say("\n".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]))
    return PartResult(part, made.returncode == 0, time.monotonic() - start)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.parts", description=__doc__)
    parser.add_argument("groups", metavar="PART[+PART...]", nargs="+")
    groups = parser.parse_args().groups
    _LOGS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        outcomes = [outcome for group in groups for outcome in pool.map(run, group.split("+"))]
    print("", *outcomes, sep="\n")
    return 0 if all(outcome.passed for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
