"""The one folder that holds everything rocjitsu can rebuild."""

import contextlib
import hashlib
import os
from pathlib import Path

from rocjitsu.host import files

_DIGEST_BYTES = 16
_BLOCK_BYTES = 4096

bytes_stored = 0  # about how much disk this process has added


def root() -> Path:
    """The cache's folder, which may not exist yet. Raises OSError if there is no place for it."""
    if chosen := os.environ.get("ROCJITSU_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    with contextlib.suppress(RuntimeError):
        if (folder := platformdirs.user_cache_path("rocjitsu")).is_absolute():
            return folder
    raise OSError("the cache has no place, since there is no home folder: set HOME or ROCJITSU_CACHE_DIR")


def make_folder(folder: Path) -> None:
    """Makes a folder in the cache. The cache's own folder is private to its user."""
    root().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)


def fingerprint(*parts: str | bytes) -> str:
    """A file name that changes whenever one of the parts does."""
    digests = (_digest(part if isinstance(part, bytes) else os.fsencode(part)) for part in parts)
    return _digest(b"".join(digests)).hex()


def load(path: Path) -> bytes | None:
    """What `store` put at `path`, or None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # eviction drops the least recently used first
    content = stored[_DIGEST_BYTES:]
    return content if stored[:_DIGEST_BYTES] == _digest(content) else None


def store(path: Path, content: bytes) -> None:
    """Keep `content` for later runs. A full or read-only cache only costs them time."""
    global bytes_stored
    with contextlib.suppress(OSError):
        make_folder(path.parent)
        files.write_atomically(path, _digest(content) + content)
        bytes_stored += len(content) + _BLOCK_BYTES


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_DIGEST_BYTES).digest()
