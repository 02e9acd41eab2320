"""What /proc can tell about a process and its memory, and do to it."""

import contextlib
from array import array
from enum import Enum, auto
from pathlib import Path

from rocjitsu.gpu.shared_memory import FILE_NAME, PAGE_BYTES

_PRESENT_OR_SWAPPED = 3 << 62
_PAGES_PER_READ = 1 << 16
_DUMPS_SHARED_ANONYMOUS = 1 << 1


class Pages(Enum):
    FRESH = auto()  # private, anonymous and never touched
    SHARED_MEMORY = auto()  # the emulator's
    OTHER = auto()  # or the process keeps that a secret


def classify(pid: int, start: int, end: int) -> Pages:
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines():
            bounds, access, _, _, _, *name = line.split()
            first, last = (int(bound, 16) for bound in bounds.split(b"-"))
            if first <= start < last and name[:1] == [f"/memfd:{FILE_NAME}".encode()]:
                return Pages.SHARED_MEMORY
            if first <= start and end <= last and access == b"rw-p" and not name:
                return Pages.OTHER if _any_touched(pid, start, end) else Pages.FRESH
    return Pages.OTHER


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


def _any_touched(pid: int, start: int, end: int) -> bool:
    first, last = start // PAGE_BYTES, end // PAGE_BYTES
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek(8 * first)
        for page in range(first, last, _PAGES_PER_READ):
            entries = array("Q", pagemap.read(8 * min(_PAGES_PER_READ, last - page)))
            if not entries or max(entries) & _PRESENT_OR_SWAPPED:
                return True
    return False
