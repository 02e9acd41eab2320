"""Private folders in TMPDIR that go when this process does, however that happens."""

import atexit
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Self

_LONGEST_PARENT = 80  # leaves room for our names in the 108 bytes of a socket's address

_open_folders: set["ScratchFolder"] = set()


class ScratchFolder:
    """A temporary folder, and a shell that waits to remove it if this process is killed."""

    def __init__(self) -> None:
        parent = Path(tempfile.gettempdir()).resolve()
        if len(bytes(parent)) > _LONGEST_PARENT:
            parent = Path("/tmp").resolve()
        self.path = parent / f"rocjitsu-{os.urandom(5).hex()}"
        # The shell starts before the folder exists, and its input ends when this process does.
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", 'read finished || command -p rm -rf "$0"', self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        try:
            self.path.mkdir(mode=0o700)
        except OSError:
            self._cleaner.communicate(b"\n")
            raise
        _open_folders.add(self)

    def environment(self) -> dict[str, str]:
        """The variables for a tool whose own temporary files are to go with the folder."""
        return {**os.environ, "TMPDIR": str(self.path)}

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._cleaner.communicate(b"" if self.path.exists() else b"\n")
        _open_folders.discard(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


@atexit.register
def remove_all() -> None:
    """Removes the folders now, so that whoever waits for this process finds them gone."""
    for folder in _open_folders.copy():
        folder.remove()
