"""Builds triton_adapter.c, which only old runtimes need."""

from pathlib import Path

from rocjitsu.host import c_library
from rocjitsu.host.scratch_folder import ScratchFolder

SUPPLIED_FUNCTION = "hipDrvLaunchKernelEx"

_SOURCE = Path(__file__).with_suffix(".c")
_FLAGS = ("-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,--no-as-needed")


def built_for(hip: Path) -> Path:
    """A library to give Triton in place of `hip`, under the only file name that Triton accepts."""
    linking = (str(hip.resolve()), "-Xlinker", f"-rpath={hip.parent}")
    library = c_library.build([_SOURCE], (*_FLAGS, *linking))
    try:
        return _place(library, library.stored.with_suffix(".triton"))
    except OSError:  # the cache is full or read-only
        return _place(library, ScratchFolder().path)


def _place(library: c_library.CompiledLibrary, folder: Path) -> Path:
    adapter = folder / "libamdhip64.so"
    folder.mkdir(parents=True, exist_ok=True)
    library.write_to(adapter)
    return adapter
