"""What /proc can tell about a process and its memory, and do to it."""

import contextlib
from enum import Enum, auto
from pathlib import Path

from rocjitsu.memory.shared_memory import PAGE_BYTES

# These bits are in the last byte of an entry of the page map.
_PRESENT_OR_SWAPPED, _OF_A_FILE = 3 << 6, 1 << 5
_PAGES_PER_READ = 1 << 16
_DUMPS_SHARED_ANONYMOUS = 1 << 1


class Pages(Enum):
    UNTOUCHED = auto()
    OF_A_FILE = auto()  # all that have been touched; the shared memory is a file too
    PRIVATE = auto()  # some, or the process keeps that a secret


def classify(pid: int, start: int, end: int) -> Pages:
    """By the page map, since reading the list of mappings takes longer with each one."""
    first, last, kind = start // PAGE_BYTES, end // PAGE_BYTES, Pages.UNTOUCHED
    with contextlib.suppress(OSError), open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek(8 * first)
        for page in range(first, last, _PAGES_PER_READ):
            entries = pagemap.read(8 * min(_PAGES_PER_READ, last - page))
            touched = [flags for flags in set(entries[7::8]) if flags & _PRESENT_OR_SWAPPED]
            if not entries or not all(flags & _OF_A_FILE for flags in touched):
                return Pages.PRIVATE
            kind = Pages.OF_A_FILE if touched else kind
        return kind
    return Pages.PRIVATE


def keep_out_of_core_dumps(pid: int) -> None:
    """As real VRAM is. Dumping the shared memory would give a page to every untouched address."""
    setting = Path(f"/proc/{pid}/coredump_filter")
    with contextlib.suppress(OSError, ValueError):
        setting.write_text(hex(int(setting.read_text(), 16) & ~_DUMPS_SHARED_ANONYMOUS))


def lineage(pid: int) -> set[int]:
    """A process, its parent, and so on."""
    found = {pid}
    with contextlib.suppress(OSError):
        while pid := int(_status(pid)[1]):
            found.add(pid)
    return found


def is_stopped(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return _status(pid)[0] in (b"T", b"t")
    return False


def _status(pid: int) -> list[bytes]:
    """Its state, its parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
