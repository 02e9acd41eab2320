"""What a process writes down about the test that it runs, for whoever outlives it.

A GPU fault ends the process: older versions of HIP abort it, and with newer ones it leaves of its own accord.
"""

import json
from typing import Any, NamedTuple

from rocjitsu_pytest import emulator

NO_WORKER = "main"

# The reports of a session without xdist, one on each line.
_JOURNAL = emulator.scratch_file("journal")

Fields = dict[str, Any]  # of a report


class Attempt(NamedTuple):
    pid: int
    nodeid: str
    location: tuple[str, int | None, str]
    mark: int  # the emulator's, when the test began
    teardown_failure: str | None = None  # known only if the process leaves of its own accord

    def save(self, worker: str) -> None:
        draft = emulator.scratch_file(f"{worker}.draft")
        draft.write_text(json.dumps(self))
        draft.replace(emulator.scratch_file(worker))


def take(worker: str) -> Attempt | None:
    file = emulator.scratch_file(worker)
    if not file.exists():
        return None
    attempt = Attempt(*json.loads(file.read_text()))
    file.unlink()
    return attempt


def report_owed_by(worker: str, last_logged: Fields) -> Fields | None:
    """The next report of a process that has died. None unless a GPU fault ended it, during a test."""
    attempt = take(worker)
    if attempt is None:
        return None
    phase, mark, text = "setup", attempt.mark, attempt.teardown_failure
    if last_logged.get("nodeid") == attempt.nodeid:
        phase = "call" if (last_logged["when"], last_logged["outcome"]) == ("setup", "passed") else "teardown"
        mark = last_logged.get("rocjitsu_mark", mark)
    if text is None:
        if not emulator.news_of(attempt.pid, attempt.mark).has_faulted:
            return None
        text = "\n".join(emulator.news_of(attempt.pid, mark).findings)
    return {
        "nodeid": attempt.nodeid,
        "location": tuple(attempt.location),
        "keywords": {},
        "when": phase,
        "outcome": "failed" if text else "passed",
        "longrepr": text or None,
    }


def add_to_journal(report: Fields) -> None:
    with _JOURNAL.open("a") as file:
        file.write(json.dumps(report, default=repr) + "\n")


def journal() -> list[Fields]:
    lines = _JOURNAL.read_text().splitlines() if _JOURNAL.exists() else []
    return [json.loads(line) for line in lines]
