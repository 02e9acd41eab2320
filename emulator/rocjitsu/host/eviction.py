"""Keeps the compiled parts of the cache within a limit, by dropping what was used longest ago."""

import contextlib
import fcntl
import os
import shutil
import struct
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from rocjitsu.host import cache
from rocjitsu.host.sizes import parse_size

LIMIT_VARIABLE = "ROCJITSU_CACHE_LIMIT"
DEFAULT_LIMIT = "4G"

# The cache's folder may hold a user's files too, so only names that start with a fingerprint are ours.
_OURS = "[0-9a-f]" * 32 + "*"
# Each file in these is read whole, so it can go at any time.
_OF_FILES = ("handlers", "instrumented", "translations", "torch/kernels", "torch/programs")
# A run may come back to one of these at any time, so they go only when no other run is under way.
_LIBRARIES = (f"shim/{_OURS}", f"torch/native/{_OURS}", "torch/inductor*/*", "torch/triton*/*")

# Of the limit. They leave room, so that the next runs need not look at every entry again.
_SHARE_TOLERATED, _SHARE_KEPT = 0.9, 0.8
_UNSEEN_BYTES_PER_SECOND = 2 << 20  # more than an application's own compilers add
_BLOCK_BYTES = 512
_LARGEST_LIMIT = 1 << 60
_LEDGER = "handlers/room"
_ROOM = struct.Struct("<qq")  # the limit, and how many bytes are surely left below it


class _Entry(NamedTuple):
    last_used: float
    size: int
    path: str
    is_library: bool


def limit() -> int:
    try:
        return min(parse_size(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT), _LARGEST_LIMIT)
    except ValueError as error:
        raise ValueError(f"{LIMIT_VARIABLE}: {error}") from None


class Tenancy:
    """One process's use of the cache. A cache that cannot be written needs no trimming."""

    def __init__(self) -> None:
        """Raises ValueError if the limit is not a size."""
        self._root, self._limit, self._started = cache.root(), limit(), time.monotonic()
        self._pid = os.getpid()
        self._ledger: int | None = None
        with contextlib.suppress(OSError):
            cache.make_folder((self._root / _LEDGER).parent)
            self._ledger = os.open(self._root / _LEDGER, os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.flock(self._ledger, fcntl.LOCK_SH)

    def end(self) -> None:
        """Looking at every entry takes time, so that waits until the room may be used up."""
        if self._ledger is None or os.getpid() != self._pid:  # a forked child shares its parent's lock
            return
        used = cache.bytes_stored + int((time.monotonic() - self._started) * _UNSEEN_BYTES_PER_SECOND)
        with contextlib.suppress(OSError), contextlib.ExitStack() as cleanup:
            cleanup.callback(os.close, self._ledger)
            cleanup.callback(fcntl.flock, self._ledger, fcntl.LOCK_UN)  # a child may have the file open still
            its_limit, room = _ROOM.unpack(os.pread(self._ledger, _ROOM.size, 0).ljust(_ROOM.size, b"\0"))
            room -= used
            if its_limit != self._limit or room < 0:
                room = self._limit - _trim(self._root, self._limit, _lock_out_others(self._ledger))
            os.pwrite(self._ledger, _ROOM.pack(self._limit, room), 0)


def _lock_out_others(ledger: int) -> bool:
    try:
        fcntl.flock(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _trim(root: Path, limit: int, is_alone: bool) -> int:
    """Give the size of what is left."""
    entries = sorted(_entries(root))
    total = sum(entry.size for entry in entries)
    excess = total - limit * _SHARE_KEPT if total > limit * _SHARE_TOLERATED else 0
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
    if path.is_dir() and not path.is_symlink():
        # It moves away first, so that an interrupted removal leaves none that looks whole but is not.
        shutil.rmtree(path.rename(path.with_name(f"{os.urandom(16).hex()}.removing")))
    else:
        path.unlink()
    for folder in path.parents[: len(path.relative_to(root).parents) - 2]:
        folder.rmdir()  # raises at the first that is not empty


def _entries(root: Path) -> Iterator[_Entry]:
    for part in _OF_FILES:
        found = _files(str(root / part))
        yield from (file for file in found if fnmatch(os.path.basename(file.path), _OURS))
    for pattern in _LIBRARIES:
        for path in map(str, root.glob(pattern)):
            files = list(_files(path))
            last_used = max((file.last_used for file in files), default=0.0)
            yield _Entry(last_used, sum(file.size for file in files), path, is_library=True)


def _files(top: str) -> Iterator[_Entry]:
    below = (os.path.join(parent, name) for parent, _, names in os.walk(top) for name in names)
    for path in below if os.path.isdir(top) and not os.path.islink(top) else [top]:
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(path)
            yield _Entry(max(status.st_atime, status.st_mtime), status.st_blocks * _BLOCK_BYTES, path, False)
