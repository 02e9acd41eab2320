"""Sharing a buffer by a random name. Only AMD's own builds of the driver can, but ROCr 6 expects it."""

import errno
import os

from rocjitsu.driver.abi import Struct, ffi
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.ioctl import Call
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.driver.memory.process_memory import Allocation


@KFD.handles(0x81, "struct kfd_ioctl_ipc_export_handle_args")
def ipc_export_handle(call: Call, args: Struct) -> None:
    buffer, name = call.process.memory.buffer(args.handle), ffi.buffer(args.share_handle)
    buffer.ipc_name = buffer.ipc_name or os.urandom(len(name))
    buffer.ipc_flags = args.flags
    call.machine.named_buffers[buffer.ipc_name] = buffer
    name[:] = buffer.ipc_name


@KFD.handles(0x80, "struct kfd_ioctl_ipc_import_handle_args")
def ipc_import_handle(call: Call, args: Struct) -> None:
    device = call.machine.device(args.gpu_id)
    buffer = call.machine.named_buffers.get(bytes(ffi.buffer(args.share_handle)))
    if buffer is None:
        raise Refused(errno.EINVAL)
    allocation = Allocation(buffer.region(args.va_addr, writable=True), buffer.hold())
    args.handle = call.process.memory.add(device.gpu_id, allocation)
    args.mmap_offset, args.flags = buffer.offset, buffer.ipc_flags
