"""Finding a ROCm that the user installed."""

import os
from collections.abc import Iterator
from pathlib import Path

from rocjitsu.host import cache
from rocjitsu.host.errors import SetupError
from rocjitsu.runtime import wheels
from rocjitsu.runtime.installation import Runtime, library_in

_STANDARD_PREFIXES = ("/opt/rocm", "/usr/local", "/usr")
_LIBRARY_FOLDERS = ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu", ".")


def find(executable: str) -> Runtime | None:
    """The runtime that `executable` would load anyway."""
    for origin, folder in _candidates(executable):
        if hip := library_in(folder, "amdhip64"):
            return Runtime(origin, hip.absolute(), comes_first=False)
    return None


def in_folder(prefix: Path) -> Runtime:
    """The runtime in the folder that `--rocm` names. Raises SetupError if there is none."""
    for name in _LIBRARY_FOLDERS:
        if hip := library_in(prefix / name, "amdhip64"):
            return Runtime("the chosen HIP runtime", hip.absolute(), comes_first=True)
    raise SetupError(f"--rocm: there is no libamdhip64 in {prefix} or its lib folder. Is that a ROCm?")


def _candidates(executable: str) -> Iterator[tuple[str, Path]]:
    """The folders that may hold a HIP, in order of preference, each after words that describe it."""
    for folder in wheels.library_folders(executable):
        yield "a wheel's HIP runtime", folder
    folders = [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry]
    for prefix in filter(None, (os.environ.get("ROCM_PATH"), *_STANDARD_PREFIXES)):
        folders += [Path(prefix, name) for name in _LIBRARY_FOLDERS]
    for folder in folders:
        if not folder.is_relative_to(cache.root()):  # an outer run put the managed runtime on the path
            yield "the system's HIP runtime", folder
