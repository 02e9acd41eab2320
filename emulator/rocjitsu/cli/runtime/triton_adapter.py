"""Builds triton_adapter.c, which only old runtimes need."""

import os
import shutil
import subprocess
from pathlib import Path

from rocjitsu import cache
from rocjitsu.driver.settings import SetupError

SUPPLIED_FUNCTION = "hipDrvLaunchKernelEx"

_SOURCE = Path(__file__).with_suffix(".c")


def built_for(hip: Path) -> Path:
    """A library to give Triton in place of `hip`, under the only file name that Triton accepts."""
    key = cache.fingerprint(_SOURCE.read_bytes(), str(hip.resolve()), os.confstr("CS_GNU_LIBC_VERSION") or "")
    adapter = cache.root() / "runtime" / f"triton-adapter-{key}" / "libamdhip64.so"
    if not adapter.exists():
        compiler = shutil.which("cc")
        if not compiler:
            raise SetupError("there is no C compiler. Install gcc or clang")
        adapter.parent.mkdir(parents=True, exist_ok=True)
        draft = adapter.with_suffix(f".{os.getpid()}")
        flags = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,--no-as-needed"]
        link = [str(hip), "-Xlinker", f"-rpath={hip.parent}", "-ldl"]
        subprocess.run([compiler, *flags, str(_SOURCE), *link, "-o", str(draft)], check=True)
        draft.replace(adapter)
    return adapter
