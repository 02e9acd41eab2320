"""Builds the shim, and puts it where the loader can preload it."""

import contextlib
import os
from pathlib import Path

from rocjitsu.host import c_library, cache
from rocjitsu.host.errors import SetupError

_IN_WHEEL = Path(__file__).with_name("shim")
SOURCES = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "shim"

# The shim mostly makes system calls, and -O2 would double the first run's wait for it.
# glibc declares that paths are never null, but programs do pass null ones.
FLAGS = ("-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-delete-null-pointer-checks", "-pthread")


def build() -> c_library.CompiledLibrary:
    """Compiles the shim, or takes it from the cache."""
    return c_library.build(sorted(SOURCES.glob("*.[ch]")), FLAGS)


def provide(library: c_library.CompiledLibrary, run_folder: Path) -> Path:
    """Returns a path to the shim that LD_PRELOAD can take.

    The cache is the first choice, since processes that outlive the run can still load the shim from there.
    """
    for path in (library.stored.with_suffix(".so"), run_folder / "shim.so"):
        with contextlib.suppress(OSError):
            if _can_preload_from(path.parent):
                library.write_to(path)
                return path
    raise SetupError(f"cannot load the shim from {cache.root()} or {run_folder}; set ROCJITSU_CACHE_DIR")


def _can_preload_from(folder: Path) -> bool:
    """LD_PRELOAD splits paths at spaces and colons, and expands `$`."""
    return set(str(folder)).isdisjoint(" :$") and not (os.statvfs(folder).f_flag & os.ST_NOEXEC)
