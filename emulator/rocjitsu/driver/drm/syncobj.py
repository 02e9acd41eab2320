"""The ioctls of DRM's sync objects.

They follow Linux's `drm_syncobj.c`, and serve libdrm's `xf86drm.c`. An unknown flag fails with EINVAL.
"""

import errno
import struct
import time

from rocjitsu.driver.abi import Struct, constants
from rocjitsu.driver.drm.table import DRM
from rocjitsu.driver.errors import DriverError
from rocjitsu.driver.ioctl import IoctlCall
from rocjitsu.driver.state.sync_objects import SyncObject

_MAX_HANDLES = 1 << 16
_POLL_SECONDS = 1e-3

_WAIT_ALL = constants.DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL
_WAIT_FOR_SUBMIT = constants.DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT
_WAIT_AVAILABLE = constants.DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE
_WAIT_FLAGS = _WAIT_ALL | _WAIT_FOR_SUBMIT | constants.DRM_SYNCOBJ_WAIT_FLAGS_WAIT_DEADLINE


def find(call: IoctlCall, handle: int) -> SyncObject:
    return call.process.syncobjs[call.node].find(handle)


def find_all(call: IoctlCall, address: int, count: int) -> list[SyncObject]:
    """The sync objects whose handles are in an array of the caller's."""
    if count > _MAX_HANDLES:
        raise DriverError(errno.ENOMEM)
    return [
        find(call, handle) for (handle,) in struct.iter_unpack("<I", call.caller.read(address, 4 * count))
    ]


def _allow_only(known_flags: int, flags: int) -> None:
    if flags & ~known_flags:
        raise DriverError(errno.EINVAL)


def _at_least_one(call: IoctlCall, args: Struct) -> list[SyncObject]:
    if args.count_handles == 0:
        raise DriverError(errno.EINVAL)
    return find_all(call, args.handles, args.count_handles)


def _points(call: IoctlCall, address: int, count: int) -> tuple[int, ...]:
    """Reads an array of timeline points from the caller. A null address stands for zeros."""
    return struct.unpack(f"<{count}Q", call.caller.read(address, 8 * count)) if address else (0,) * count


@DRM.handles(0xBF, "struct drm_syncobj_create")
def syncobj_create(call: IoctlCall, args: Struct) -> None:
    """Creates a sync object, with a signalled fence or with none."""
    _allow_only(constants.DRM_SYNCOBJ_CREATE_SIGNALED, args.flags)
    args.handle = call.process.syncobjs[call.node].create()
    if args.flags:
        find(call, args.handle).signal(0)


@DRM.handles(0xC0, "struct drm_syncobj_destroy")
def syncobj_destroy(call: IoctlCall, args: Struct) -> None:
    """Destroys a sync object. Fails with EINVAL if the handle is unknown."""
    _allow_only(0, args.pad)
    call.process.syncobjs[call.node].destroy(args.handle)


@DRM.handles(0xC4, "struct drm_syncobj_array")
def syncobj_reset(call: IoctlCall, args: Struct) -> None:
    """Takes the fences out of the listed sync objects."""
    _allow_only(0, args.pad)
    for syncobj in _at_least_one(call, args):
        syncobj.reset()


@DRM.handles(0xC5, "struct drm_syncobj_array")
def syncobj_signal(call: IoctlCall, args: Struct) -> None:
    """Puts a signalled fence in each of the listed sync objects."""
    _allow_only(0, args.pad)
    for syncobj in _at_least_one(call, args):
        syncobj.signal(0)


@DRM.handles(0xCD, "struct drm_syncobj_timeline_array")
def syncobj_timeline_signal(call: IoctlCall, args: Struct) -> None:
    """Signals a point on each of the listed timelines."""
    _allow_only(0, args.flags)
    syncobjs = _at_least_one(call, args)
    for syncobj, point in zip(syncobjs, _points(call, args.points, len(syncobjs)), strict=True):
        syncobj.signal(point)


@DRM.handles(0xCB, "struct drm_syncobj_timeline_array")
def syncobj_query(call: IoctlCall, args: Struct) -> None:
    """Returns the last point that each of the listed timelines has reached."""
    _allow_only(constants.DRM_SYNCOBJ_QUERY_FLAGS_LAST_SUBMITTED, args.flags)
    points = [syncobj.last_point or 0 for syncobj in _at_least_one(call, args)]
    call.caller.write(args.points, struct.pack(f"<{len(points)}Q", *points))


@DRM.handles(0xCC, "struct drm_syncobj_transfer")
def syncobj_transfer(call: IoctlCall, args: Struct) -> None:
    """Copies a fence from one sync object to another. Fails with EINVAL if it does not exist yet."""
    _allow_only(_WAIT_FOR_SUBMIT, args.flags)
    _allow_only(0, args.pad)
    destination = find(call, args.dst_handle)
    if not find(call, args.src_handle).has_reached(args.src_point):
        raise DriverError(errno.EINVAL, "a transfer of a fence that is still to come" if args.flags else None)
    destination.signal(args.dst_point)


def _wait(call: IoctlCall, args: Struct, points_address: int) -> None:
    """Succeeds if the fences exist, since a fence is signalled as soon as it does.

    Otherwise it fails with EINVAL, unless the caller waits for their submission. Then it fails with EINTR
    until the deadline, and with ETIME after it.
    """
    syncobjs = find_all(call, args.handles, args.count_handles)
    points = _points(call, points_address, len(syncobjs))
    reached = [syncobj.has_reached(point) for syncobj, point in zip(syncobjs, points, strict=True)]
    if not all(reached):
        if not (args.flags & (_WAIT_FOR_SUBMIT | _WAIT_AVAILABLE)):
            raise DriverError(errno.EINVAL)
        if (args.flags & _WAIT_ALL) or not any(reached):
            if time.monotonic_ns() >= args.timeout_nsec:
                raise DriverError(errno.ETIME)
            # A request that blocked would keep out the thread that is to signal. libdrm asks again.
            time.sleep(_POLL_SECONDS)
            raise DriverError(errno.EINTR)
    if reached:
        args.first_signaled = reached.index(True)


@DRM.handles(0xC3, "struct drm_syncobj_wait")
def syncobj_wait(call: IoctlCall, args: Struct) -> None:
    """Waits for one or all of the listed sync objects."""
    _allow_only(_WAIT_FLAGS, args.flags)
    _wait(call, args, 0)


@DRM.handles(0xCA, "struct drm_syncobj_timeline_wait")
def syncobj_timeline_wait(call: IoctlCall, args: Struct) -> None:
    """Waits for a point on one or all of the listed timelines."""
    _allow_only(_WAIT_FLAGS | _WAIT_AVAILABLE, args.flags)
    _wait(call, args, args.points)


@DRM.handles(0xC1, "struct drm_syncobj_handle")
def syncobj_handle_to_fd(call: IoctlCall, args: Struct) -> None:
    """Would export a sync object. That is not supported, and fails with EINVAL."""
    raise DriverError(errno.EINVAL, "a descriptor for a DRM sync object")


@DRM.handles(0xC2, "struct drm_syncobj_handle")
def syncobj_fd_to_handle(call: IoctlCall, args: Struct) -> None:
    """Would import a sync object. That is not supported, and fails with EINVAL."""
    raise DriverError(errno.EINVAL, "a DRM sync object for a descriptor")
