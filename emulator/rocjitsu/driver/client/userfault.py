"""A userfaultfd(2) of another process, as in Linux's `include/uapi/linux/userfaultfd.h`.

The process opens it, and whoever has the descriptor can hold up that process's threads with it.
"""

import fcntl
import os
import struct
from typing import Self

from rocjitsu.driver.client.channel import Channel

_API = 0xAA
_UFFDIO_API, _UFFDIO_REGISTER = 0xC018_AA3F, 0xC020_AA00
_UFFDIO_UNREGISTER, _UFFDIO_WRITEPROTECT = 0x8010_AA01, 0xC018_AA06
_EVENT_REMAP, _EVENT_REMOVE, _EVENT_UNMAP, _WP_HUGETLBFS_SHMEM = 1 << 2, 1 << 3, 1 << 6, 1 << 12
_REGISTER_MODE_MISSING, _REGISTER_MODE_WP = 1, 2
_WRITEPROTECT_MODE_WP = 1


class Userfaultfd:
    """No fault or event is ever read from it, so threads wait until it is closed. Raises OSError."""

    def __init__(self, process: Channel, *, reports_changes: bool = False) -> None:
        """With `reports_changes` it becomes readable when a watched range is unmapped, moved or emptied."""
        self.descriptor = process.open_userfaultfd()
        events = _EVENT_REMAP | _EVENT_REMOVE | _EVENT_UNMAP if reports_changes else 0
        try:
            self._call(_UFFDIO_API, _API, _WP_HUGETLBFS_SHMEM | events, 0)
        except OSError:
            self.close()
            raise

    def watch(self, start: int, size: int) -> None:
        self._call(_UFFDIO_REGISTER, start, size, _REGISTER_MODE_WP, 0)

    def unwatch(self, start: int, size: int) -> None:
        self._call(_UFFDIO_UNREGISTER, start, size)

    def freeze(self, start: int, size: int, *, is_anonymous: bool) -> None:
        """Holds up every write to a range. Anonymous pages that are missing can only be held up as such."""
        mode = _REGISTER_MODE_WP | (_REGISTER_MODE_MISSING if is_anonymous else 0)
        self._call(_UFFDIO_REGISTER, start, size, mode, 0)
        self._call(_UFFDIO_WRITEPROTECT, start, size, _WRITEPROTECT_MODE_WP)

    def close(self) -> None:
        os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, request: int, *qwords: int) -> None:
        fcntl.ioctl(self.descriptor, request, bytearray(struct.pack(f"<{len(qwords)}Q", *qwords)))
