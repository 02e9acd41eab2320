"""The one folder that holds everything rocjitsu can rebuild."""

import contextlib
import hashlib
import os
from pathlib import Path

_DIGEST_BYTES = 16


def root() -> Path:
    if chosen := os.environ.get("ROCJITSU_CACHE_DIR"):
        return Path(chosen).absolute()
    import platformdirs

    return platformdirs.user_cache_path("rocjitsu")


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
    content = stored[_DIGEST_BYTES:]
    return content if stored[:_DIGEST_BYTES] == _digest(content) else None


def store(path: Path, content: bytes) -> None:
    """Keep `content` for later runs. A full or read-only cache only costs them time."""
    draft = path.with_name(f"{path.name}.{os.urandom(6).hex()}.part")
    try:
        root().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_digest(content) + content)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_DIGEST_BYTES).digest()
