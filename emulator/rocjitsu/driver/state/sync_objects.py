"""DRM's sync objects, on which libhsakmt waits for its changes to a GPU's page tables.

Each such change is complete when its ioctl returns, so a fence is signalled as soon as it exists. The errors
are those of Linux's `drm_syncobj.c`.
"""

import errno
import itertools

from rocjitsu.driver.errors import DriverError


class SyncObject:
    """A fence, or a timeline of fences.

    Point 0 means whichever fence it has, as in calls with no timeline.
    """

    def __init__(self) -> None:
        self.last_point: int | None = None  # None while it holds no fence

    def has_reached(self, point: int) -> bool:
        return self.last_point is not None and point <= self.last_point

    def signal(self, point: int) -> None:
        """Adds a signalled fence. A timeline never goes back, but a fence for point 0 replaces it."""
        self.last_point = max(point, self.last_point or 0) if point else 0

    def reset(self) -> None:
        self.last_point = None


class SyncObjects:
    """The sync objects that one process has on one GPU."""

    def __init__(self) -> None:
        self._by_handle: dict[int, SyncObject] = {}
        self._handles = itertools.count(1)

    def create(self) -> int:
        handle = next(self._handles)
        self._by_handle[handle] = SyncObject()
        return handle

    def find(self, handle: int) -> SyncObject:
        if handle not in self._by_handle:
            raise DriverError(errno.ENOENT)
        return self._by_handle[handle]

    def destroy(self, handle: int) -> None:
        if self._by_handle.pop(handle, None) is None:
            raise DriverError(errno.EINVAL)
