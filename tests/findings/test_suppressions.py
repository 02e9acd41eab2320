"""Suppression files: what their rules match, what is wrong with bad ones, and what becomes of a run."""

import json
import sys
from pathlib import Path

import pytest

from rocjitsu.code.lines import Frame
from rocjitsu.engine.launch import FaultKind
from rocjitsu.gpu.activity import Finding, GpuActivity
from rocjitsu.gpu.suppressions import Suppressions, parse_rule, read_rules
from support.clang import TO_CODE_OBJECT
from support.running import ROCJITSU_RUN, execute

SUITE = Path(__file__).parents[1] / "pytest_plugin"
RACE = Finding(
    FaultKind.RACE,
    "two waves",
    "_ZN3app4fillIA4_fEEvPT_i",
    pc=0x100,
    frames=(Frame("put", "/usr/include/lib/put.h:5", 3), Frame("fill", "src/my app.hip:12", 7)),
    related={"pc": 0x200, "frames": (Frame("fill", "/opt/other.h:3", 1),)},
)


def is_suppressed(rule):
    activity = GpuActivity(suppressions=Suppressions([parse_rule(rule, "here")]))
    activity.add_finding(RACE)
    return activity.findings[0].suppressed


@pytest.mark.parametrize(
    "rule",
    [
        *("race", "RACE", "all", "*", "hazard,race", "hazard, Race"),
        *(
            f"race kernel={name}"
            for name in ("_ZN3app4fill*", "app::fill", "*::f?ll", "'app::fill<float [4]>'")
        ),
        'race kernel="void app::fill<float [4]>(float (*) [4], int)"',
        *(f"race source={path}" for path in ("put.h", "put.h:5", "lib/*", "/usr/*", "other.h", "*.hip")),
        "race Source='./src/my app.hip:12' kernel=app::*",
    ],
)
def test_a_rule_matches(rule):
    assert is_suppressed(rule)


@pytest.mark.parametrize(
    "rule",
    [
        "hazard",
        *(f"race kernel={name}" for name in ("fill", "App::fill", "app::fil", "app::fill<int>")),
        *(f"race source={path}" for path in ("ut.h", "put.h:50", "lib", "/lib/*", "/src/*", "put")),
        "race kernel=app::fill source=none.h",
        "race kernel=none source=put.h",
    ],
)
def test_a_rule_does_not_match(rule):
    assert not is_suppressed(rule)


def test_every_kind_can_be_named():
    assert all(parse_rule(kind.upper(), "here").kinds == {kind} for kind in FaultKind)


def test_how_a_file_is_saved_makes_no_difference(tmp_path):
    file = tmp_path / "rules"
    file.write_bytes(b"\xef\xbb\xbf# it's caf\xe9\r\n\r\n\t Race\tkernel=*#1*  # it's known\r\n \r\nHAZARD")
    assert [(rule.origin, rule.kinds, rule.kernel) for rule in read_rules(file)] == [
        (f"{file}:3", {"race"}, "*#1*"),
        (f"{file}:5", {"hazard"}, None),
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("races", "'races' is no kind"),
        ("race my_kernel", "'my_kernel' is no kind"),
        ("kernel=scale", "starts with kinds"),
        (",", "starts with kinds"),
        ("race file=a.h", "neither kernel="),
        ("race kernel=", "no pattern"),
        ("race kernel=a kernel=b", "twice"),
        ("race kernel=f<int, 4>", "quote a pattern"),
        ("race kernel='f", "no closing quotation"),
    ],
)
def test_a_bad_line_is_named(line, words, tmp_path):
    (tmp_path / "rules").write_text(f"# first\r\n\nrace\n{line}\n")
    with pytest.raises(ValueError, match=f"rules, line 4: .*{words}"):
        read_rules(tmp_path / "rules")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--suppress=missing"], "cannot read missing"),
        (["--suppress=wide"], "wide, line 1: it has a null byte"),
        (["--suppress=wide", "--report=./wide"], "name the same file"),
    ],
)
def test_a_bad_file_is_refused_before_the_run(options, words, tmp_path):
    (tmp_path / "wide").write_text("race\n", encoding="utf-16")
    run = execute(ROCJITSU_RUN, *options, "echo", "ran", cwd=tmp_path, check=False)
    assert (run.status, run.stdout) == (125, "") and words in run.stderr


def test_a_suppressed_finding_is_counted_and_does_not_fail_the_run(tmp_path):
    execute(
        *TO_CODE_OBJECT,
        "-g",
        "-O2",
        "--offload-arch=gfx942",
        SUITE / "kernels.hip",
        "-o",
        tmp_path / "gfx942.co",
    )
    (tmp_path / "rules").write_text("out-of-bounds kernel=store source=kernels.hip\nrace  # never\n")
    script = "import gpu; gpu.overrun(); gpu.overrun(); gpu.works()"
    variables = {"KERNELS": tmp_path, "PYTHONPATH": SUITE, "ROCJITSU_SUPPRESS": "rules"}
    command = [
        ROCJITSU_RUN,
        "--rocm=managed",
        "--check=memory",
        "--report=report",
        sys.executable,
        "-c",
        script,
    ]
    run = execute(*command, env=variables, cwd=tmp_path)
    report = json.loads((tmp_path / "report").read_text())
    (finding,) = report["findings"]
    assert (finding["suppressed"], finding["count"], finding["frames"][0]["function"]) == (True, 2, "store")
    assert [(rule["origin"], rule["count"]) for rule in report["suppressions"]] == [
        ("rules:1", 2),
        ("rules:2", 0),
    ]
    assert run.stderr.splitlines()[-3:] == [
        "rocjitsu: the suppression at rules:2 matched nothing: race",
        "rocjitsu: 1 finding suppressed: out-of-bounds (1)",
        "rocjitsu: no other findings from checking memory",
    ]
    assert "past the end" not in run.stderr
