"""How a translated kernel starts on GFX12: its descriptor, and the code that sets its first registers."""

from typing import Any, NamedTuple

from rocjitsu.code.descriptor import KernelDescriptor
from rocjitsu.hardware.chip import ComputeUnit
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind, Register
from rocjitsu.rewrite.fragments import sgpr
from rocjitsu.rewrite.register_sets import extent
from rocjitsu.rewrite.translate.emitted import EmittedOp, assemble
from rocjitsu.rewrite.translate.equivalents import LANES

_SPARE_VGPRS = 36  # for temporaries, and for the granule in which registers are allocated
_VCC_SGPRS = 2
_ID_X, _IDS_Y_AND_Z = sgpr(Register.TTMP0 + 9), sgpr(Register.TTMP0 + 7)
# For each dimension, the instruction that extracts the workgroup's id, and its sources.
_READS_OF_IDS = (
    ("s_or_b32", _ID_X, 0),
    ("s_and_b32", _IDS_Y_AND_Z, 0xFFFF),
    ("s_lshr_b32", _IDS_Y_AND_Z, 16),
)


class Gfx12Startup(NamedTuple):
    """Starts kernels on GFX12, which preloads no arguments and has the workgroup's id in TTMPs."""

    target: Target

    def obstacle(self, descriptor: KernelDescriptor) -> str | None:
        name, lds_bytes = self.target.name, self.target.lds_bytes
        if descriptor.lds_bytes > lds_bytes:
            return f"it needs {descriptor.lds_bytes:,} bytes of LDS, and {name} has {lds_bytes:,}"
        if descriptor.private_segment_buffer or descriptor.flat_scratch_init:
            return f"it sets up its own scratch, which it cannot on {name}"
        if descriptor.workgroup_info:
            return f"it asks for the workgroup info register, whose fields differ on {name}"
        if descriptor.preload_dwords and not descriptor.kernarg_ptr:
            return "it preloads arguments, but does not ask for their address"
        return None

    def needs_wgp_mode(self, workgroup_size: int, vgprs: int) -> bool:
        waves_of_a_simd = -(-workgroup_size // (LANES * ComputeUnit.of(self.target).simds))
        vgprs_of_a_simd = self.target.total_vgprs * self.target.lanes // LANES
        return waves_of_a_simd * (vgprs + _SPARE_VGPRS) > vgprs_of_a_simd

    def prologue(self, descriptor: KernelDescriptor) -> list[EmittedOp]:
        ops = []
        arguments = sgpr(2 * sum((descriptor.dispatch_ptr, descriptor.queue_ptr)), 2)
        for dword in range(descriptor.preload_dwords):
            register, offset = sgpr(_user_sgprs(descriptor) + dword), 4 * (descriptor.preload_offset + dword)
            ops.append(assemble(self.target, "s_load_b32", register, arguments, None, offset=offset))
        if ops:
            ops.append(assemble(self.target, "s_wait_kmcnt", 0))
        reads = (read for read, wanted in zip(_READS_OF_IDS, descriptor.workgroup_ids, strict=True) if wanted)
        for number, (name, ids, operand) in enumerate(reads, start=descriptor.user_sgpr_count):
            ops.append(assemble(self.target, name, sgpr(number), ids, operand))
        return ops

    def describe(
        self, descriptor: KernelDescriptor, metadata: dict[str, Any], used: int, wgp_mode: bool
    ) -> KernelDescriptor:
        vgprs = extent(used, Kind.VGPR)
        if metadata:
            metadata.pop(".agpr_count", None)
            metadata[".vgpr_count"], metadata[".sgpr_count"] = vgprs, extent(used, Kind.SGPR) + _VCC_SGPRS
            metadata[".workgroup_processor_mode"] = int(wgp_mode)
        # Most bits of these two words mean something else on the target.
        cleared = KernelDescriptor(descriptor.bits, self.target).replace(rsrc1=0, rsrc3=0, wave32=False)
        return cleared.with_vgprs(vgprs).replace(
            float_mode=descriptor.float_mode,
            fp16_overflow=descriptor.fp16_overflow,
            wgp_mode=wgp_mode,
            memory_ordered=True,
            forward_progress=True,
            user_sgpr_count=_user_sgprs(descriptor),
            preload_dwords=0,
            preload_offset=0,
        )


def _user_sgprs(descriptor: KernelDescriptor) -> int:
    """How many user SGPRs come before the preloaded arguments."""
    pairs = (descriptor.dispatch_ptr, descriptor.queue_ptr, descriptor.kernarg_ptr, descriptor.dispatch_id)
    return 2 * sum(pairs) + (1 if descriptor.private_segment_size else 0)
