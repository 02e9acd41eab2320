"""Allocating, mapping and sharing memory."""

import errno
import struct
from collections.abc import Callable

from rocjitsu.driver.abi import Struct, constants
from rocjitsu.driver.device import ADDRESS_LIMIT, Device
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.ioctl import Call
from rocjitsu.driver.kfd.table import KFD
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.memory.process_memory import Allocation, check_range
from rocjitsu.driver.settings import MAX_GPUS
from rocjitsu.memory.address_space import AddressSpace, Region
from rocjitsu.memory.shared_memory import round_up

_VRAM = constants.KFD_IOC_ALLOC_MEM_FLAGS_VRAM
_GTT = constants.KFD_IOC_ALLOC_MEM_FLAGS_GTT
_USERPTR = constants.KFD_IOC_ALLOC_MEM_FLAGS_USERPTR
_REGISTERS = constants.KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL | constants.KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP
_WRITABLE = constants.KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE


def _allocate(call: Call, device: Device, args: Struct) -> Allocation:
    size, writable = round_up(args.size), bool(args.flags & _WRITABLE)
    if args.flags & (_VRAM | _GTT | _REGISTERS):
        call.machine.dmabufs.release_closed()
        buffer = Buffer(call.machine.memory, device, size, is_vram=bool(args.flags & _VRAM))
        args.mmap_offset = buffer.offset
    elif not args.flags & _USERPTR:
        raise Refused(errno.EINVAL)
    elif args.mmap_offset == args.va_addr:
        check_range(args.va_addr, size)
        buffer = Buffer.adopt(call.machine.memory, device, call.caller, args.va_addr, size)
    else:  # the application's own memory, which must stay where it is
        check_range(args.mmap_offset, size)
        for end in (args.mmap_offset, args.mmap_offset + size - 1):
            call.caller.read(end, 1)
        return Allocation(Region(args.va_addr, size, args.mmap_offset, writable, call.process.service), None)
    return Allocation(buffer.region(args.va_addr, writable=writable), buffer)


@KFD.handles(0x16, "struct kfd_ioctl_alloc_memory_of_gpu_args")
def alloc_memory_of_gpu(call: Call, args: Struct) -> None:
    device = call.machine.device(args.gpu_id)
    if args.size == 0:
        raise Refused(errno.EINVAL)
    if args.size > ADDRESS_LIMIT:
        raise Refused(errno.ENOMEM)
    if args.va_addr:
        check_range(args.va_addr, round_up(args.size))
    args.handle = call.process.memory.add(device.gpu_id, _allocate(call, device, args))


@KFD.handles(0x17, "struct kfd_ioctl_free_memory_of_gpu_args")
def free_memory_of_gpu(call: Call, args: Struct) -> None:
    allocation = call.process.memory.find(args.handle)
    if (ledger := call.process.checker.ledger) and allocation.buffer:
        ledger.unmapped(allocation.region.start, allocation.region.end)
    call.process.memory.free(args.handle)


@KFD.handles(0x23, "struct kfd_ioctl_get_available_memory_args")
def available_memory(call: Call, args: Struct) -> None:
    device = call.machine.device(args.gpu_id)
    args.available = device.vram_bytes - call.machine.vram_used(device)


def _on_listed_gpus(call: Call, args: Struct, change: Callable[[Allocation, AddressSpace], None]) -> None:
    if not 0 < args.n_devices <= MAX_GPUS or args.n_success > args.n_devices:
        raise Refused(errno.EINVAL)
    allocation = call.process.memory.find(args.handle)
    listed = call.caller.read(args.device_ids_array_ptr, 4 * args.n_devices)
    for (gpu_id,) in struct.iter_unpack("<I", listed):
        change(allocation, call.process.context(gpu_id).space)
    args.n_success = args.n_devices


@KFD.handles(0x18, "struct kfd_ioctl_map_memory_to_gpu_args")
def map_memory_to_gpu(call: Call, args: Struct) -> None:
    _on_listed_gpus(call, args, call.process.memory.map)


@KFD.handles(0x19, "struct kfd_ioctl_unmap_memory_from_gpu_args")
def unmap_memory_from_gpu(call: Call, args: Struct) -> None:
    _on_listed_gpus(call, args, call.process.memory.unmap)


@KFD.handles(0x24, "struct kfd_ioctl_export_dmabuf_args")
def export_dmabuf(call: Call, args: Struct) -> None:
    args.dmabuf_fd = call.machine.dmabufs.export(call.process.memory.buffer(args.handle), call.caller)


@KFD.handles(0x1C, "struct kfd_ioctl_get_dmabuf_info_args")
def get_dmabuf_info(call: Call, args: Struct) -> None:
    buffer = call.machine.dmabufs.find(args.dmabuf_fd, call.caller)
    if args.metadata_ptr:
        if args.metadata_size < len(buffer.metadata):
            raise Refused(errno.EINVAL)
        call.caller.write(args.metadata_ptr, buffer.metadata)
    args.size, args.metadata_size, args.gpu_id = buffer.size, len(buffer.metadata), buffer.device.gpu_id
    args.flags = (_VRAM if buffer.is_vram else _GTT) | constants.KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC


@KFD.handles(0x1D, "struct kfd_ioctl_import_dmabuf_args")
def import_dmabuf(call: Call, args: Struct) -> None:
    device = call.machine.device(args.gpu_id)
    buffer = call.machine.dmabufs.find(args.dmabuf_fd, call.caller)
    allocation = Allocation(buffer.region(args.va_addr, writable=True), buffer.hold())
    args.handle = call.process.memory.add(device.gpu_id, allocation)
