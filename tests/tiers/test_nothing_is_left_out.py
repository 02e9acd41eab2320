"""What `make test` leaves out, a part of `make test-all` runs."""

import ast
import re
import sys

import pytest

from support.running import CHECKOUT, execute
from tools.suites.__main__ import SUITES
from tools.suites.table import ROWS

TESTS = CHECKOUT / "tests"
MARKERS = {"long", "thorough"}


def names_in(*nodes):
    """Every name that the code mentions. Arguments count, since they name fixtures."""
    fields = {ast.Name: "id", ast.arg: "arg", ast.Attribute: "attr", ast.alias: "name"}
    parts = [part for node in nodes for part in ast.walk(node)]
    return {getattr(part, fields[type(part)]) for part in parts if type(part) in fields}


def defined_by(statement):
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = [part for part in ast.walk(statement) if isinstance(part, ast.Name)]
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def unmarked_tests(source):
    """The tests of a module that depend on IS_THOROUGH, however indirectly, and have neither marker."""
    statements, dependent = ast.parse(source).body, {"IS_THOROUGH"}
    mentions = [(defined_by(statement), names_in(statement)) for statement in statements]
    while found := {name for defined, used in mentions if used & dependent for name in defined} - dependent:
        dependent |= found
    if any("pytestmark" in defined and used & MARKERS for defined, used in mentions):
        return []
    return [
        test.name
        for test in statements
        if isinstance(test, ast.FunctionDef | ast.ClassDef) and test.name.lower().startswith("test")
        if {test.name, "pytestmark"} & dependent and not (names_in(*test.decorator_list) & MARKERS)
    ]


def test_every_test_that_grows_has_the_marker():
    sources = {file.relative_to(TESTS): file.read_text() for file in TESTS.rglob("*.py")}
    growing = {file: text for file, text in sources.items() if re.search(r"(?<!\w)(IS_)?THOROUGH", text)}
    # The analysis sees one module at a time, so no other helper may depend on the variable.
    helpers = {str(file) for file in growing if not file.name.startswith("test_")}
    assert helpers == {"support/cases.py", "support/clients.py"}
    assert [f"{file}::{name}" for file, text in growing.items() for name in unmarked_tests(text)] == []


@pytest.mark.parametrize(
    "source",
    [
        "def test_it(): assert IS_THOROUGH",
        "N = 9 if IS_THOROUGH else 1\ndef seeds(): return range(N)\n@over(seeds())\ndef test_it(): ...",
        "N = [1]\nif IS_THOROUGH: N += [2]\ndef test_it(): use(N)",
        "@fixture\ndef size(): return IS_THOROUGH\ndef test_it(size): ...",
        "pytestmark = skipif(not IS_THOROUGH)\ndef test_it(): ...",
    ],
)
def test_a_missing_marker_is_noticed(source):
    assert unmarked_tests(source) == ["test_it"]
    assert unmarked_tests(source.replace("def test_it", "@pytest.mark.thorough\ndef test_it")) == []


def test_every_target_for_tests_is_a_part():
    makefile = (CHECKOUT / "Makefile").read_text()
    parts = re.search(r"^PARTS := (.*)", makefile, re.MULTILINE)[1].replace("+", " ").split()
    assert sorted(re.findall(r"^test-([\w-]+):", makefile, re.MULTILINE)) == sorted(["all", *parts])


def test_every_documented_row_of_the_suites_runs():
    table = (CHECKOUT / "docs" / "suites.md").read_text().split("|--:|\n")[1].split("\n\n")[0]
    documented, suite = [], None
    for line in table.splitlines():
        name, sample, targets = line.split("|")[1:4]
        suite = name.split("`")[1] if name.strip() else suite
        size = re.search(r"--sample (\d+)", sample)
        documented += [(suite, arch.strip(), size and int(size[1])) for arch in targets.split(",")]
    assert documented == list(ROWS)
    assert {row.suite for row in ROWS} == set(SUITES)


@pytest.mark.parametrize(("parts", "status"), [(["good"], 0), (["bad", "absent+good"], 1)])
def test_the_parts_go_on_after_a_failure_and_each_gets_a_verdict(parts, status, tmp_path):
    (tmp_path / "Makefile").write_text("test-good:\n\ttrue\ntest-bad:\n\t@echo the reason; false\n")
    command = (sys.executable, "-m", "tools.parts", *parts)
    run = execute(*command, cwd=tmp_path, env={"PYTHONPATH": CHECKOUT, "MAKEFLAGS": ""}, check=False)
    verdicts = [line.split()[:2] for line in run.stdout.split("\n\n")[-1].splitlines()]
    names = "+".join(parts).split("+")
    assert verdicts == [[name, "passed" if name == "good" else "FAILED"] for name in names]
    assert (run.status, "the reason" in run.stdout) == (status, "bad" in parts)
