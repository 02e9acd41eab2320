"""Running one program of a suite under rocjitsu-run."""

import json
import os
import random
import re
import select
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    LEFT_OUT = "left out"


def sample(cases: Sequence[str], most: int) -> list[str]:
    """The same cases on every run, in their own order."""
    return [
        cases[index] for index in sorted(random.Random(0).sample(range(len(cases)), min(most, len(cases))))
    ]


@dataclass
class Output:
    text: str
    timed_out: bool

    @property
    def unfinished(self) -> Verdict:
        """The verdict on a case that began and did not end."""
        return Verdict.TIMED_OUT if self.timed_out else Verdict.CRASHED


@dataclass
class Emulator:
    """The options of a suite's runs, and what they have come to."""

    arch: str
    dry_run: bool
    patience: float  # seconds without output after which a program is stopped
    log: Path
    left_out: str | None  # a pattern for the names of cases that take too long
    prefix: Sequence[str | Path] = ()  # goes before each command
    dispatches: int = 0
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    def run(self, command: Sequence[str | Path], **variables: str) -> Output:
        with tempfile.NamedTemporaryFile("r") as report:
            options = ["--arch", self.arch, "--report", report.name, *["--dry-run"] * self.dry_run]
            output = self._watch(["rocjitsu-run", *options, *self.prefix, *command], variables)
            self.dispatches += json.loads(report.read() or "{}").get("dispatches", 0)
        return output

    def wants(self, case: str) -> bool:
        if self.left_out and re.search(self.left_out, case):
            self.verdicts[case] = Verdict.LEFT_OUT
            return False
        return True

    def tally(self) -> str:
        counts = Counter(self.verdicts.values())
        listed = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
        return f"{listed or 'no cases'}; {self.dispatches:,} dispatches"

    def _watch(self, command: Sequence[str | Path], variables: dict[str, str]) -> Output:
        received, timed_out = bytearray(), False
        process = subprocess.Popen(
            command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert process.stdout
        with process, self.log.open("ab", buffering=0) as log:
            while not timed_out:
                if not select.select([process.stdout], [], [], self.patience)[0]:
                    timed_out = True
                    process.terminate()
                elif chunk := os.read(process.stdout.fileno(), 1 << 16):
                    received += chunk
                    log.write(chunk)
                else:
                    break
        return Output(received.decode(errors="replace"), timed_out)
