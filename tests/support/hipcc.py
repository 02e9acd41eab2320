"""Compiling HIP programs with the container's hipcc."""

import os
from pathlib import Path

from rocjitsu.host.cache import fingerprint
from support.running import CHECKOUT, container, execute

_PROGRAMS = CHECKOUT / "build" / "test-programs"
_TOOLCHAIN_RECIPE = CHECKOUT / "containers" / "rocm_container" / "debian.py"


def compile_hip(source, *flags, arch="gfx942"):
    """The program built from the file `source`, to be run with `in_container`.

    It is kept until the source, a header beside it or a flag changes.
    """
    source = Path(source)
    headers = sorted(file for file in source.parent.iterdir() if file.suffix in (".h", ".hpp"))
    inputs = [file.read_bytes() for file in (source, *headers, _TOOLCHAIN_RECIPE)]
    program = _PROGRAMS / f"{source.stem}-{fingerprint(arch, *flags, *inputs)}"
    if not program.exists():
        _PROGRAMS.mkdir(parents=True, exist_ok=True)
        draft = program.with_suffix(f".{os.getpid()}")
        execute(*container(), "hipcc", f"--offload-arch={arch}", "-O2", source, *flags, "-o", draft)
        draft.replace(program)
    return program
