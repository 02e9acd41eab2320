"""Builds native/ against the installed PyTorch, once for each version of either."""

import contextlib
import fcntl
import os
import shlex
import shutil
import subprocess
import tempfile
import zlib
from pathlib import Path

from rocjitsu_torch import notices, settings, store

_SOURCES = Path(__file__).with_name("native")
_COMPILE_FLAGS = (
    *("-std=c++20", "-O1", "-fPIC", "-fvisibility=hidden", "-Wall", "-Wextra"),
    "-DAT_PER_OPERATOR_HEADERS",  # or one header would bring in those of all the operators
)
_LINK_FLAGS = ("-shared", "-s", "-Wl,-soname,librocjitsu_torch.so")  # extensions find it by this name
_NO_SANITIZER = "-fno-sanitize=all"  # one in CXX is meant for the user's own code
_MOST_UNITS = 4
_ROOM_NEEDED = 4 << 20

has_built = False  # whether this process has had to build the library


def library_for(torch_folder: Path) -> Path:
    # Hosts and containers may share the cache, but not a library that was linked with a newer glibc.
    glibc = os.confstr("CS_GNU_LIBC_VERSION")
    sources = store.contents([*_SOURCES.iterdir(), torch_folder / "version.py"])
    name = store.name_for(sources, _COMPILE_FLAGS, _LINK_FLAGS, glibc, *os.environ.get("CXX", "").split())
    folder = settings.CACHE / "native" / name
    if built := _intact_library(folder):
        return built
    with contextlib.suppress(OSError):
        return _build_once(folder, torch_folder)
    return _build_once(settings.RUN_FOLDER / f"torch-{name}", torch_folder)  # the cache is full or read-only


def compile_library(torch_folder: Path, output: Path) -> None:
    with tempfile.TemporaryDirectory(dir=settings.RUN_FOLDER) as scratch:
        objects = compile_objects(torch_folder, Path(scratch))
        libraries = (f"-L{torch_folder / 'lib'}", "-lc10", "-ltorch_cpu")
        _run_compilers([[*_LINK_FLAGS, *map(str, objects), *libraries, f"-o{output}"]], Path(scratch))


def compile_objects(torch_folder: Path, folder: Path, *extra_flags: str) -> list[Path]:
    """PyTorch's headers take about half of the time, so the files make just one unit for each core."""
    sources = sorted(_SOURCES.glob("*.cpp"))
    count = min(len(os.sched_getaffinity(0)), _MOST_UNITS)
    units = [folder / f"unit-{index}.cpp" for index in range(count)]
    for index, unit in enumerate(units):
        share = sources[index * len(sources) // count : (index + 1) * len(sources) // count]
        unit.write_text("".join(f'#include "{source.name}"\n' for source in share))
    flags = (*_COMPILE_FLAGS, *extra_flags, f"-I{_SOURCES}", f"-isystem{torch_folder / 'include'}", "-c")
    _run_compilers([[*flags, str(unit), f"-o{unit.with_suffix('.o')}"] for unit in units], folder)
    return [unit.with_suffix(".o") for unit in units]


def _run_compilers(jobs: list[list[str]], scratch: Path) -> None:
    """Runs the compiler with each list of arguments, all at once."""
    variables = os.environ | {"TMPDIR": str(scratch)}  # a killed compiler leaves its files
    with contextlib.ExitStack() as cleanup:
        running = []
        for arguments in jobs:
            command = [*find_compiler(), _NO_SANITIZER, *arguments]
            log = cleanup.enter_context(tempfile.TemporaryFile("w+", errors="replace", dir=scratch))
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=variables
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            running.append((command, process, log))
        for command, process, log in running:
            if process.wait():
                log.seek(0)
                details = f"{shlex.join(command)}\n{log.read(4000)}"
                raise RuntimeError(
                    "rocjitsu cannot build its plugin for this PyTorch. It needs a C++20 compiler and a"
                    f" version of PyTorch that docs/pytorch.md lists.\n{details}"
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
    global has_built
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock, notices.status("building the PyTorch plugin"):
        fcntl.flock(lock, fcntl.LOCK_EX)
        if built := _intact_library(folder):
            return built
        draft = folder / "draft"
        try:
            draft.write_bytes(bytes(_ROOM_NEEDED))  # the linker would not say plainly that there is none
            compile_library(torch_folder, draft)
            has_built = True
            return draft.replace(folder / _name_by_checksum(draft))
        finally:
            draft.unlink(missing_ok=True)


def _intact_library(folder: Path) -> Path | None:
    return next((file for file in folder.glob("*.so") if file.name == _name_by_checksum(file)), None)


def _name_by_checksum(library: Path) -> str:
    return f"librocjitsu_torch-{zlib.crc32(library.read_bytes()):08x}.so"
