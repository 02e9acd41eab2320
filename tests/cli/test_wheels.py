"""A wheel's own HIP is found wherever wheels live, and ours never hides it."""

import json
import os
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from rocjitsu import runtime
from rocjitsu.isa.targets import GFX942, GFX950
from rocjitsu.runtime import managed, system
from support.running import ROCJITSU_RUN, container, execute, on_host

LOAD_WHEEL = """
import ctypes, json, os, sys
import {package}
answer = ctypes.CDLL(os.path.join({package}.__path__[0], "lib", "libuser.so")).ask()
names = ("LD_LIBRARY_PATH", "TRITON_LIBHIP_PATH")
print(json.dumps([answer, sys.argv[1:], sys.stdin.read(), *map(os.environ.get, names)]))
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def pretend_wheel(packages, package="torch"):
    return write(packages / package / "lib" / "libamdhip64.so.7", "hipDrvLaunchKernelEx")


def chosen_for(executable):
    """The managed runtime lacks this GPU, so only the wheel's can be the answer."""
    return runtime.choose("system", GFX950, str(executable)).hip


class TestBeforeTheRun:
    @pytest.fixture(autouse=True)
    def bare_host(self, monkeypatch):
        monkeypatch.setattr(system, "_STANDARD_PREFIXES", ())
        for name in ("ROCM_PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "UV_PROJECT_ENVIRONMENT"):
            monkeypatch.delenv(name, raising=False)

    @pytest.mark.parametrize("package", ["torch", "_rocm_sdk_core"])
    @pytest.mark.parametrize(
        "folder",
        [
            "lib/python3.13t/site-packages",
            "lib64/python3.12/site-packages",
            "lib/python3/dist-packages",
            "local/lib/python3.12/dist-packages",
            "local/lib64/python3.12/site-packages",
        ],
    )
    def test_each_distributions_layout(self, folder, package, tmp_path):
        hip = pretend_wheel(tmp_path / folder, package)
        assert chosen_for(tmp_path / "bin/python3") == hip

    @pytest.mark.parametrize(
        ("variable", "folder"),
        [("VIRTUAL_ENV", "."), ("CONDA_PREFIX", "."), ("PYTHONPATH", "lib/python3.12/site-packages")],
    )
    def test_the_active_environment(self, variable, folder, tmp_path, monkeypatch):
        hip = pretend_wheel(tmp_path / "lib/python3.12/site-packages")
        monkeypatch.setenv(variable, str(tmp_path / folder))
        assert chosen_for("/bin/sh") == hip

    def test_a_console_script_of_a_python_elsewhere(self, tmp_path):
        hip = pretend_wheel(tmp_path / "venv/lib/python3.12/site-packages")
        assert chosen_for(write(tmp_path / "bin/vllm", f"#!{tmp_path}/venv/bin/python -E\n")) == hip

    @pytest.mark.parametrize("command", ["python3", "pytest"])
    def test_a_shim_that_chooses_a_python(self, command, tmp_path):
        hip = pretend_wheel(tmp_path / "version")
        write(
            tmp_path / "shims/python3", f'#!/bin/sh\nPYTHONPATH={tmp_path}/version exec {sys.executable} "$@"'
        )
        assert chosen_for(tmp_path / "shims" / command) == hip

    def test_a_script_that_is_no_python_is_not_run(self, tmp_path):
        hip = pretend_wheel(tmp_path / "lib/python3.12/site-packages")
        assert chosen_for(write(tmp_path / "bin/python-tests", f"#!/bin/sh\n> {tmp_path}/ran")) == hip
        assert not (tmp_path / "ran").exists()

    def test_uvs_project(self, tmp_path, monkeypatch):
        hip = pretend_wheel(tmp_path / ".venv/lib/python3.12/site-packages")
        write(tmp_path / "pyproject.toml", "")
        monkeypatch.chdir(write(tmp_path / "tests/conftest.py", "").parent)
        assert chosen_for("/usr/local/bin/uv") == hip

    def test_a_program_that_is_linked_to_hip_does_not_get_a_wheels(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PYTHONPATH", str(pretend_wheel(tmp_path).parents[2]))
        program = write(tmp_path / "add", "\x7fELF\0libamdhip64.so.6\0")
        assert runtime.choose("auto", GFX942, str(program)).hip == managed.ensure_installed().hip


def build_wheel(packages, package):
    """A wheel whose HIP has the managed one's name, behind a RUNPATH that LD_LIBRARY_PATH overrides."""
    folder = write(packages / package / "__init__.py", "").with_name("lib")
    folder.mkdir()
    write(folder.with_name("version.py"), "hip = '6.4'")
    compiler = ("cc", "-shared", "-fPIC", "-xc", "-", "-o")
    execute(*compiler, folder / "libamdhip64.so.6", input="int hipRuntimeGetVersion(int *v) { *v = 42; }")
    ask = "int hipRuntimeGetVersion(int *); int ask(void) { int v; hipRuntimeGetVersion(&v); return v; }"
    linking = (f"-L{folder}", "-l:libamdhip64.so.6", "-Wl,--enable-new-dtags,-rpath,$ORIGIN")
    execute(*compiler, folder / "libuser.so", *linking, input=ask)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("a [venv]")
    venv.create(prefix, symlinks=True)
    build_wheel(Path(sysconfig.get_path("purelib", "venv", {"base": prefix})), "_rocm_sdk_core")
    script = write(prefix / "script.py", LOAD_WHEEL.format(package="_rocm_sdk_core"))
    return {"PYTHON": prefix / "bin/python", "SCRIPT": script, "FOLDER": prefix}


@pytest.mark.skipif(system.find("/bin/sh") is not None, reason="the host has a HIP, so ours is not used")
class TestDuringTheRun:
    """The command is a shell, so nothing can be known of its Python in advance."""

    @pytest.mark.parametrize(
        "start",
        [
            '"$PYTHON" "$SCRIPT"',
            '"$PYTHON" -I -X dev -c "$(cat "$SCRIPT")"',
            'PYTHONPATH="$FOLDER" "$PYTHON" -m script',
        ],
    )
    def test_python_runs_once_with_nothing_of_our_runtime(self, python, start):
        run = on_host("sh", "-c", f"echo input | {start} 'a b'", env=python | {"LD_LIBRARY_PATH": "/mine:/b"})
        assert json.loads(run.stdout) == [42, ["a b"], "input\n", "/mine:/b", None]

    def test_pytorchs_wheel_on_a_path_that_the_command_sets(self, tmp_path):
        build_wheel(tmp_path, "torch")
        script = write(tmp_path / "scripts/script.py", LOAD_WHEEL.format(package="torch"))
        run = on_host("env", f"PYTHONPATH={tmp_path}", sys.executable, script, env={"LD_LIBRARY_PATH": ""})
        assert json.loads(run.stdout) == [42, [], "", None, None]

    def test_another_python_of_the_run_keeps_ours(self, python):
        other = f"{sys.executable} -X dev -c 'import ctypes; ctypes.CDLL(\"libamdhip64.so.6\").hipInit'"
        assert json.loads(on_host("sh", "-c", f'"$PYTHON" "$SCRIPT" && {other}', env=python).stdout)[0] == 42

    def test_a_runtime_that_the_user_names_stays(self, python):
        run = on_host("sh", "-c", '"$PYTHON" "$SCRIPT"', options=["--rocm=managed"], env=python)
        assert json.loads(run.stdout)[0] // 100_000 == 603

    def test_an_inner_run_drops_what_the_outer_one_added(self, tmp_path):
        hip = pretend_wheel(tmp_path)
        run = on_host(ROCJITSU_RUN, "--rocm", hip.parent, "env", env={"LD_LIBRARY_PATH": "/mine"})
        assert f"\nLD_LIBRARY_PATH={hip.parent}{os.pathsep}/mine\n" in f"\n{run.stdout}"
        assert "TRITON_LIBHIP_PATH" not in run.stdout


def test_the_newest_python_also_starts_again(tmp_path):
    """The container's Python is linked statically. The HIP in ROCM_PATH needs Triton's adapter."""
    build_wheel(tmp_path, "torch")
    build_wheel(tmp_path, "rocm")
    script = write(tmp_path / "script.py", LOAD_WHEEL.format(package="torch"))
    show = f"printenv TRITON_LIBHIP_PATH && /usr/bin/python3 -X dev {script}"
    run = execute(*container(), "env", f"ROCM_PATH={tmp_path}/rocm", "rocjitsu-run", "sh", "-c", show)
    assert json.loads(run.stdout.splitlines()[1]) == [42, [], "", None, None]
