"""A kernel as the engine knows it: how its waves start, and its translated code."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from rocjitsu.code.descriptor import DESCRIPTOR_BYTES, KernelDescriptor
from rocjitsu.engine.geometry import WaveShape
from rocjitsu.engine.launch import Launch
from rocjitsu.engine.promotion import Promoter
from rocjitsu.engine.scheduler import Startup, run_group
from rocjitsu.engine.state import MAX_USER_SGPRS, SCRATCH_BUFFER
from rocjitsu.engine.toolkit import Toolkit
from rocjitsu.engine.translation import Place, Translation
from rocjitsu.engine.watching import Watching
from rocjitsu.isa.semantics.mode import DX10_CLAMP, DYNAMIC_VGPRS, FP16_OVERFLOW, IEEE
from rocjitsu.memory.address_space import AddressSpace, BadAddress

# Where the hardware preloads arguments, it skips the code that would load them.
_PRELOAD_PROLOGUE = 256
# Swizzled, without a limit, and interleaved over 64 lanes that add their own number.
_SCRATCH_RESOURCE = (SCRATCH_BUFFER | 1 << 63, 0xFFFF_FFFF | 3 << 53 | 1 << 55)

# What a descriptor can ask for in its user SGPRs, in their order: the flag, the layout and the values.
_USER_SGPRS: list[tuple[str, str, Callable[[Launch], tuple[int, ...]]]] = [
    ("private_segment_buffer", "QQ", lambda launch: _SCRATCH_RESOURCE),
    ("dispatch_ptr", "Q", lambda launch: (launch.packet,)),
    ("queue_ptr", "Q", lambda launch: (launch.queue,)),
    ("kernarg_ptr", "Q", lambda launch: (launch.kernarg,)),
    ("dispatch_id", "Q", lambda launch: (launch.dispatch_id,)),
    ("flat_scratch_init", "Q", lambda launch: (SCRATCH_BUFFER,)),
    ("private_segment_size", "I", lambda launch: (launch.scratch_bytes,)),
]

_RunGroup = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64)


class Kernel:
    def __init__(self, toolkit: Toolkit, space: AddressSpace, address: int, watching: Watching) -> None:
        self.space, self.address = space, address
        self.target, self.library = toolkit.target, toolkit.library
        self._encoded = space.read(address, DESCRIPTOR_BYTES)
        self.descriptor = descriptor = KernelDescriptor.parse(self._encoded, toolkit.target)
        self.lanes = descriptor.lanes(toolkit.target)
        self.wave_shape = WaveShape(self.lanes, descriptor.vgprs(toolkit.target), toolkit.target.lds_bytes)
        self.mode = (
            descriptor.float_mode
            | DX10_CLAMP * descriptor.dx10_clamp
            | IEEE * descriptor.ieee_mode
            | FP16_OVERFLOW * descriptor.fp16_overflow
            | DYNAMIC_VGPRS * descriptor.dynamic_vgprs
        )
        has_prologue = descriptor.has_preload_prologue(toolkit.target)
        entry = address + descriptor.entry_offset + _PRELOAD_PROLOGUE * has_prologue
        self.entry = Place(entry % (1 << 64), self.mode)
        self.watchers = watching(self)
        self.translation = Translation(space, toolkit, self.lanes, self.entry, self.watchers)
        self.promoter = Promoter(toolkit.library, self.translation, toolkit.promote_after)

        wanted = [(layout, values) for flag, layout, values in _USER_SGPRS if getattr(descriptor, flag)]
        self._user_layout = struct.Struct("<" + "".join(layout for layout, _ in wanted))
        self._user_values = [values for _, values in wanted]
        startup = Startup(
            self.lanes,
            descriptor.user_sgpr_count,
            descriptor.workgroup_ids,
            descriptor.workgroup_info,
            descriptor.private_segment,
            descriptor.workitem_dimensions,
            ids_in_ttmps=toolkit.target.has_architected_sgprs,
            named_barriers=descriptor.named_barriers,
        )
        self.run_group = _RunGroup(toolkit.library.address(run_group(startup)))
        self.instructions_per_workgroup: float | None = None  # in its last dispatch

    def is_loaded(self) -> bool:
        """Whether its descriptor is still in memory."""
        try:
            return self.space.read(self.address, DESCRIPTOR_BYTES) == self._encoded
        except BadAddress:
            return False

    def matches_memory(self) -> bool:
        return self.is_loaded() and self.translation.matches_memory()

    def prepare(self, dispatch: Any, launch: Launch) -> None:
        """Fill in the kernel's part of a `DispatchState`."""
        translation = self.translation
        dispatch.entry, dispatch.mode = translation.entrance(), self.mode
        dispatch.jump_table, dispatch.heat = translation.jump_table, translation.heat
        registers = self._user_layout.pack(
            *[value for values in self._user_values for value in values(launch)]
        )
        if dwords := self.descriptor.preload_dwords:
            registers += self.space.read(launch.kernarg + 4 * self.descriptor.preload_offset, 4 * dwords)
        ctypes.memmove(dispatch.user_sgprs, registers, min(len(registers), 4 * MAX_USER_SGPRS))
