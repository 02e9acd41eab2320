"""The 64 bytes that tell a GPU how to start a kernel's waves."""

import struct
from typing import NamedTuple

from rocjitsu.isa.features import Target

_LAYOUT = struct.Struct("<III4xq20xIIIHH4x")
DESCRIPTOR_BYTES = _LAYOUT.size


def _field(word: int, low: int, width: int = 1) -> int:
    return word >> low & (1 << width) - 1


class KernelDescriptor(NamedTuple):
    lds_bytes: int
    scratch_bytes: int  # for each work-item
    kernarg_bytes: int
    entry_offset: int  # from the descriptor to the first instruction

    vgpr_blocks: int
    sgpr_blocks: int
    accum_offset: int  # GFX9: the register of the unified file that is the first AGPR
    float_mode: int  # the round and denormal modes, as in bits 7:0 of the MODE register
    dx10_clamp: bool  # before GFX12
    ieee_mode: bool  # before GFX12
    fp16_overflow: bool
    wave32: bool

    # The user SGPRs, in the order in which they are loaded.
    user_sgpr_count: int
    private_segment_buffer: bool
    dispatch_ptr: bool
    queue_ptr: bool
    kernarg_ptr: bool
    dispatch_id: bool
    flat_scratch_init: bool
    private_segment_size: bool
    preload_dwords: int
    preload_offset: int  # in dwords

    workgroup_ids: tuple[bool, bool, bool]
    workgroup_info: bool
    private_segment: bool
    workitem_dimensions: int
    dynamic_stack: bool
    dynamic_vgprs: bool  # GFX12
    named_barriers: int  # gfx1250

    @classmethod
    def parse(cls, data: bytes, target: Target | None = None) -> "KernelDescriptor":
        """Only GFX12 needs its `target` given: some of its fields are wider, or new."""
        if len(data) != DESCRIPTOR_BYTES:
            raise ValueError(f"a kernel descriptor has {DESCRIPTOR_BYTES} bytes, not {len(data)}")
        lds, scratch, kernarg, entry, rsrc3, rsrc1, rsrc2, properties, preload = _LAYOUT.unpack(data)
        user_sgpr_bits = (target.max_user_sgprs if target else 16).bit_length()
        # Where the count of user SGPRs needs a sixth bit, the flag that was in that bit has moved.
        dynamic_vgprs = _field(rsrc3, 17) if user_sgpr_bits == 6 else _field(rsrc2, 6)
        return cls(
            lds_bytes=lds,
            scratch_bytes=scratch,
            kernarg_bytes=kernarg,
            entry_offset=entry,
            vgpr_blocks=_field(rsrc1, 0, 6) + 1,
            sgpr_blocks=_field(rsrc1, 6, 4) + 1,
            accum_offset=(_field(rsrc3, 0, 6) + 1) * 4,
            float_mode=_field(rsrc1, 12, 8),
            dx10_clamp=bool(_field(rsrc1, 21)),
            ieee_mode=bool(_field(rsrc1, 23)),
            fp16_overflow=bool(_field(rsrc1, 26)),
            wave32=bool(_field(properties, 10)),
            user_sgpr_count=_field(rsrc2, 1, user_sgpr_bits),
            private_segment_buffer=bool(_field(properties, 0)),
            dispatch_ptr=bool(_field(properties, 1)),
            queue_ptr=bool(_field(properties, 2)),
            kernarg_ptr=bool(_field(properties, 3)),
            dispatch_id=bool(_field(properties, 4)),
            flat_scratch_init=bool(_field(properties, 5)),
            private_segment_size=bool(_field(properties, 6)),
            preload_dwords=_field(preload, 0, 7),
            preload_offset=_field(preload, 7, 9),
            workgroup_ids=(bool(_field(rsrc2, 7)), bool(_field(rsrc2, 8)), bool(_field(rsrc2, 9))),
            workgroup_info=bool(_field(rsrc2, 10)),
            private_segment=bool(_field(rsrc2, 0)),
            workitem_dimensions=min(_field(rsrc2, 11, 2) + 1, 3),
            dynamic_stack=bool(_field(properties, 11)),
            dynamic_vgprs=bool(target and target.has_dynamic_vgprs and dynamic_vgprs),
            named_barriers=min(4 * _field(rsrc3, 14, 3), target.named_barriers if target else 0),
        )

    def has_preload_prologue(self, target: Target) -> bool:
        """Whether its code starts by loading the arguments itself, for firmware that does not."""
        return bool(self.preload_dwords) and target.needs_kernarg_preload_prolog

    def lanes(self, target: Target) -> int:
        return min(target.wave_sizes) if self.wave32 else max(target.wave_sizes)

    def vgprs(self, target: Target) -> int:
        """How many vector registers a wave is given. On GFX9 those from `accum_offset` on are its AGPRs."""
        return self.vgpr_blocks * target.vgpr_encoding_granule * target.lanes // self.lanes(target)

    def sgprs(self, target: Target) -> int:
        """How many scalar registers a wave is given. After GFX9 every wave has them all."""
        return self.sgpr_blocks * 8 if target.allocates_sgprs else 106
