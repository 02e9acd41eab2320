"""The private folder of one run, which holds its socket and its stand-in for /sys and /dev."""

import shutil
import subprocess
import tempfile
from pathlib import Path

_LONGEST_PARENT = 80  # leaves room for our names in the 108 bytes of a socket's address


class RunFolder:
    def __init__(self) -> None:
        parent = Path(tempfile.gettempdir()).resolve()
        if len(bytes(parent)) > _LONGEST_PARENT:
            parent = Path("/tmp").resolve()
        self.path = Path(tempfile.mkdtemp(prefix="rocjitsu-", dir=parent))
        self.socket = self.path / "socket"
        # Its input ends when this process does, however that happens.
        self._sweeper = subprocess.Popen(
            ["/bin/sh", "-c", 'read finished || command -p rm -rf "$0"', self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._sweeper.communicate(b"\n")
