"""Where a command's Python is likely to find packages, of which some bring their own HIP.

This spares a download and lets `--arch` be checked against the right runtime. It cannot know what `make` or a
shell will start, so each Python also looks for itself: see shim/wheels.c.
"""

import contextlib
import os
import re
import shutil
import site
import subprocess
from collections.abc import Iterator
from pathlib import Path

# PyTorch's own builds, and AMD's pip packages.
LIBRARY_FOLDERS = ("torch/lib", "_rocm_sdk_core/lib")

_PACKAGE_FOLDERS = ("lib*/python3*/*-packages", "local/lib*/python3*/*-packages")
_PYTHON = re.compile(r"python[\d.]*t?")
_PRINT_PATH = "import sys; print(*sys.path[1:], sep='\\n')"
_TIMEOUT_SECONDS = 10
_START_BYTES = 1 << 20  # a linker puts the names of a program's libraries near its start


def library_folders(executable: str) -> Iterator[Path]:
    """The folders in which a wheel that this command can import would keep its HIP."""
    program = Path(executable).absolute()
    if not _is_linked_to_another_hip(program):
        for packages in _package_folders(program):
            yield from (packages / name for name in LIBRARY_FOLDERS)


def _is_linked_to_another_hip(program: Path) -> bool:
    start = _start_of(program)
    return b"\0libamdhip64.so" in start and not any(name.encode() in start for name in LIBRARY_FOLDERS)


def _package_folders(executable: Path) -> Iterator[Path]:
    """The folders of packages: the command's own, then the active environment's, then rocjitsu's."""
    yield from map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    python = executable if _PYTHON.fullmatch(executable.name) else executable.with_name("python3")
    if _interpreter_of(python):  # as with pyenv's shims
        yield from _sys_path_of(python)
    for prefix in _prefixes(executable):
        for pattern in _PACKAGE_FOLDERS:
            yield from sorted(prefix.glob(pattern))
    yield from map(Path, (site.getusersitepackages(), *site.getsitepackages()))


def _prefixes(executable: Path) -> Iterator[Path]:
    """The roots of the Python environments that a command is likely to use."""
    if executable.name == "uv":
        here = Path.cwd()
        for project in (folder for folder in (here, *here.parents) if (folder / "pyproject.toml").exists()):
            yield project / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
    for program in filter(None, (_interpreter_of(executable), str(executable), shutil.which("python3"))):
        yield Path(program).absolute().parent.parent
    yield from map(Path, filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX"))))


def _interpreter_of(script: Path) -> str | None:
    """The program on a script's #! line, or None if it is no script."""
    named = re.match(rb"#![ \t]*([^\s\0]+)", _start_of(script))
    return os.fsdecode(named[1]) if named else None


def _start_of(program: Path) -> bytes:
    with contextlib.suppress(OSError), program.open("rb") as file:
        return file.read(_START_BYTES)
    return b""


def _sys_path_of(python: Path) -> list[Path]:
    """The `sys.path` of the Python that a wrapper script chooses, or nothing if it does not answer."""
    try:
        answer = subprocess.run(
            [python, "-c", _PRINT_PATH],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [Path(os.fsdecode(line)) for line in answer.stdout.splitlines() if line.startswith(b"/")]
