"""Compiles the shim on first use, with the C compiler of the system that will load it."""

import contextlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from rocjitsu import cache
from rocjitsu.driver.settings import SetupError

_IN_WHEEL = Path(__file__).with_name("shim")
SOURCES = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "shim"

# glibc declares that paths are never null, but programs do pass null ones.
FLAGS = ("-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-delete-null-pointer-checks", "-pthread")

_COMPILERS = ("cc", "gcc", "clang")
_ADVICE = (
    "Install one with the C library's headers (`apt install gcc libc6-dev`, `dnf install gcc`), or set CC."
)


def provide(run_folder: Path) -> Path:
    """A path to the shim that LD_PRELOAD can take.

    The one in the cache is better, since processes that outlive the run can still load it.
    """
    sources = sorted(SOURCES.glob("*.[ch]"))
    # A host and a container may share the cache, and have different C libraries.
    system = (os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION") or "")
    stored = cache.root() / "shim" / cache.fingerprint(*system, *FLAGS, *map(Path.read_bytes, sources))
    library = cache.load(stored)
    if library is None:
        library = _compile([source for source in sources if source.suffix == ".c"], run_folder / "draft.so")
        cache.store(stored, library)
    for path in (stored.with_suffix(".so"), run_folder / "shim.so"):
        with contextlib.suppress(OSError):
            if _can_preload_from(path.parent):
                _ensure_content(path, library)
                return path
    raise SetupError(f"cannot load the shim from {cache.root()} or {run_folder}; set ROCJITSU_CACHE_DIR")


def _can_preload_from(folder: Path) -> bool:
    return not set(str(folder)) & set(" :$") and not os.statvfs(folder).f_flag & os.ST_NOEXEC


def _ensure_content(path: Path, content: bytes) -> None:
    with contextlib.suppress(OSError):
        if path.read_bytes() == content:
            return
    draft = path.with_suffix(f".{os.urandom(6).hex()}.part")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _find_compiler() -> list[str]:
    if chosen := shlex.split(os.environ.get("CC", "")):
        if not shutil.which(chosen[0]):
            raise SetupError(f"the C compiler that CC names, {chosen[0]}, was not found. {_ADVICE}")
        return chosen
    if found := next(filter(shutil.which, _COMPILERS), None):
        return [found]
    raise SetupError(f"the first run needs a C compiler, and none was found. {_ADVICE}")


def _compile(sources: list[Path], output: Path) -> bytes:
    command = [*_find_compiler(), *FLAGS, "-o", str(output), *map(str, sources), "-ldl"]
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0 or not output.is_file():
        raise SetupError(
            f"the C compiler, {command[0]}, could not build the shim. {_ADVICE}\n{result.stderr}"
        )
    return output.read_bytes()
