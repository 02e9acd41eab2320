"""The emulators that are measured: this checkout's, and that of an earlier revision."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from measuring.processes import BUILD, CHECKOUT, Finished, run
from rocjitsu.host import cache

_LAUNCHER = "from rocjitsu.cli.run import main; main()"
_AS_IF_AVX2 = "from rocjitsu.engine.native import host; host.this_host = lambda: host.AVX2; "
_LIBRARIES_AS_IF_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}

Figures = Iterator[tuple[str, float]]


class Emulator(NamedTuple):
    """A source tree of rocjitsu, and the cache that it uses."""

    name: str
    source: Path
    cache: Path
    is_avx2: bool = False  # whether it and the native code keep to AVX2, whatever else the host has

    def run(self, *arguments: str | Path, **variables: str) -> Finished:
        """Runs `rocjitsu-run` with these arguments."""
        packages = os.pathsep.join(str(self.source / folder) for folder in ("emulator", "plugins"))
        variables |= {"PYTHONPATH": packages, "ROCJITSU_CACHE_DIR": str(self.cache)}
        if self.is_avx2:
            variables |= _LIBRARIES_AS_IF_AVX2
        launcher = _AS_IF_AVX2 + _LAUNCHER if self.is_avx2 else _LAUNCHER
        return run(sys.executable, "-P", "-c", launcher, *arguments, **variables)

    def python(
        self, *arguments: str | Path, rocm: str = "managed", options: tuple[str, ...] = ()
    ) -> Finished:
        """Runs a script on the emulator, which refuses to leave any of PyTorch's work to the CPU."""
        return self.run("--strict", f"--rocm={rocm}", *options, sys.executable, *arguments)

    @contextlib.contextmanager
    def with_empty_cache(self) -> Iterator["Emulator"]:
        """The same emulator with nothing compiled yet. The runtime stays, since it is a download."""
        self.run("--rocm=managed", "true")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "runtime").symlink_to(self.cache / "runtime")
            yield self._replace(cache=Path(folder))


def of_checkout() -> Emulator:
    return _byte_compiled(Emulator("Now", CHECKOUT, cache.root()))


def of_revision(revision: str) -> Emulator:
    """Exports a revision under build/, where it also has a cache of its own."""
    git = ("git", "-C", CHECKOUT)
    commit = run(*git, "rev-parse", "--verify", f"{revision}^{{commit}}").output.strip()
    folder = BUILD / commit
    if not folder.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            archive, draft = Path(scratch, "source.tar"), Path(scratch, "draft")
            run(
                *git, "archive", "--prefix=draft/", "--output", archive, commit, "emulator", "plugins", "shim"
            )
            run("tar", "--extract", "--file", archive, "--directory", scratch)
            draft.rename(folder)
    return _byte_compiled(Emulator(revision, folder, folder / "cache"))


def _byte_compiled(emulator: Emulator) -> Emulator:
    """An installation compiles its modules, so no measurement should."""
    run(sys.executable, "-m", "compileall", "-q", emulator.source / "emulator", emulator.source / "plugins")
    return emulator
