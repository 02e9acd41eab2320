"""Keeps the compiled parts of the cache within a limit, by evicting the least recently used entries."""

import contextlib
import fcntl
import os
import struct
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from rocjitsu.host import cache, files
from rocjitsu.host.sizes import parse_size

LIMIT_VARIABLE = "ROCJITSU_CACHE_LIMIT"
DEFAULT_LIMIT = "4G"

# The cache's folder may hold a user's files too, so only names that start with a fingerprint are ours.
_ENTRY_NAME = "[0-9a-f]" * 32 + "*"
# Each file in these is read whole, so it can go at any time.
_FOLDERS_OF_FILES = ("handlers", "instrumented", "translations", "torch/kernels", "torch/programs")
# A run may come back to one of these at any time, so they go only when no other run is under way.
_LIBRARIES = (f"shim/{_ENTRY_NAME}", f"torch/native/{_ENTRY_NAME}", "torch/inductor*/*", "torch/triton*/*")

# Shares of the limit. Eviction starts above the first and stops at the second, so that it is seldom needed.
_HIGH_WATER, _LOW_WATER = 0.9, 0.8
_UNSEEN_BYTES_PER_SECOND = 2 << 20  # more than an application's own compilers add
_LARGEST_LIMIT = 1 << 60
_HEADROOM_FILE = "handlers/room"
_HEADROOM = struct.Struct("<qq")  # the limit, and how many bytes are surely left below it


class _CacheEntry(NamedTuple):
    """A file or folder that is evicted as a whole. Entries sort from the least recently used."""

    last_used: float
    size: int
    path: str
    is_library: bool


def limit() -> int:
    """The most bytes that the cache may hold. Raises ValueError if its variable is not a size."""
    try:
        return min(parse_size(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT), _LARGEST_LIMIT)
    except ValueError as error:
        raise ValueError(f"{LIMIT_VARIABLE}: {error}") from None


class CacheLease:
    """One process's use of the cache, which keeps other processes from evicting libraries.

    The lease is a shared lock on the file that records the cache's headroom. A read-only cache needs none.
    """

    def __init__(self) -> None:
        """Raises ValueError if the limit is not a size."""
        self._root, self._limit, self._started = cache.root(), limit(), time.monotonic()
        self._pid = os.getpid()
        self._descriptor: int | None = None
        with contextlib.suppress(OSError):
            cache.make_folder((self._root / _HEADROOM_FILE).parent)
            self._descriptor = os.open(self._root / _HEADROOM_FILE, os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def end(self) -> None:
        """Charges this run to the headroom, and scans the cache only if that may be used up."""
        descriptor = self._descriptor
        if descriptor is None or os.getpid() != self._pid:  # a forked child shares its parent's lock
            return
        used = cache.bytes_stored + int((time.monotonic() - self._started) * _UNSEEN_BYTES_PER_SECOND)
        with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
            cleanup.callback(os.close, descriptor)
            cleanup.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a child may have the file open still
            recorded = os.pread(descriptor, _HEADROOM.size, 0)
            last_limit, headroom = _HEADROOM.unpack(recorded.ljust(_HEADROOM.size, b"\0"))
            headroom -= used
            if last_limit != self._limit or headroom < 0:
                headroom = self._limit - _trim(self._root, self._limit, _lock_out_others(descriptor))
            os.pwrite(descriptor, _HEADROOM.pack(self._limit, headroom), 0)


def _lock_out_others(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _trim(root: Path, limit: int, is_alone: bool) -> int:
    """Evicts entries if the cache is nearly full, and returns the size of what is left."""
    entries = sorted(_entries(root))
    total = sum(entry.size for entry in entries)
    excess = total - limit * _LOW_WATER if total > limit * _HIGH_WATER else 0
    for entry in entries:
        if excess <= 0:
            break
        excess -= entry.size  # what must stay for now does not push newer entries out
        if is_alone or not entry.is_library:
            total -= entry.size
            with contextlib.suppress(OSError):
                _drop(Path(entry.path), root)
    return total


def _drop(path: Path, root: Path) -> None:
    """Removes an entry, and the folders below its part that this leaves empty."""
    files.remove(path)
    for folder in path.parents[: len(path.relative_to(root).parents) - 2]:
        folder.rmdir()  # raises at the first that is not empty


def _entries(root: Path) -> Iterator[_CacheEntry]:
    for part in _FOLDERS_OF_FILES:
        for path, status in files.walk(root / part):
            if fnmatch(os.path.basename(path), _ENTRY_NAME):
                yield _entry(path, [status], is_library=False)
    for pattern in _LIBRARIES:
        for library in root.glob(pattern):
            yield _entry(str(library), [status for _, status in files.walk(library)], is_library=True)


def _entry(path: str, statuses: list[os.stat_result], *, is_library: bool) -> _CacheEntry:
    last_used = max((max(status.st_atime, status.st_mtime) for status in statuses), default=0.0)
    return _CacheEntry(last_used, files.disk_usage(statuses), path, is_library)
