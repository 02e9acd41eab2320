"""AMDGPU's relocations, as "Relocation Records" in LLVM's AMDGPU guide gives them.

Those that lead through the global offset table are left out: only a linker can resolve them.
"""

from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.code import elf
from rocjitsu.code.reading import part


class RelocationType(NamedTuple):
    """How one type of relocation stores an address."""

    size: int
    compute: Callable[[int, int], int]  # the value, from the address with its addend and from the place
    is_dynamic: bool = False  # whether a linked object may leave it to our loader

    def store(self, memory: memoryview, offset: int, address: int, place: int) -> None:
        """Write the value at an offset in some memory. `place` is the address of that offset."""
        value = self.compute(address, place) % (1 << (8 * self.size))
        part(memory, offset, self.size, "a relocation")[:] = value.to_bytes(self.size, "little")


RELOCATION_TYPES = {
    elf.R_AMDGPU_ABS32_LO: RelocationType(4, lambda address, place: address, is_dynamic=True),
    elf.R_AMDGPU_ABS32_HI: RelocationType(4, lambda address, place: address >> 32, is_dynamic=True),
    elf.R_AMDGPU_ABS64: RelocationType(8, lambda address, place: address, is_dynamic=True),
    elf.R_AMDGPU_REL32: RelocationType(4, lambda address, place: address - place),
    elf.R_AMDGPU_REL64: RelocationType(8, lambda address, place: address - place),
    elf.R_AMDGPU_ABS32: RelocationType(4, lambda address, place: address),
    elf.R_AMDGPU_REL32_LO: RelocationType(4, lambda address, place: address - place),
    elf.R_AMDGPU_REL32_HI: RelocationType(4, lambda address, place: (address - place) >> 32),
    elf.R_AMDGPU_RELATIVE64: RelocationType(8, lambda address, place: address, is_dynamic=True),
    elf.R_AMDGPU_REL16: RelocationType(2, lambda address, place: (address - place - 4) // 4),
}
