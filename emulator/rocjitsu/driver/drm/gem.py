"""The ioctls on GEM buffers, which lie behind HIP's virtual memory management and IPC.

They follow Linux's `drm_prime.c` and `amdgpu/amdgpu_gem.c`, and serve libdrm's `amdgpu/amdgpu_bo.c`.
"""

import errno

from rocjitsu.driver.abi import Struct, constants, ffi, packed
from rocjitsu.driver.drm import syncobj
from rocjitsu.driver.drm.table import DRM
from rocjitsu.driver.errors import DriverError
from rocjitsu.driver.ioctl import IoctlCall
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.memory.process_memory import check_range
from rocjitsu.memory.shared_memory import PAGE_BYTES


def _buffer(call: IoctlCall, handle: int) -> Buffer:
    return call.process.gems[call.node].find(handle)


@DRM.handles(0x2E, "struct drm_prime_handle")
def prime_fd_to_handle(call: IoctlCall, args: Struct) -> None:
    """Returns a GEM handle for a dma-buf. Fails with EINVAL if the descriptor is none."""
    args.handle = call.process.gems[call.node].open(call.driver.dmabufs.find(args.fd, call.caller))


@DRM.handles(0x2D, "struct drm_prime_handle")
def prime_handle_to_fd(call: IoctlCall, args: Struct) -> None:
    """Returns a new dma-buf descriptor for a buffer."""
    args.fd = call.driver.dmabufs.export(_buffer(call, args.handle), call.caller)


@DRM.handles(0x09, "struct drm_gem_close")
def gem_close(call: IoctlCall, args: Struct) -> None:
    """Frees a handle, and undoes the mappings made through it. Fails with EINVAL if it is unknown."""
    call.process.gems[call.node].close(args.handle)


@DRM.handles(0x41, "union drm_amdgpu_gem_mmap")
def amdgpu_gem_mmap(call: IoctlCall, args: Struct) -> None:
    """Returns the offset at which mmap of the node gives the host a buffer's pages."""
    args.out.addr_ptr = _buffer(call, getattr(args, "in").handle).offset


@DRM.handles(0x46, "struct drm_amdgpu_gem_metadata")
def amdgpu_gem_metadata(call: IoctlCall, args: Struct) -> None:
    """Gets or sets the bytes that go with a buffer to its importers.

    Fails with EINVAL if they are too many.
    """
    buffer, data = _buffer(call, args.handle), ffi.buffer(args.data.data)
    if args.op == constants.AMDGPU_GEM_METADATA_OP_GET_METADATA:
        args.data.flags = args.data.tiling_info = 0
        args.data.data_size_bytes = len(buffer.metadata)
        data[: len(buffer.metadata)] = buffer.metadata
    elif args.op == constants.AMDGPU_GEM_METADATA_OP_SET_METADATA and args.data.data_size_bytes <= len(data):
        buffer.metadata = data[: args.data.data_size_bytes]
    else:
        raise DriverError(errno.EINVAL)


@DRM.handles(0x50, "struct drm_amdgpu_gem_op")
def amdgpu_gem_op(call: IoctlCall, args: Struct) -> None:
    """Returns a buffer's size and domain. Other operations are not supported, and fail with EINVAL."""
    buffer = _buffer(call, args.handle)
    if args.op != constants.AMDGPU_GEM_OP_GET_GEM_CREATE_INFO:
        raise DriverError(errno.EINVAL, f"GEM operation {args.op}")
    domain = constants.AMDGPU_GEM_DOMAIN_VRAM if buffer.is_vram else constants.AMDGPU_GEM_DOMAIN_GTT
    call.caller.write(
        args.value, packed("struct drm_amdgpu_gem_create_in", (buffer.size, PAGE_BYTES, domain))
    )


@DRM.handles(0x48, "struct drm_amdgpu_gem_va")
def amdgpu_gem_va(call: IoctlCall, args: Struct) -> None:
    """Maps a part of a buffer on this GPU or unmaps it, and then signals a point on a timeline.

    It fails with EINVAL for a bad range, for another operation, or if an input sync object has no fence.
    """
    timeline = syncobj.find(call, args.vm_timeline_syncobj_out) if args.vm_timeline_syncobj_out else None
    awaited = syncobj.find_all(call, args.input_fence_syncobj_handles, args.num_syncobj_handles)
    if not all(fence.has_reached(0) for fence in awaited):
        raise DriverError(errno.EINVAL)
    _change_mapping(call, args)
    if timeline and not (args.flags & constants.AMDGPU_VM_DELAY_UPDATE):
        timeline.signal(args.vm_timeline_point)


def _change_mapping(call: IoctlCall, args: Struct) -> None:
    handles = call.process.gems[call.node]
    buffer = _buffer(call, args.handle)
    if args.operation == constants.AMDGPU_VA_OP_UNMAP:
        handles.unmap(args.va_address)
        if allocations := call.process.checker.allocations:
            allocations.unmapped(args.va_address, args.va_address + args.map_size)
        return
    if args.operation != constants.AMDGPU_VA_OP_MAP:
        raise DriverError(errno.EINVAL, f"GEM address operation {args.operation}")
    check_range(args.va_address, args.map_size)
    if args.offset_in_bo % PAGE_BYTES or args.offset_in_bo + args.map_size > buffer.size:
        raise DriverError(errno.EINVAL)
    writable = bool(args.flags & constants.AMDGPU_VM_PAGE_WRITEABLE)
    whole = buffer.region(args.va_address - args.offset_in_bo, writable=writable)
    handles.map(buffer, whole.part(args.va_address, args.va_address + args.map_size))
