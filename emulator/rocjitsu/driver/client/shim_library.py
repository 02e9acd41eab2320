"""Builds the shim, and puts it where the loader can preload it."""

import contextlib
import os
from pathlib import Path

from rocjitsu.host import c_library, cache
from rocjitsu.host.errors import SetupError

_IN_WHEEL = Path(__file__).with_name("shim")
SOURCES = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[4] / "shim"

# glibc declares that paths are never null, but programs do pass null ones.
FLAGS = ("-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-delete-null-pointer-checks", "-pthread")


def build() -> c_library.Library:
    return c_library.build(sorted(SOURCES.glob("*.[ch]")), FLAGS)


def provide(library: c_library.Library, run_folder: Path) -> Path:
    """A path to the shim that LD_PRELOAD can take.

    The one in the cache is better, since processes that outlive the run can still load it.
    """
    for path in (library.stored.with_suffix(".so"), run_folder / "shim.so"):
        with contextlib.suppress(OSError):
            if _can_preload_from(path.parent):
                library.write_to(path)
                return path
    raise SetupError(f"cannot load the shim from {cache.root()} or {run_folder}; set ROCJITSU_CACHE_DIR")


def _can_preload_from(folder: Path) -> bool:
    return not set(str(folder)) & set(" :$") and not os.statvfs(folder).f_flag & os.ST_NOEXEC
