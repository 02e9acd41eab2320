"""llama.cpp's own tests of its HIP back end against its CPU one."""

import csv
import re
from collections import defaultdict
from pathlib import Path

from tools.suites.emulated import Emulator, Verdict, sample

_PROGRAMS = Path("/usr/libexec/x86_64-linux-gnu/llama.cpp-tests")
_OPERATIONS = (_PROGRAMS / "test-backend-ops", "-b", "ROCm0")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_CASE_RESULT = re.compile(r"(\w+\(.*\)): .*?(OK|FAIL|not supported)")
_VERDICTS = {"OK": Verdict.PASSED, "FAIL": Verdict.FAILED, "not supported": Verdict.SKIPPED}
_CASES_PER_PROCESS = 100


def operations(emulator: Emulator, most: int) -> None:
    """`most` of the cases that the back end supports, for each operation."""
    program, *backend = _OPERATIONS
    listing = emulator.run([program, "support", *backend, "--output", "csv"]).text
    by_operation = defaultdict(list)
    for row in csv.DictReader(line for line in listing.splitlines() if line.startswith('"')):
        if row["supported"] == "1":
            by_operation[row["op_name"]].append(f"{row['op_name']}({row['op_params']})")
    cases = [case for listed in by_operation.values() for case in sample(list(dict.fromkeys(listed)), most)]
    for first in range(0, len(cases), _CASES_PER_PROCESS):
        _run_cases(emulator, cases[first : first + _CASES_PER_PROCESS])


def _run_cases(emulator: Emulator, cases: list[str]) -> None:
    """The program names a case only when it has ended, so one that dies is found by halving."""
    output = emulator.run([*_OPERATIONS, "-o", ",".join(cases)])
    for case, word in _CASE_RESULT.findall(_COLOUR.sub("", output.text)):
        if case in cases and emulator.verdicts.get(case) is not Verdict.FAILED:
            emulator.verdicts[case] = _VERDICTS[word]
    left = [case for case in cases if case not in emulator.verdicts]
    if len(cases) == len(left) == 1:
        emulator.verdicts[left[0]] = output.unfinished
        return
    for half in filter(None, (left[: len(left) // 2], left[len(left) // 2 :])):
        _run_cases(emulator, half)


def architecture(emulator: Emulator, _: int) -> None:
    """Whole generated Llama models, dense and with experts."""
    output = emulator.run([_PROGRAMS / "test-llama-archs", "--arch", "^llama$", "--seed", "1"])
    emulator.verdicts = dict.fromkeys(("Dense", "MoE"), output.unfinished)
    for line in _COLOUR.sub("", output.text).splitlines():
        cells = [cell.strip() for cell in line.split("|")]
        if len(cells) > 4 and re.search("Instinct|Radeon", cells[2]) and cells[4].startswith(("OK", "FAIL")):
            emulator.verdicts[cells[3]] = Verdict.FAILED if "FAIL" in line else Verdict.PASSED
