"""One installed HIP runtime, and the variables that lead a command to it."""

import mmap
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rocjitsu.host.errors import SetupError
from rocjitsu.isa.features import Target
from rocjitsu.runtime import triton_adapter, wheels

# For the plugins only.
HIP_VARIABLE = "ROCJITSU_INTERNAL_HIP_LIBRARY"
_ROCBLAS_VARIABLE = "ROCJITSU_INTERNAL_ROCBLAS_LIBRARY"
# For shim/wheels.c.
_ADDED_VARIABLE = "ROCJITSU_INTERNAL_ADDED_PATHS"
_WHEELS_VARIABLE = "ROCJITSU_INTERNAL_WHEEL_FOLDERS"


class Runtime(NamedTuple):
    """A HIP library, and how a command comes to load it."""

    origin: str  # such as "the managed HIP runtime"
    hip: Path
    comes_first: bool  # whether its folder leads the library path, or the command finds it unaided
    yields_to_wheels: bool = False  # whether a Python whose wheel has its own HIP uses that instead

    def __str__(self) -> str:
        return f"{self.origin} ({self.hip.resolve()})"

    def knows(self, target: Target) -> bool:
        """Whether ROCr has the target in its table of GPUs. A ROCr in another folder is assumed to."""
        rocr = library_in(self.hip.parent, "hsa-runtime64")
        return rocr is None or _contains(rocr, target.name)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Returns `inherited` with the variables that lead a command and the plugins to this runtime."""
        environment, added = _without_added_paths(inherited), []
        if self.comes_first:
            if set(str(self.hip.parent)) & set(":;"):
                raise SetupError(f"LD_LIBRARY_PATH cannot name {self.hip.parent}: use a path with no : or ;")
            folders = [str(self.hip.parent), environment.get("LD_LIBRARY_PATH")]
            environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
            added.append(str(self.hip.parent))
        environment[HIP_VARIABLE] = str(self.hip)
        environment[_ROCBLAS_VARIABLE] = str(library_in(self.hip.parent, "rocblas") or "")
        if not _contains(self.hip, triton_adapter.SUPPLIED_FUNCTION):
            environment["TRITON_LIBHIP_PATH"] = str(triton_adapter.built_for(self.hip))
            added.append(environment["TRITON_LIBHIP_PATH"])
        if added and self.yields_to_wheels:
            environment[_ADDED_VARIABLE] = os.pathsep.join(added)
            environment[_WHEELS_VARIABLE] = os.pathsep.join(wheels.LIBRARY_FOLDERS)
        return environment


def _without_added_paths(inherited: Mapping[str, str]) -> dict[str, str]:
    """Removes the paths that an outer run added, since this run may choose another runtime."""
    environment = dict(inherited)
    if added := environment.pop(_ADDED_VARIABLE, None):
        for name in ("LD_LIBRARY_PATH", "TRITON_LIBHIP_PATH"):
            entries = environment.pop(name, "").split(os.pathsep)
            if kept := os.pathsep.join(entry for entry in entries if entry not in added.split(os.pathsep)):
                environment[name] = kept
    return environment


def library_in(folder: Path, name: str) -> Path | None:
    """The shared library that a linker knows as `name`, under its shortest file name."""
    files = [file for file in folder.glob(f"lib{name}.so*") if file.is_file()]
    return min(files, key=lambda file: len(file.name), default=None)


def _contains(library: Path, name: str) -> bool:
    """Whether a library has this text anywhere in it."""
    with library.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            return False
        with mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            return content.find(name.encode()) >= 0
