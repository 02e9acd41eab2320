"""The ioctls that share a buffer between processes by a random name.

Only AMD's own builds of the driver have them, but ROCr 6 expects them. They serve libhsakmt's `src/fmm.c`.
"""

import errno
import os

from rocjitsu.driver.abi import Struct, ffi
from rocjitsu.driver.errors import DriverError
from rocjitsu.driver.ioctl import IoctlCall
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.driver.memory.process_memory import KfdAllocation


@KFD.handles(0x81, "struct kfd_ioctl_ipc_export_handle_args")
def ipc_export_handle(call: IoctlCall, args: Struct) -> None:
    """Returns a buffer's name, which is good for as long as the buffer exists."""
    buffer, name = call.process.memory.buffer(args.handle), ffi.buffer(args.share_handle)
    buffer.ipc_name = buffer.ipc_name or os.urandom(len(name))
    buffer.ipc_flags = args.flags
    call.driver.named_buffers[buffer.ipc_name] = buffer
    name[:] = buffer.ipc_name


@KFD.handles(0x80, "struct kfd_ioctl_ipc_import_handle_args")
def ipc_import_handle(call: IoctlCall, args: Struct) -> None:
    """Returns a handle for the buffer with a name. Fails with EINVAL if there is none."""
    device = call.driver.device(args.gpu_id)
    buffer = call.driver.named_buffers.get(bytes(ffi.buffer(args.share_handle)))
    if buffer is None:
        raise DriverError(errno.EINVAL)
    allocation = KfdAllocation(buffer.region(args.va_addr, writable=True), buffer.hold())
    args.handle = call.process.memory.add(device.gpu_id, allocation)
    args.mmap_offset, args.flags = buffer.offset, buffer.ipc_flags
