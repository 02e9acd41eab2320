"""Standard streams that are closed when a command starts, or that fill up."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rocjitsu.host import text

_STANDARD_OUTPUT = 1


def reserve_descriptors() -> None:
    """Fills closed standard descriptors with ones that fail on writing.

    Otherwise the next file to be opened would get a closed stream's number, and our output.
    """
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= text.STANDARD_ERROR:
        pass
    os.close(descriptor)


class _OutputError(Exception):
    """Standard output cannot be written. This is no OSError, which a tool would blame on its input."""


class _StandardOutput(io.RawIOBase):
    """Raises _OutputError at the first write that fails, and discards all later ones."""

    has_failed = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.has_failed else os.write(_STANDARD_OUTPUT, data)
        except OSError as error:
            self.has_failed = True
            raise _OutputError(error.strerror) from None


@contextmanager
def printing(status_if_lost: int) -> Iterator[None]:
    """End the process with a message if what the block prints cannot be written."""
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_StandardOutput()),
        errors="surrogateescape",
        line_buffering=os.isatty(_STANDARD_OUTPUT),
    )
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except _OutputError as error:
        text.say(f"cannot write to standard output: {error}")
        raise SystemExit(status_if_lost) from None
