"""The word in shared memory through which any process wakes the command processor.

A real doorbell, from Linux's `amdkfd/kfd_doorbell.c`, is rung by a plain store, which an emulator cannot see.
The shim rings this one instead, in shim/waiting.c.
"""

import os

from rocjitsu.driver.abi import Struct, ffi
from rocjitsu.memory.shared_memory import SharedMemory

# About what a small kernel takes, and twice what a sleep and a wake-up do.
_SPIN_NANOSECONDS = 60_000


class SharedDoorbell:
    """The emulator's side of the doorbell. The shim expects it at offset 0, so it must be allocated first."""

    def __init__(self, memory: SharedMemory, shim: Struct) -> None:
        offset = memory.allocate(ffi.sizeof("struct doorbell"))
        assert offset == 0
        self._state = ffi.cast("struct doorbell *", memory.base)
        self._shim = shim
        has_spare_core = len(os.sched_getaffinity(0)) > 1
        self._state.spin_nanoseconds = self._spin = _SPIN_NANOSECONDS if has_spare_core else 0

    @property
    def rings(self) -> int:
        rings: int = self._state.rings
        return rings

    def ring(self) -> None:
        self._shim.rocjitsu_ring(self._state)

    def wait(self, seen: int, timeout: float, *, spin: bool) -> None:
        self._shim.rocjitsu_wait_for_ring(self._state, seen, self._spin if spin else 0, int(timeout * 1e9))
