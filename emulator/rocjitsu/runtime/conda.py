"""The program that installs the managed runtime: `conda.py VERSION DRAFT DESTINATION`.

It fills DRAFT with files that work once it is renamed to DESTINATION. Standard output gets the reason for
a failure, and standard error the progress bar.
"""

import asyncio
import shutil
import signal
import sys
from pathlib import Path

import rattler
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TransferSpeedColumn

_ROCM_LIBRARIES = ("libamd_comgr.so*", "libamdhip64.so*", "libhiprtc*.so*", "libhsa-runtime64.so*")


class _DownloadBar(rattler.InstallerReporter):
    """Shows the downloads of all packages as one progress bar."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("finding packages", total=None)
        self._received: list[int] = []

    def expect(self, byte_count: int) -> None:
        self._progress.update(self._task, description="downloading", total=byte_count)

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_transaction_start(self, total_operations: int) -> None:
        self._received = [0] * total_operations

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        self._progress.update(self._task, completed=sum(self._received))


async def _install(version: str, draft: Path, destination: Path, bar: _DownloadBar) -> None:
    downloads = draft / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        [f"hip-runtime-amd=={version}"],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    bar.expect(sum(record.size or 0 for record in records))
    await rattler.install(
        records,
        target_prefix=draft / "conda",
        alternative_target_prefix=destination / "conda",
        cache_dir=downloads / "packages",
        reporter=bar,
    )
    shutil.rmtree(downloads)


def _link_what_hip_loads(draft: Path) -> None:
    """Fill the folder that leads the command's library path.

    Conda's own would also put its OpenSSL, curl, ncurses and SQLite in front of the application's. Its
    libstdc++ does belong there: HIP needs that newer one, even in a process that loads C++ code earlier.
    """
    everything, needed = draft / "conda" / "lib", draft / "lib"
    needed.mkdir()
    pending = [library.name for pattern in _ROCM_LIBRARIES for library in everything.glob(pattern)]
    while pending:
        name = pending.pop()
        if (everything / name).exists() and not (needed / name).exists():
            (needed / name).symlink_to(Path("..", "conda", "lib", name))
            pending += _dependencies(everything / name)


def _dependencies(library: Path) -> list[str]:
    """The names of the libraries that a library is linked to."""
    with library.open("rb") as file:
        sections = [
            section for section in ELFFile(file).iter_sections() if isinstance(section, DynamicSection)
        ]
        tags = [tag for section in sections for tag in section.iter_tags("DT_NEEDED")]
        return [tag.needed for tag in tags]  # type: ignore[attr-defined]


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends this process and cleans up
    version, draft, destination = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    console = Console(stderr=True)
    columns = (
        TextColumn("rocjitsu: {task.description}"),
        BarColumn(),
        DownloadColumn(),
        TransferSpeedColumn(),
    )
    try:
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
            console.show_cursor()  # it would stay hidden if this process were killed
            bar = _DownloadBar(progress)  # type: ignore[abstract]  # the other callbacks are optional
            asyncio.run(_install(version, draft, destination, bar))
        _link_what_hip_loads(draft)
    except Exception as error:  # rattler's errors have no common base
        print(" ".join(str(error).split()))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
