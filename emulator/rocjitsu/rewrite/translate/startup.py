"""How a translated kernel starts: its descriptor, and the code that sets the registers that it expects."""

import struct

from rocjitsu.code.descriptor import KernelDescriptor
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind, Operand, Register
from rocjitsu.rewrite.translate.emitter import Step, step

_SETTINGS, _SETTINGS_AT = struct.Struct("<IIIHH"), 44  # RSRC3, RSRC1, RSRC2, properties and preloading
_FLOAT_MODES = 0xFF << 12 | 1 << 26
_WORKGROUP_PROCESSOR, _MEMORY_ORDERED, _FORWARD_PROGRESS = 1 << 29, 1 << 30, 1 << 31
_USER_SGPR_COUNT = 31 << 1
_VGPR_GRANULE = 4
_ID_X, _IDS_Y_AND_Z = (Operand(Kind.SGPR, Register.TTMP0 + number) for number in (9, 7))


def objection(descriptor: KernelDescriptor, target: Target) -> str | None:
    """Why the target cannot start such a kernel."""
    if descriptor.lds_bytes > target.lds_bytes:
        return f"it needs {descriptor.lds_bytes:,} bytes of LDS, and {target.name} has {target.lds_bytes:,}"
    if descriptor.private_segment_buffer or descriptor.flat_scratch_init:
        return f"it sets up its own scratch, which it cannot on {target.name}"
    if descriptor.workgroup_info:
        return f"it asks for the workgroup info register, whose fields differ on {target.name}"
    if descriptor.preload_dwords and not descriptor.kernarg_ptr:
        return "it preloads arguments, but does not ask for their address"
    return None


def _pointer_sgprs(descriptor: KernelDescriptor) -> int:
    pairs = (descriptor.dispatch_ptr, descriptor.queue_ptr, descriptor.kernarg_ptr, descriptor.dispatch_id)
    return 2 * sum(pairs) + descriptor.private_segment_size


def translated_descriptor(data: bytes, vgprs: int, spread: bool) -> bytes:
    _, rsrc1, rsrc2, properties, _ = _SETTINGS.unpack_from(data, _SETTINGS_AT)
    rsrc1 = rsrc1 & _FLOAT_MODES | _WORKGROUP_PROCESSOR * spread | _MEMORY_ORDERED | _FORWARD_PROGRESS
    rsrc1 |= (max(vgprs, 1) - 1) // _VGPR_GRANULE
    rsrc2 = rsrc2 & ~_USER_SGPR_COUNT | _pointer_sgprs(KernelDescriptor.parse(data)) << 1
    translated = bytearray(data)
    _SETTINGS.pack_into(translated, _SETTINGS_AT, 0, rsrc1, rsrc2, properties, 0)
    return bytes(translated)


def prologue(descriptor: KernelDescriptor, target: Target) -> list[Step]:
    """GFX12 preloads no arguments, and has the workgroup's id in trap temporaries."""
    steps = []
    arguments = Operand(Kind.SGPR, 2 * (descriptor.dispatch_ptr + descriptor.queue_ptr), 2)
    for dword in range(descriptor.preload_dwords):
        register = Operand(Kind.SGPR, _pointer_sgprs(descriptor) + dword)
        offset = 4 * (descriptor.preload_offset + dword)
        steps.append(step(target, "s_load_b32", register, arguments, None, offset=offset))
    if steps:
        steps.append(step(target, "s_wait_kmcnt", 0))
    reads = (("s_or_b32", _ID_X, 0), ("s_and_b32", _IDS_Y_AND_Z, 0xFFFF), ("s_lshr_b32", _IDS_Y_AND_Z, 16))
    wanted = (read for read, is_wanted in zip(reads, descriptor.workgroup_ids, strict=True) if is_wanted)
    for number, (name, ids, operand) in enumerate(wanted, start=descriptor.user_sgpr_count):
        steps.append(step(target, name, Operand(Kind.SGPR, number), ids, operand))
    return steps
