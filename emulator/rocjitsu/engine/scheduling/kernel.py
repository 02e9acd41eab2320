"""A kernel as the engine knows it: how its waves start, and its threaded code."""

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from rocjitsu.code.descriptor import DESCRIPTOR_BYTES, KernelDescriptor
from rocjitsu.engine.abi.state import MAX_USER_SGPRS, SCRATCH_BUFFER
from rocjitsu.engine.instrumentation.plugins import InstrumentedKernel, PluginFactory, attach
from rocjitsu.engine.jit.code_cache import CodeCache
from rocjitsu.engine.jit.promotion import Promoter
from rocjitsu.engine.jit.threaded_code import BlockKey, ThreadedCode
from rocjitsu.engine.launch import Launch
from rocjitsu.engine.scheduling.geometry import WaveShape
from rocjitsu.engine.scheduling.wave_loop import WaveStartup, run_workgroups
from rocjitsu.isa.semantics.mode import DX10_CLAMP, DYNAMIC_VGPRS, FP16_OVERFLOW, IEEE
from rocjitsu.memory.address_space import AddressSpace, BadAddress

# The buffer resource of scratch: swizzled, without a limit, and over 64 lanes that add their own number.
_SCRATCH_RESOURCE = (SCRATCH_BUFFER | (1 << 63), 0xFFFF_FFFF | (3 << 53) | (1 << 55))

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

_RunWorkgroups = ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64)


def _initial_mode(descriptor: KernelDescriptor) -> int:
    flags = {
        DX10_CLAMP: descriptor.dx10_clamp,
        IEEE: descriptor.ieee_mode,
        FP16_OVERFLOW: descriptor.fp16_overflow,
        DYNAMIC_VGPRS: descriptor.dynamic_vgprs,
    }
    return descriptor.float_mode | sum(bit for bit, is_set in flags.items() if is_set)


class RunnableKernel:
    """The kernel whose descriptor is at an address of one process."""

    def __init__(
        self, cache: CodeCache, space: AddressSpace, address: int, make_plugins: PluginFactory
    ) -> None:
        self.space, self.address = space, address
        self.target = cache.target
        self._encoded = space.read(address, DESCRIPTOR_BYTES)
        self.descriptor = descriptor = KernelDescriptor.parse(self._encoded, cache.target)
        self.lanes = descriptor.wave_size
        self.wave_shape = WaveShape(self.lanes, descriptor.vgpr_count, cache.target.lds_bytes)
        self.mode = _initial_mode(descriptor)
        entry = address + descriptor.entry_offset + descriptor.prologue_bytes
        self.entry = BlockKey(entry % (1 << 64), self.mode)
        self.code = ThreadedCode(space, cache, self.lanes, self.entry)
        self.plugins = make_plugins(InstrumentedKernel(space, address, descriptor, cache, self.code))
        attach(self.plugins, self.code, cache.library)
        self.promoter = Promoter(cache.library, self.code, cache.promote_after)

        wanted = [(layout, values) for flag, layout, values in _USER_SGPRS if getattr(descriptor, flag)]
        self._user_layout = struct.Struct("<" + "".join(layout for layout, _ in wanted))
        self._user_values = [values for _, values in wanted]
        startup = WaveStartup(
            self.lanes,
            descriptor.user_sgpr_count,
            descriptor.workgroup_ids,
            descriptor.workgroup_info,
            descriptor.private_segment,
            descriptor.workitem_dimensions,
            ids_in_ttmps=cache.target.has_architected_sgprs,
            named_barriers=descriptor.named_barriers,
        )
        self.run_workgroups = _RunWorkgroups(cache.library.address(run_workgroups(startup)))
        self.instructions_per_workgroup: float | None = None  # in its last dispatch

    def is_loaded(self) -> bool:
        """Whether the kernel's descriptor is still in memory."""
        try:
            return self.space.read(self.address, DESCRIPTOR_BYTES) == self._encoded
        except BadAddress:
            return False

    def matches_memory(self) -> bool:
        return self.is_loaded() and self.code.matches_memory()

    def prepare(self, dispatch: Any, launch: Launch) -> None:
        """Fill in the kernel's part of a `DispatchState`."""
        code = self.code
        dispatch.entry, dispatch.mode = code.entry_slot(), self.mode
        dispatch.jump_table, dispatch.block_counters = code.jump_table, code.block_counters
        registers = self._user_layout.pack(
            *[value for values in self._user_values for value in values(launch)]
        )
        if dwords := self.descriptor.preload_dwords:
            registers += self.space.read(launch.kernarg + 4 * self.descriptor.preload_offset, 4 * dwords)
        ctypes.memmove(dispatch.user_sgprs, registers, min(len(registers), 4 * MAX_USER_SGPRS))
