"""What a process writes down about its tests, for whoever outlives it.

A GPU fault ends the process: older versions of HIP abort it, and with newer ones it exits by itself.
"""

import json
from typing import Any, NamedTuple

from rocjitsu_pytest import emulator

NO_WORKER = "main"

# The reports of a session without xdist, one on each line.
_JOURNAL = emulator.scratch_file("journal")

ReportFields = dict[str, Any]


class RunningTest(NamedTuple):
    """The test that a process has started and not finished."""

    pid: int
    nodeid: str
    location: tuple[str, int | None, str]
    mark: int  # the emulator's, when the test began
    teardown_failure: str | None = None  # known only if the process exits by itself

    def save(self, worker: str) -> None:
        draft = emulator.scratch_file(f"{worker}.draft")
        draft.write_text(json.dumps(self))
        draft.replace(emulator.scratch_file(worker))


def take_running_test(worker: str) -> RunningTest | None:
    """Reads and removes what a worker has saved, if it was in a test."""
    file = emulator.scratch_file(worker)
    if not file.exists():
        return None
    test = RunningTest(*json.loads(file.read_text()))
    file.unlink()
    return test


def missing_report(worker: str, last_logged: ReportFields) -> ReportFields | None:
    """The report that a dead process did not log. None unless a GPU fault ended it, during a test."""
    test = take_running_test(worker)
    if test is None:
        return None
    phase, mark, text = "setup", test.mark, test.teardown_failure
    if last_logged.get("nodeid") == test.nodeid:
        phase = "call" if (last_logged["when"], last_logged["outcome"]) == ("setup", "passed") else "teardown"
        mark = last_logged.get("rocjitsu_mark", mark)
    if text is None:
        if not emulator.findings_since(test.pid, test.mark).has_faulted:
            return None
        update = emulator.findings_since(test.pid, mark)
        text = "\n".join([*update.findings, *update.suppressed_faults])
    return {
        "nodeid": test.nodeid,
        "location": tuple(test.location),
        "keywords": {},
        "when": phase,
        "outcome": "failed" if text else "passed",
        "longrepr": text or None,
    }


def append(report: ReportFields) -> None:
    """Adds a report to the journal."""
    with _JOURNAL.open("a") as file:
        file.write(json.dumps(report, default=repr) + "\n")


def read() -> list[ReportFields]:
    """The reports that this session's processes have logged so far."""
    lines = _JOURNAL.read_text().splitlines() if _JOURNAL.exists() else []
    return [json.loads(line) for line in lines]
