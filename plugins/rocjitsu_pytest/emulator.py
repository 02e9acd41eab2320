"""What the plugin can learn from the emulator that it runs under."""

import ctypes
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

# After one of these, HIP is of no more use to the process.
_FAULTS = ("memory-fault", "trap", "illegal-instruction", "timeout")
_MAX_TEXT_BYTES = 16_000  # the shim cuts a longer notice short


class FindingsUpdate(NamedTuple):
    """What a process and its descendants have caused since a mark."""

    findings: list[str]
    suppressed_faults: list[str]  # they still explain why a process has died
    has_faulted: bool  # the process itself
    is_busy: bool  # some of their GPU work has yet to run
    mark: int  # ask with this to hear only of what happens from now on


def findings_since(pid: int, since: int) -> FindingsUpdate:
    """Asks the emulator about a process. The first mark is 0."""
    answer = _query("findings", pid, since)
    findings = answer["findings"]
    return FindingsUpdate(
        [_describe(finding) for finding in findings if not finding["suppressed"]],
        [_describe(finding) for finding in findings if finding["suppressed"] and finding["kind"] in _FAULTS],
        any(finding["pid"] == pid and finding["kind"] in _FAULTS for finding in findings),
        answer["is_busy"],
        answer["mark"],
    )


def _describe(finding: dict[str, Any]) -> str:
    return _printable(f"{finding['kind']}: {finding['message']}")


def suppress(rules: list[tuple[str, str]]) -> str | None:
    """Sets the rules of this process and its descendants, each with its origin. Gives the error, if any."""
    text = "\n".join(f"{_printable(rule)}\t{_printable(origin)}" for rule, origin in rules)
    if len(text.encode()) > _MAX_TEXT_BYTES:
        return f"a test's rules take at most {_MAX_TEXT_BYTES:,} bytes"
    error: str | None = _query("suppress", os.getpid(), text=text)
    return error


def targets_by_name() -> dict[str, str]:
    """The target of each name that `--arch` takes."""
    return dict(_query("targets"))


def target() -> str:
    return os.environ["ROCJITSU_ARCH"]


def scratch_file(name: str) -> Path:
    """A path in the run's folder, which is removed when the emulator ends."""
    return _RUN_FOLDER / f"pytest-{name}"


def _query(kind: str, first: int = 0, second: int = 0, text: str = "") -> Any:
    descriptor = _notice(kind.encode(), text.encode(), ctypes.c_uint64(first), ctypes.c_uint64(second))
    if descriptor < 0:
        raise ConnectionError("rocjitsu: the emulator does not answer")
    with open(descriptor, "rb") as answer:
        return json.load(answer)


def _printable(text: str) -> str:
    """Spells out control characters, which a kernel's name can hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


# These are looked up at import, because tests may change the environment and replace what ctypes does.
_RUN_FOLDER = Path(os.environ["_ROCJITSU_RUN_FOLDER"])
_notice = ctypes.CDLL(None).rocjitsu_notice  # the shim is preloaded
