"""Wording and printing. Names that the application chose reach a terminal only through `printable`."""

import contextlib
import os

STANDARD_ERROR = 2


def printable(text: str) -> str:
    """`text` on one line, with every control character spelled out."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def say(text: str) -> None:
    """Prints one line of rocjitsu's own on standard error."""
    write(f"rocjitsu: {printable(text)}\n")


def write(text: str) -> None:
    """Writes to standard error in one call, so that the command's output cannot split the text."""
    with contextlib.suppress(OSError):  # a closed standard error is no failure
        os.write(STANDARD_ERROR, text.encode(errors="backslashreplace"))


def counted(number: int, singular: str, plural: str = "") -> str:
    """A number with its noun, such as `1 finding` or `2,048 findings`."""
    noun = singular if number == 1 else (plural or f"{singular}s")
    return f"{number:,} {noun}"
