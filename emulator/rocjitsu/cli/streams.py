"""Standard streams that come closed, or fill up."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rocjitsu.host import text

_STANDARD_OUTPUT = 1


def reserve_descriptors() -> None:
    """Or the next file opened would get a closed stream's number, and our output. Writes to these fail."""
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= text.STANDARD_ERROR:
        pass
    os.close(descriptor)


class _CannotPrint(Exception):
    """No OSError, which a tool would blame on its input."""


class _Output(io.RawIOBase):
    has_failed = False

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.has_failed else os.write(_STANDARD_OUTPUT, data)
        except OSError as error:
            self.has_failed = True
            raise _CannotPrint(error.strerror) from None


@contextmanager
def printing(status_if_lost: int) -> Iterator[None]:
    """End the process with a message if what the block prints cannot be written."""
    sys.stdout = io.TextIOWrapper(
        io.BufferedWriter(_Output()), errors="surrogateescape", line_buffering=os.isatty(_STANDARD_OUTPUT)
    )
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except _CannotPrint as error:
        text.say(f"cannot write to standard output: {error}")
        raise SystemExit(status_if_lost) from None
