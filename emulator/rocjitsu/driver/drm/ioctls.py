"""The ioctls of the DRM nodes: queries, and the buffer calls behind virtual memory management."""

import errno
from collections.abc import Callable

from rocjitsu.driver.abi import Struct, constants, ffi, packed
from rocjitsu.driver.device import ADDRESS_LIMIT, LOWEST_ADDRESS, host_memory_bytes
from rocjitsu.driver.drm import sync
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.ioctl import Call, IoctlTable
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.driver.memory.process_memory import check_range
from rocjitsu.gpu.context import CLOCK_HZ
from rocjitsu.hardware.chip import Chip
from rocjitsu.hardware.models import MEMORY_BUS_BITS, MEMORY_CLOCK_MHZ
from rocjitsu.memory.shared_memory import PAGE_BYTES

DRM = IoctlTable("DRM", "d")
DRM.entries |= sync.SYNC.entries

_VERSION = (3, 61, 0)
_VERSION_TEXTS = {"name": b"amdgpu", "date": b"0", "desc": b"AMD GPU emulated by rocjitsu"}
_MAX_ANSWER_BYTES = 4096
_FRAGMENT_BYTES = 2 << 20


@DRM.handles(0x00, "struct drm_version")
def version(call: Call, args: Struct) -> None:
    args.version_major, args.version_minor, args.version_patchlevel = _VERSION
    for field, text in _VERSION_TEXTS.items():
        if address := getattr(args, field):
            call.caller.write(address, text[: getattr(args, f"{field}_len")])
        setattr(args, f"{field}_len", len(text))


@DRM.handles(0x05, "struct drm_client")
def get_client(call: Call, args: Struct) -> None:
    args.auth, args.pid = True, call.caller.pid


@DRM.handles(0x0C, "struct drm_get_cap")
def get_cap(call: Call, args: Struct) -> None:
    """The others are about displays and graphics submissions."""
    args.value = args.capability in (constants.DRM_CAP_SYNCOBJ, constants.DRM_CAP_SYNCOBJ_TIMELINE)


def _unit_bitmap(chip: Chip) -> list[list[int]]:
    """The first chiplet's units, by engine and array. Engines from the fifth on take further columns."""
    bitmap = [[0] * 4 for _ in range(4)]
    for xcc, engine, array, unit in chip.positions[: chip.advertised.units]:
        if xcc == 0:
            bitmap[engine % 4][array + engine // 4 * chip.advertised.arrays] |= 1 << unit
    return bitmap


def _device_info(call: Call) -> bytes:
    model = call.node.model
    layout = model.chip.advertised
    fields = {
        "device_id": model.device_id,
        "external_rev": model.external_revision,
        "pci_rev": model.revision_id,
        "family": model.family_id,
        "num_shader_engines": layout.engines,
        "num_shader_arrays_per_engine": layout.arrays,
        "gpu_counter_freq": CLOCK_HZ // 1000,
        "max_engine_clock": model.chip.clock_mhz * 1000,
        "max_memory_clock": MEMORY_CLOCK_MHZ * 1000,
        "cu_active_number": layout.units,
        "cu_bitmap": _unit_bitmap(model.chip),
        "virtual_address_offset": LOWEST_ADDRESS,
        "virtual_address_max": ADDRESS_LIMIT,
        "virtual_address_alignment": PAGE_BYTES,
        "pte_fragment_size": _FRAGMENT_BYTES,
        "gart_page_size": PAGE_BYTES,
        "vram_type": constants.AMDGPU_VRAM_TYPE_HBM if model.is_cdna else constants.AMDGPU_VRAM_TYPE_GDDR6,
        "vram_bit_width": MEMORY_BUS_BITS,
        "wave_front_size": model.target.lanes,
    }
    return packed("struct drm_amdgpu_info_device", fields)


def _memory_sizes(call: Call) -> bytes:
    vram = call.node.vram_bytes
    return packed("struct drm_amdgpu_info_vram_gtt", (vram, vram, host_memory_bytes()))


def _heaps(call: Call) -> bytes:
    vram, host = call.node.vram_bytes, host_memory_bytes()
    vram_heap = (vram, vram, call.machine.vram_used(call.node), vram)
    return packed("struct drm_amdgpu_memory_info", (vram_heap, vram_heap, (host, host, 0, host)))


def _vram_usage(call: Call) -> bytes:
    return packed("uint64_t", call.machine.vram_used(call.node))


# An answer is padded with zeros.
_QUERIES: dict[int, Callable[[Call], bytes]] = {
    constants.AMDGPU_INFO_ACCEL_WORKING: lambda call: packed("uint32_t", 1),
    constants.AMDGPU_INFO_HW_IP_COUNT: lambda call: b"",  # no engine takes work through DRM
    constants.AMDGPU_INFO_READ_MMR_REG: lambda call: b"",  # libdrm reads those that set image tiling
    constants.AMDGPU_INFO_DEV_INFO: _device_info,
    constants.AMDGPU_INFO_VRAM_GTT: _memory_sizes,
    constants.AMDGPU_INFO_MEMORY: _heaps,
    constants.AMDGPU_INFO_VRAM_USAGE: _vram_usage,
    constants.AMDGPU_INFO_VIS_VRAM_USAGE: _vram_usage,
}


@DRM.handles(0x45, "struct drm_amdgpu_info")
def amdgpu_info(call: Call, args: Struct) -> None:
    # Monitoring tools try many queries, about sensors and firmware, and expect some to fail.
    if args.query not in _QUERIES or not args.return_size or not args.return_pointer:
        raise Refused(errno.EINVAL)
    size = min(args.return_size, _MAX_ANSWER_BYTES)
    call.caller.write(args.return_pointer, _QUERIES[args.query](call).ljust(size, b"\0")[:size])


def _buffer(call: Call, handle: int) -> Buffer:
    return call.process.gems[call.node].find(handle)


@DRM.handles(0x2E, "struct drm_prime_handle")
def prime_fd_to_handle(call: Call, args: Struct) -> None:
    args.handle = call.process.gems[call.node].open(call.machine.dmabufs.find(args.fd, call.caller))


@DRM.handles(0x2D, "struct drm_prime_handle")
def prime_handle_to_fd(call: Call, args: Struct) -> None:
    args.fd = call.machine.dmabufs.export(_buffer(call, args.handle), call.caller)


@DRM.handles(0x09, "struct drm_gem_close")
def gem_close(call: Call, args: Struct) -> None:
    call.process.gems[call.node].close(args.handle)


@DRM.handles(0x41, "union drm_amdgpu_gem_mmap")
def amdgpu_gem_mmap(call: Call, args: Struct) -> None:
    args.out.addr_ptr = _buffer(call, getattr(args, "in").handle).offset


@DRM.handles(0x46, "struct drm_amdgpu_gem_metadata")
def amdgpu_gem_metadata(call: Call, args: Struct) -> None:
    buffer, data = _buffer(call, args.handle), ffi.buffer(args.data.data)
    if args.op == constants.AMDGPU_GEM_METADATA_OP_GET_METADATA:
        args.data.flags = args.data.tiling_info = 0
        args.data.data_size_bytes = len(buffer.metadata)
        data[: len(buffer.metadata)] = buffer.metadata
    elif args.op == constants.AMDGPU_GEM_METADATA_OP_SET_METADATA and args.data.data_size_bytes <= len(data):
        buffer.metadata = data[: args.data.data_size_bytes]
    else:
        raise Refused(errno.EINVAL)


@DRM.handles(0x50, "struct drm_amdgpu_gem_op")
def amdgpu_gem_op(call: Call, args: Struct) -> None:
    buffer = _buffer(call, args.handle)
    if args.op != constants.AMDGPU_GEM_OP_GET_GEM_CREATE_INFO:
        raise Refused(errno.EINVAL, f"GEM operation {args.op}")
    domain = constants.AMDGPU_GEM_DOMAIN_VRAM if buffer.is_vram else constants.AMDGPU_GEM_DOMAIN_GTT
    call.caller.write(
        args.value, packed("struct drm_amdgpu_gem_create_in", (buffer.size, PAGE_BYTES, domain))
    )


@DRM.handles(0x48, "struct drm_amdgpu_gem_va")
def amdgpu_gem_va(call: Call, args: Struct) -> None:
    timeline = sync.find(call, args.vm_timeline_syncobj_out) if args.vm_timeline_syncobj_out else None
    awaited = sync.find_all(call, args.input_fence_syncobj_handles, args.num_syncobj_handles)
    if not all(syncobj.has_reached(0) for syncobj in awaited):
        raise Refused(errno.EINVAL)
    _change_mapping(call, args)
    if timeline and not args.flags & constants.AMDGPU_VM_DELAY_UPDATE:
        timeline.signal(args.vm_timeline_point)


def _change_mapping(call: Call, args: Struct) -> None:
    handles = call.process.gems[call.node]
    buffer = _buffer(call, args.handle)
    if args.operation == constants.AMDGPU_VA_OP_UNMAP:
        handles.unmap(args.va_address)
        if ledger := call.process.checker.ledger:
            ledger.unmapped(args.va_address, args.va_address + args.map_size)
        return
    if args.operation != constants.AMDGPU_VA_OP_MAP:
        raise Refused(errno.EINVAL, f"GEM address operation {args.operation}")
    check_range(args.va_address, args.map_size)
    if args.offset_in_bo % PAGE_BYTES or args.offset_in_bo + args.map_size > buffer.size:
        raise Refused(errno.EINVAL)
    writable = bool(args.flags & constants.AMDGPU_VM_PAGE_WRITEABLE)
    whole = buffer.region(args.va_address - args.offset_in_bo, writable=writable)
    handles.map(buffer, whole.part(args.va_address, args.va_address + args.map_size))
