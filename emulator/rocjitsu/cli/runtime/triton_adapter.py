"""Builds triton_adapter.c, which only old runtimes need."""

import tempfile
from pathlib import Path

from rocjitsu.driver import c_library

SUPPLIED_FUNCTION = "hipDrvLaunchKernelEx"

_SOURCE = Path(__file__).with_suffix(".c")
_FLAGS = ("-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,--no-as-needed")


def built_for(hip: Path) -> Path:
    """A library to give Triton in place of `hip`, under the only file name that Triton accepts."""
    linking = (str(hip.resolve()), "-Xlinker", f"-rpath={hip.parent}")
    with tempfile.TemporaryDirectory() as scratch_folder:
        library = c_library.build([_SOURCE], (*_FLAGS, *linking), Path(scratch_folder))
    adapter = library.stored.with_suffix(".triton") / "libamdhip64.so"
    adapter.parent.mkdir(parents=True, exist_ok=True)
    library.write_to(adapter)
    return adapter
