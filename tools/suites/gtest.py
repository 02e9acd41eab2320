"""Programs written with GoogleTest."""

import re
from collections.abc import Sequence
from pathlib import Path

from tools.suites.emulated import Emulator, Verdict

_STARTED = re.compile(r"^\[ RUN      \] (\S+)", re.MULTILINE)
_ENDED = re.compile(r"\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+)")
# rocWMMA passes a case that the target cannot run, and says so in a row of its own.
_SKIPPED_BUT_OK = re.compile(r", SKIPPED\n\[ +OK \] (\S+)")
_VERDICTS = {"OK": Verdict.PASSED, "FAILED": Verdict.FAILED, "SKIPPED": Verdict.SKIPPED}
_CASES_PER_PROCESS = 200
# ROCm's BLAS suites otherwise say nothing of the cases that pass.
_VERBOSE = {"GTEST_LISTENER": "PASS_LINE_IN_LOG"}

Command = Sequence[str | Path]


def list_cases(emulator: Emulator, command: Command, pattern: str = "*") -> list[str]:
    cases, suite = [], None
    for line in emulator.run([*command, "--gtest_list_tests", f"--gtest_filter={pattern}"]).text.splitlines():
        name = line.partition("#")[0].strip()
        if re.fullmatch(r"\S+\.", name) and not line.startswith(" "):
            suite = name
        elif suite and line.startswith("  ") and "DISABLED_" not in suite + name:
            cases.append(suite + name)
    return cases


def run_cases(
    emulator: Emulator, command: Command, cases: Sequence[str], per_process: int = _CASES_PER_PROCESS
) -> None:
    """A case that takes its process down does not take the rest with it."""
    program = Path(command[0]).name
    waiting = [case for case in cases if emulator.wants(f"{program} {case}")]
    while waiting:
        batch = waiting[:per_process]
        output = emulator.run([*command, f"--gtest_filter={':'.join(batch)}"], **_VERBOSE)
        verdicts = dict.fromkeys(_STARTED.findall(output.text) or batch[:1], output.unfinished)
        verdicts |= {case: _VERDICTS[word] for word, case in _ENDED.findall(output.text) if case in verdicts}
        verdicts |= dict.fromkeys(_SKIPPED_BUT_OK.findall(output.text), Verdict.SKIPPED)
        emulator.verdicts |= {f"{program} {case}": verdict for case, verdict in verdicts.items()}
        waiting = [case for case in waiting if case not in verdicts]
