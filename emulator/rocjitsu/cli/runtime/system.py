"""Finding a ROCm that the user installed."""

import os
import shutil
import site
from collections.abc import Iterator
from pathlib import Path

from rocjitsu import cache
from rocjitsu.cli.runtime.installation import Runtime, library_in
from rocjitsu.driver.settings import SetupError

_STANDARD_PREFIXES = ("/opt/rocm", "/usr/local", "/usr")
_LIBRARY_FOLDERS = ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu", ".")
_WHEEL_FOLDERS = ("torch/lib", "_rocm_sdk_core/lib")


def find(executable: str) -> Runtime | None:
    """The runtime that `executable` would load anyway."""
    for origin, folder in _candidates(executable):
        if hip := library_in(folder, "amdhip64"):
            return Runtime(origin, hip.absolute(), comes_first=False)
    return None


def in_folder(prefix: Path) -> Runtime:
    for name in _LIBRARY_FOLDERS:
        if hip := library_in(prefix / name, "amdhip64"):
            return Runtime("the chosen HIP runtime", hip.absolute(), comes_first=True)
    raise SetupError(f"--rocm: there is no libamdhip64 in {prefix} or its lib folder. Is that a ROCm?")


def _candidates(executable: str) -> Iterator[tuple[str, Path]]:
    for packages in _package_folders(executable):
        for name in _WHEEL_FOLDERS:
            yield "PyTorch's HIP runtime", packages / name
    folders = [Path(entry) for entry in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if entry]
    for prefix in filter(None, (os.environ.get("ROCM_PATH"), *_STANDARD_PREFIXES)):
        folders += [Path(prefix, name) for name in _LIBRARY_FOLDERS]
    for folder in folders:
        if not folder.is_relative_to(cache.root()):  # an outer run put the managed runtime on the path
            yield "the system's HIP runtime", folder


def _package_folders(executable: str) -> Iterator[Path]:
    """Where the command may find PyTorch: in its own environment, in the active one, or in ours."""
    for program in filter(None, (executable, shutil.which("python3"))):
        yield from Path(program).absolute().parent.parent.glob("lib/python3*/site-packages")
    yield from map(Path, (site.getusersitepackages(), *site.getsitepackages()))
