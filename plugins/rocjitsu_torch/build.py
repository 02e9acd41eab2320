"""Builds native/ against the installed PyTorch, once for each version of either."""

import contextlib
import fcntl
import os
import shlex
import shutil
import subprocess
import zlib
from pathlib import Path

from rocjitsu_torch import notices, settings, store

_SOURCES = Path(__file__).with_name("native")
_FLAGS = (
    *("-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra", "-s"),
    "-Wl,-soname,librocjitsu_torch.so",  # extensions find it by this name
)
_ROOM_NEEDED = 4 << 20


def library_for(torch_folder: Path) -> Path:
    # Hosts and containers may share the cache, but not a library that was linked with a newer glibc.
    glibc = os.confstr("CS_GNU_LIBC_VERSION")
    sources = store.contents([*_SOURCES.iterdir(), torch_folder / "version.py"])
    name = store.name_for(sources, _FLAGS, glibc, *os.environ.get("CXX", "").split())
    folder = settings.CACHE / "native" / name
    if built := _intact_library(folder):
        return built
    with contextlib.suppress(OSError):
        return _build_once(folder, torch_folder)
    return _build_once(settings.RUN_FOLDER / f"torch-{name}", torch_folder)  # the cache is full or read-only


def compile_library(torch_folder: Path, output: Path, *extra_flags: str) -> None:
    # PyTorch's headers take most of the time, so all the files are compiled as one.
    unit = "".join(f'#include "{source.name}"\n' for source in sorted(_SOURCES.glob("*.cpp")))
    search = [f"-I{_SOURCES}", f"-isystem{torch_folder / 'include'}", f"-L{torch_folder / 'lib'}"]
    command = [
        *find_compiler(),
        *_FLAGS,
        "-fno-sanitize=all",  # one in CXX is meant for the user's own code
        *extra_flags,
        *search,
        "-xc++",
        "-",
        "-lc10",
        "-ltorch_cpu",
        f"-o{output}",
    ]
    variables = os.environ | {"TMPDIR": str(settings.RUN_FOLDER)}  # a killed compiler leaves its files
    result = subprocess.run(command, input=unit, capture_output=True, errors="replace", env=variables)
    if result.returncode:
        raise RuntimeError(
            "rocjitsu cannot build its plugin for this PyTorch. It needs a C++20 compiler and a version"
            f" of PyTorch that docs/pytorch.md lists.\n{shlex.join(command)}\n{result.stderr[:4000]}"
        )


def find_compiler() -> list[str]:
    """The command of the C++ compiler. Raises RuntimeError, with a remedy, if there is none."""
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(command[0]):
            return command
    raise RuntimeError(
        f"rocjitsu needs a C++ compiler to give PyTorch a GPU, and found no {shlex.join(chosen) or 'c++'}."
        " Install g++ (apt install g++, dnf install gcc-c++) or name a compiler in CXX."
    )


def _build_once(folder: Path, torch_folder: Path) -> Path:
    """Raises OSError if the folder cannot take the library."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock, notices.status("building the PyTorch plugin"):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if built := _intact_library(folder):
            return built
        draft = folder / "draft"
        try:
            draft.write_bytes(bytes(_ROOM_NEEDED))  # the linker would not say plainly that there is none
            compile_library(torch_folder, draft)
            return draft.replace(folder / _name_by_checksum(draft))
        finally:
            draft.unlink(missing_ok=True)


def _intact_library(folder: Path) -> Path | None:
    return next((file for file in folder.glob("*.so") if file.name == _name_by_checksum(file)), None)


def _name_by_checksum(library: Path) -> str:
    return f"librocjitsu_torch-{zlib.crc32(library.read_bytes()):08x}.so"
