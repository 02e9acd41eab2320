"""Run the smallest case of each test function of a pytest suite, under `rocjitsu-run --strict`.

Verdicts go into a journal as they come. A run carries on from its journal, also after a crash or a timeout.
It exits with 1 unless every function passes or skips, some pass, and the emulator has no findings.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from tools.suites.emulated import Verdict

_PLUGINS = Path(__file__).with_name("pytest_plugins")
_STARTED = "started"  # the plugin's verdict on a case that has not ended
_FINDING = "finding"  # in place of a verdict, for what the emulator has found in a kernel
_POLL_SECONDS = 2
_GRACE_SECONDS = 60
_IDLE_FACTOR = 20  # a case that uses no processor times out after this many times the patience


class Journal:
    """A file of JSON lines, in which the last line about a function counts."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.path = path.resolve()
        self.log = self.path.with_suffix(".log")

    def entries(self) -> dict[str, dict[str, Any]]:
        return {entry["function"]: entry for entry in map(json.loads, self.path.read_text().splitlines())}

    def unfinished(self) -> list[dict[str, Any]]:
        return [entry for entry in self.entries().values() if entry["verdict"] == _STARTED]

    def add(self, entry: dict[str, Any]) -> None:
        with self.path.open("a") as file:
            print(json.dumps(entry), file=file)

    def forget(self, verdicts: Sequence[str]) -> None:
        kept = [entry for entry in self.entries().values() if entry["verdict"] not in verdicts]
        self.path.write_text("".join(f"{json.dumps(entry)}\n" for entry in kept))


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _processor_seconds(process: psutil.Process) -> float:
    """The processor time of a process and its descendants, which the host's load does not change."""
    total = 0.0
    for member in _family(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def _stop(process: psutil.Popen) -> None:
    """Kills pytest and what it has started. rocjitsu-run passes the signal on, and writes its report."""
    family = _family(process)
    process.terminate()
    with contextlib.suppress(psutil.TimeoutExpired):
        process.wait(_GRACE_SECONDS)
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def _ends_in_time(process: psutil.Popen, journal: Journal, patience: float) -> bool:
    """Waits for pytest, and kills it if a case outlasts the patience."""
    length, used_before, polls = 0, 0.0, 0
    while True:
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(_POLL_SECONDS)
            return True
        used, polls = _processor_seconds(process), polls + 1
        if (new_length := journal.path.stat().st_size) != length:
            length, used_before, polls = new_length, used, 0
        elif (
            max(used - used_before, polls * _POLL_SECONDS / _IDLE_FACTOR) > patience and journal.unfinished()
        ):
            _stop(process)
            return False


def _run_pytest(arguments: Sequence[str | Path], journal: Journal, patience: float) -> tuple[int, bool]:
    """Runs pytest once, and enters the emulator's findings. Returns the status, and whether it timed out."""
    path = os.pathsep.join(filter(None, [str(_PLUGINS), os.environ.get("PYTHONPATH")]))
    with tempfile.NamedTemporaryFile("r") as report, journal.log.open("a") as output:
        command = [
            *(Path(sys.executable).with_name("rocjitsu-run"), "--strict", f"--report={report.name}"),
            *(sys.executable, "-m", "pytest", "-p", "smallest_case", f"--journal={journal.path}"),
            *("-p", "no:cacheprovider", "--tb=short", *arguments),
        ]
        environment = os.environ | {"PYTHONPATH": path}
        process = psutil.Popen(command, env=environment, stdout=output, stderr=subprocess.STDOUT)
        timed_out = not _ends_in_time(process, journal, patience)
        for finding in json.loads(report.read() or "{}").get("findings", []):
            journal.add({"function": finding["message"], "verdict": _FINDING})
    return process.returncode, timed_out


def run(arguments: Sequence[str | Path], journal: Journal, patience: float) -> int:
    """Runs pytest with these arguments until each function has a verdict, and returns the exit status."""
    journal.forget([_STARTED])
    while True:
        status, timed_out = _run_pytest(arguments, journal, patience)
        if not (unfinished := journal.unfinished()):
            break
        journal.add(unfinished[0] | {"verdict": Verdict.TIMED_OUT if timed_out else Verdict.CRASHED})

    entries = journal.entries().values()
    bad = [entry for entry in entries if entry["verdict"] not in (Verdict.PASSED, Verdict.SKIPPED)]
    for entry in bad:
        print(f"{entry['verdict']}: {entry.get('case', entry['function'])}")
    counts = Counter(entry["verdict"] for entry in entries)
    tally = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
    print(f"{tally or 'no cases'}; see {journal.log}")
    if status and not bad:
        print(f"the run ended with status {status} outside any case")
    return 0 if counts[Verdict.PASSED] and not bad and not status else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.suites.functions", description=__doc__)
    parser.add_argument("--journal", type=Path, required=True, metavar="FILE")
    parser.add_argument(
        "--patience", type=float, default=300, metavar="S", help="the processor time that a case may take"
    )
    parser.add_argument(
        "--retry",
        action="append",
        default=[],
        choices=[*(verdict.value for verdict in Verdict), _FINDING],
        help="forget the entries with this verdict, so that their functions run again",
    )
    parser.add_argument("arguments", nargs="+", metavar="ARGUMENT", help="for pytest; put -- before options")
    options = parser.parse_args()
    journal = Journal(options.journal)
    journal.forget(options.retry)
    return run(options.arguments, journal, options.patience)


if __name__ == "__main__":
    sys.exit(main())
