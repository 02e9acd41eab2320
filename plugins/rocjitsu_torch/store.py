"""The plugin's part of the cache folder. An entry is whole or absent, whatever else is running."""

import contextlib
import hashlib
import os
import pickle
import tempfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def name_for(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def contents(files: Iterable[Path]) -> list[bytes]:
    return [file.read_bytes() for file in sorted(files)]


def read(path: Path) -> Any:
    """Returns None if the entry is missing or fails zlib's checksum."""
    with contextlib.suppress(OSError):
        os.utime(path)  # what was used last is dropped last
    with contextlib.suppress(OSError, zlib.error):
        return pickle.loads(zlib.decompress(path.read_bytes()))
    return None


def write(path: Path, value: object) -> None:
    """A cache that is full or read-only loses the entry, and nothing more."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(zlib.compress(pickle.dumps(value)))
            os.replace(draft, path)
