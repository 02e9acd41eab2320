"""`rocjitsu doctor` and `rocjitsu cache`."""

import importlib.metadata

import pytest

from support.running import ROCJITSU, ROCJITSU_RUN, container, execute


@pytest.mark.parametrize("program", [ROCJITSU, ROCJITSU_RUN], ids=["rocjitsu", "rocjitsu-run"])
def test_version(program):
    assert execute(program, "--version").stdout == f"rocjitsu {importlib.metadata.version('rocjitsu')}\n"


@pytest.mark.parametrize("tool", ["doctor", "cache", "disasm"])
def test_every_tool_has_help(tool):
    assert tool in execute(ROCJITSU, "--help").stdout
    assert execute(ROCJITSU, tool, "--help").stdout.startswith(f"usage: rocjitsu {tool}")


def test_the_doctor_runs_a_kernel_on_the_host_and_in_the_container():
    for program in ([ROCJITSU], [*container(), "rocjitsu"]):
        assert execute(*program, "doctor").stdout.splitlines()[-1].startswith("ok       a kernel")


@pytest.mark.parametrize(
    ("variables", "check", "remedy"),
    [
        ({"CC": "no-such-compiler"}, "C compiler", "apt install gcc"),
        ({"CC": "false"}, "C compiler", "ended with status 1"),
        ({"CC": "cc -nostdinc"}, "C compiler", "libc6-dev"),
        ({"ROCJITSU_CACHE_DIR": "/dev/null/cache"}, "cache", "Set ROCJITSU_CACHE_DIR"),
        ({"ROCJITSU_ROCM": "managed", "ROCJITSU_ARCH": "gfx950"}, "HIP runtime", "a newer ROCm"),
        ({"ROCJITSU_DRY_RUN": "1"}, "a kernel", "results are wrong"),
    ],
)
def test_the_doctor_finds_what_is_broken(variables, check, remedy):
    run = execute(ROCJITSU, "doctor", env=variables, check=False)
    assert run.status == 1
    assert f"FAILED   {check}:" in run.stdout
    assert remedy in run.stdout


@pytest.mark.parametrize(("name", "verdict"), [("g++", "ok"), ("clang++", "ok"), ("other++", "warning")])
def test_the_doctor_accepts_the_cxx_compilers_that_the_torch_plugin_does(name, verdict, tmp_path):
    (compiler := tmp_path / name).write_text("#!/bin/sh\necho the only compiler")
    compiler.chmod(0o755)
    run = execute(ROCJITSU, "doctor", env={"PATH": tmp_path, "CC": "", "CXX": ""}, check=False)
    assert f"{verdict:<9}C++ compiler" in run.stdout


@pytest.fixture
def cache_tool(tmp_path):
    for name in ("runtime/hip/library", "shim/library", "thesis/chapter"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(bytes(range(256)) * 4096)
    (tmp_path / "runtime/hip/link").hardlink_to(tmp_path / "runtime/hip/library")
    return lambda *words: execute(
        ROCJITSU, "cache", *words, env={"ROCJITSU_CACHE_DIR": tmp_path}, check=False
    )


def files_in(folder):
    return sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())


def test_the_cache_shows_its_place_and_sizes(cache_tool, tmp_path):
    assert cache_tool("path").stdout == f"{tmp_path}\n"
    rows = [line.split()[:3] for line in cache_tool().stdout.splitlines()]
    assert ["runtime", "1", "MiB"] in rows
    assert ["total", "2", "MiB"] in rows


def test_clearing_removes_the_named_parts_and_never_the_users_files(cache_tool, tmp_path):
    assert cache_tool("clear", "runtime").stdout == "freed 1 MiB\n"
    assert files_in(tmp_path) == ["shim/library", "thesis/chapter"]
    assert "unknown part" in cache_tool("clear", "thesis").stderr
    cache_tool("clear")
    assert files_in(tmp_path) == ["thesis/chapter"]
