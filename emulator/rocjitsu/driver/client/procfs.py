"""A process as /proc shows it.

The formats are those of Linux's `Documentation/filesystems/proc.rst` and
`Documentation/admin-guide/mm/pagemap.rst`.
"""

import contextlib
from enum import Enum, auto
from pathlib import Path

from rocjitsu.memory.shared_memory import PAGE_BYTES

# These bits are in the last byte of an entry of the page map.
_PRESENT_OR_SWAPPED, _FILE_BACKED = 3 << 6, 1 << 5
_PAGES_PER_READ = 1 << 16
_DUMPS_SHARED_ANONYMOUS = 1 << 1


class PageKind(Enum):
    """What backs the pages of a range of addresses."""

    UNTOUCHED = auto()
    FILE_BACKED = auto()  # every touched page belongs to a file, which may be the shared memory
    PRIVATE = auto()  # some page is private, or the page map cannot be read


def classify(pid: int, start: int, end: int) -> PageKind:
    """Looks a range up in the page map, since the list of mappings takes longer to read as it grows."""
    first, last, kind = start // PAGE_BYTES, end // PAGE_BYTES, PageKind.UNTOUCHED
    with contextlib.suppress(OSError), open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek(8 * first)
        for page in range(first, last, _PAGES_PER_READ):
            entries = pagemap.read(8 * min(_PAGES_PER_READ, last - page))
            touched = [flags for flags in set(entries[7::8]) if flags & _PRESENT_OR_SWAPPED]
            if not entries or not all(flags & _FILE_BACKED for flags in touched):
                return PageKind.PRIVATE
            kind = PageKind.FILE_BACKED if touched else kind
        return kind
    return PageKind.PRIVATE


def keep_out_of_core_dumps(pid: int) -> None:
    """Leaves the shared memory out of a process's core dumps, as real VRAM is.

    Dumping it would allocate a page for every untouched address.
    """
    setting = Path(f"/proc/{pid}/coredump_filter")
    with contextlib.suppress(OSError, ValueError):
        setting.write_text(hex(int(setting.read_text(), 16) & ~_DUMPS_SHARED_ANONYMOUS))


def ancestry(pid: int) -> set[int]:
    """The pids of a process, its parent, and so on."""
    found = {pid}
    with contextlib.suppress(OSError):
        while pid := int(_status(pid)[1]):
            found.add(pid)
    return found


def is_stopped(pid: int) -> bool:
    """Whether a signal or a debugger has stopped a process."""
    with contextlib.suppress(OSError):
        return _status(pid)[0] in (b"T", b"t")
    return False


def _status(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat after the program's name: the state, the parent, and so on."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
