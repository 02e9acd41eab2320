"""What the plugin can learn from the emulator that it runs under."""

import ctypes
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

# After one of these, HIP is of no more use to the process.
_FAULTS = ("memory-fault", "trap", "illegal-instruction", "timeout")


class News(NamedTuple):
    """Of a process and all that it has started."""

    findings: list[str]
    has_faulted: bool  # the process itself
    is_busy: bool  # some of their GPU work has yet to run
    mark: int  # ask with this to hear only of what happens from now on


def news_of(pid: int, since: int) -> News:
    answer = _ask("findings", pid, since)
    findings = answer["findings"]
    return News(
        [_printable(f"{finding['kind']}: {finding['message']}") for finding in findings],
        any(finding["pid"] == pid and finding["kind"] in _FAULTS for finding in findings),
        answer["is_busy"],
        answer["mark"],
    )


def targets_by_name() -> dict[str, str]:
    return dict(_ask("targets"))


def target() -> str:
    return os.environ["ROCJITSU_ARCH"]


def scratch_file(name: str) -> Path:
    """It goes when the emulator does."""
    return _RUN_FOLDER / f"pytest-{name}"


def _ask(question: str, first: int = 0, second: int = 0) -> Any:
    descriptor = _notice(question.encode(), b"", ctypes.c_uint64(first), ctypes.c_uint64(second))
    if descriptor < 0:
        raise ConnectionError("rocjitsu: the emulator does not answer")
    with open(descriptor, "rb") as answer:
        return json.load(answer)


def _printable(text: str) -> str:
    """A kernel's name can hold anything."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


# Now, because tests may change the environment and replace what ctypes does.
_RUN_FOLDER = Path(os.environ["_ROCJITSU_RUN_FOLDER"])
_notice = ctypes.CDLL(None).rocjitsu_notice  # the shim is preloaded
