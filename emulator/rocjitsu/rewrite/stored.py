"""Keeps the results of rewriting in the cache, since a large library takes many seconds."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import rocjitsu
from rocjitsu.host import cache

_SOURCES = (
    "checks/block_counts.py",
    "code/**/*.py",
    "hardware/*.py",
    "isa/**/*.py",
    "isa/tables/*.txt",
    "rewrite/**/*.py",
)
_FASTEST = 1  # of zlib's levels


@lru_cache(1)
def _version() -> str:
    """A fingerprint of the rewriters' source."""
    package = Path(rocjitsu.__file__).parent
    return cache.fingerprint(*(path.read_bytes() for glob in _SOURCES for path in sorted(package.glob(glob))))


def stored(folder: str, inputs: list[str | bytes], make: Callable[[], bytes]) -> bytes:
    """What `make` gives, or gave for the same inputs when the rewriters' source was the same."""
    path = cache.root() / folder / cache.fingerprint(_version(), *inputs)
    if content := cache.load(path):
        return zlib.decompress(content)
    result = make()
    cache.store(path, zlib.compress(result, _FASTEST))
    return result
