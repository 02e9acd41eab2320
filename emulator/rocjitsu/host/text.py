"""Wording and printing. Names that the application chose reach a terminal only through `printable`."""

import contextlib
import os

STANDARD_ERROR = 2


def printable(text: str) -> str:
    """`text` on one line, with every control character spelled out."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(text: str) -> None:
    write(f"rocjitsu: {printable(text)}\n")


def write(text: str) -> None:
    """One write, so that the command's output cannot split it. A closed standard error is no failure."""
    with contextlib.suppress(OSError):
        os.write(STANDARD_ERROR, text.encode(errors="backslashreplace"))


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
