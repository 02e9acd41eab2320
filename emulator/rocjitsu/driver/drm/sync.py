"""The ioctls of DRM's sync objects."""

import errno
import struct
import time

from rocjitsu.driver.abi import Struct, constants
from rocjitsu.driver.drm.syncobjs import SyncObject
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.ioctl import Call, IoctlTable

_MAX_HANDLES = 1 << 16
_NAP_SECONDS = 1e-3

_WAIT_ALL = constants.DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL
_WAIT_FOR_SUBMIT = constants.DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT
_WAIT_AVAILABLE = constants.DRM_SYNCOBJ_WAIT_FLAGS_WAIT_AVAILABLE
_WAIT_FLAGS = _WAIT_ALL | _WAIT_FOR_SUBMIT | constants.DRM_SYNCOBJ_WAIT_FLAGS_WAIT_DEADLINE

SYNC = IoctlTable("DRM", "d")


def find(call: Call, handle: int) -> SyncObject:
    return call.process.syncobjs[call.node].find(handle)


def find_all(call: Call, address: int, count: int) -> list[SyncObject]:
    """The sync objects whose handles are in an array of the caller's."""
    if count > _MAX_HANDLES:
        raise Refused(errno.ENOMEM)
    return [
        find(call, handle) for (handle,) in struct.iter_unpack("<I", call.caller.read(address, 4 * count))
    ]


def _allow_only(known_flags: int, flags: int) -> None:
    if flags & ~known_flags:
        raise Refused(errno.EINVAL)


def _at_least_one(call: Call, args: Struct) -> list[SyncObject]:
    if args.count_handles == 0:
        raise Refused(errno.EINVAL)
    return find_all(call, args.handles, args.count_handles)


def _points(call: Call, address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"<{count}Q", call.caller.read(address, 8 * count)) if address else (0,) * count


@SYNC.handles(0xBF, "struct drm_syncobj_create")
def syncobj_create(call: Call, args: Struct) -> None:
    _allow_only(constants.DRM_SYNCOBJ_CREATE_SIGNALED, args.flags)
    args.handle = call.process.syncobjs[call.node].create()
    if args.flags:
        find(call, args.handle).signal(0)


@SYNC.handles(0xC0, "struct drm_syncobj_destroy")
def syncobj_destroy(call: Call, args: Struct) -> None:
    _allow_only(0, args.pad)
    call.process.syncobjs[call.node].destroy(args.handle)


@SYNC.handles(0xC4, "struct drm_syncobj_array")
def syncobj_reset(call: Call, args: Struct) -> None:
    _allow_only(0, args.pad)
    for syncobj in _at_least_one(call, args):
        syncobj.reset()


@SYNC.handles(0xC5, "struct drm_syncobj_array")
def syncobj_signal(call: Call, args: Struct) -> None:
    _allow_only(0, args.pad)
    for syncobj in _at_least_one(call, args):
        syncobj.signal(0)


@SYNC.handles(0xCD, "struct drm_syncobj_timeline_array")
def syncobj_timeline_signal(call: Call, args: Struct) -> None:
    _allow_only(0, args.flags)
    syncobjs = _at_least_one(call, args)
    for syncobj, point in zip(syncobjs, _points(call, args.points, len(syncobjs)), strict=True):
        syncobj.signal(point)


@SYNC.handles(0xCB, "struct drm_syncobj_timeline_array")
def syncobj_query(call: Call, args: Struct) -> None:
    _allow_only(constants.DRM_SYNCOBJ_QUERY_FLAGS_LAST_SUBMITTED, args.flags)
    points = [syncobj.last_point or 0 for syncobj in _at_least_one(call, args)]
    call.caller.write(args.points, struct.pack(f"<{len(points)}Q", *points))


@SYNC.handles(0xCC, "struct drm_syncobj_transfer")
def syncobj_transfer(call: Call, args: Struct) -> None:
    _allow_only(_WAIT_FOR_SUBMIT, args.flags)
    _allow_only(0, args.pad)
    destination = find(call, args.dst_handle)
    if not find(call, args.src_handle).has_reached(args.src_point):
        raise Refused(errno.EINVAL, "a transfer of a fence that is still to come" if args.flags else None)
    destination.signal(args.dst_point)


def _wait(call: Call, args: Struct, points_address: int) -> None:
    syncobjs = find_all(call, args.handles, args.count_handles)
    points = _points(call, points_address, len(syncobjs))
    reached = [syncobj.has_reached(point) for syncobj, point in zip(syncobjs, points, strict=True)]
    if not all(reached):
        if not args.flags & (_WAIT_FOR_SUBMIT | _WAIT_AVAILABLE):
            raise Refused(errno.EINVAL)
        if args.flags & _WAIT_ALL or not any(reached):
            if time.monotonic_ns() >= args.timeout_nsec:
                raise Refused(errno.ETIME)
            # A request that blocked would keep out the thread that is to signal. libdrm asks again.
            time.sleep(_NAP_SECONDS)
            raise Refused(errno.EINTR)
    if reached:
        args.first_signaled = reached.index(True)


@SYNC.handles(0xC3, "struct drm_syncobj_wait")
def syncobj_wait(call: Call, args: Struct) -> None:
    _allow_only(_WAIT_FLAGS, args.flags)
    _wait(call, args, 0)


@SYNC.handles(0xCA, "struct drm_syncobj_timeline_wait")
def syncobj_timeline_wait(call: Call, args: Struct) -> None:
    _allow_only(_WAIT_FLAGS | _WAIT_AVAILABLE, args.flags)
    _wait(call, args, args.points)


@SYNC.handles(0xC1, "struct drm_syncobj_handle")
def syncobj_handle_to_fd(call: Call, args: Struct) -> None:
    raise Refused(errno.EINVAL, "a descriptor for a DRM sync object")


@SYNC.handles(0xC2, "struct drm_syncobj_handle")
def syncobj_fd_to_handle(call: Call, args: Struct) -> None:
    raise Refused(errno.EINVAL, "a DRM sync object for a descriptor")
