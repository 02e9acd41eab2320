"""The files that a run writes for its user."""

import os
from pathlib import Path

from rocjitsu.host.errors import SetupError

_SHARED_WITH_COMMAND = {Path("/dev/stdout"): 1, Path("/dev/stderr"): 2}


class OutputFile:
    """Opened before the run, so that a bad path costs no time and an old file cannot pass for new."""

    def __init__(self, path: Path, purpose: str) -> None:
        self._path, self._purpose = path, purpose
        self._failure: OSError | None = None
        try:
            place = os.dup(_SHARED_WITH_COMMAND[path]) if path in _SHARED_WITH_COMMAND else path
            self._file = open(place, "w", encoding="ascii")  # noqa: SIM115 (it stays open for the run)
        except OSError as error:
            raise self._refusal(error) from None

    def write(self, text: str) -> None:
        """A failure waits for `close`, so that it does not stop the command."""
        try:
            self._file.write(text)
        except OSError as error:
            self._failure = error

    def close(self) -> None:
        try:
            self._file.close()
        except OSError as error:
            self._failure = error
        if self._failure:
            raise self._refusal(self._failure)

    def _refusal(self, error: OSError) -> SetupError:
        return SetupError(f"cannot write the {self._purpose} to {self._path}: {error.strerror}")
