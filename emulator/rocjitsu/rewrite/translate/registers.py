"""Where the registers of some kernels go on the target, and which are left for temporaries."""

from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.code.blocks import BasicBlock
from rocjitsu.code.descriptor import KernelDescriptor
from rocjitsu.isa.effects import AGPRS, FIRST_BIT, SGPRS, registers
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind, Register
from rocjitsu.isa.selectors import VGPR_COUNT
from rocjitsu.rewrite.register_sets import extent

_AVAILABLE = SGPRS | registers(Kind.VGPR, 0, VGPR_COUNT)


class RegisterMap(NamedTuple):
    """Registers keep their numbers, except that AGPRs become VGPRs on a target that has none."""

    used: int  # on the source
    first_agpr: int | None  # the VGPR that stands for a0, if the AGPRs move

    @classmethod
    def of(
        cls, target: Target, blocks: Sequence[BasicBlock], kernels: Sequence[KernelDescriptor]
    ) -> "RegisterMap":
        used = _used_by(blocks, kernels)
        if target.has_agprs or not (used & AGPRS):
            return cls(used, None)
        # AGPRs start at ACCUM_OFFSET, unless they fit only if the unused VGPRs below it are left out.
        offset = min(max(kernel.accum_offset for kernel in kernels), VGPR_COUNT - extent(used, Kind.AGPR))
        return cls(used, max(offset, extent(used, Kind.VGPR)))

    def on_target(self, chosen: int) -> int:
        """The target's registers that hold a set of the source's."""
        chosen &= self.used
        if self.first_agpr is None:
            return chosen
        agprs = (chosen & AGPRS) >> FIRST_BIT[Kind.AGPR]
        return (chosen & ~AGPRS) | (agprs << (FIRST_BIT[Kind.VGPR] + self.first_agpr))

    def besides(self, chosen: int) -> int:
        """The target's registers that hold none of a set of the source's."""
        return _AVAILABLE & ~self.on_target(chosen)

    @property
    def vgprs(self) -> int:
        """How many VGPRs the kernels need on the target, without temporaries."""
        return extent(self.on_target(self.used), Kind.VGPR)

    def first_to_overflow(self, blocks: Sequence[BasicBlock]) -> int | None:
        """The PC of an instruction whose registers lie beyond the target's."""
        for op in (op for block in blocks for op in block.ops):
            if extent(self.on_target(op.effects.reads | op.effects.writes), Kind.VGPR) > VGPR_COUNT:
                return op.pc
        return None


def _used_by(blocks: Sequence[BasicBlock], kernels: Sequence[KernelDescriptor]) -> int:
    """The registers that the blocks of some kernels may read or write."""
    used = registers(Kind.VGPR, 0)
    for block in blocks:
        used |= block.summary.reads | block.summary.writes
    if any(block.summary.hides_registers for block in blocks):  # M0 may index any register that a kernel has.
        used |= registers(Kind.SGPR, 0, Register.FLAT_SCRATCH)
        for kernel in kernels:
            used |= registers(Kind.VGPR, 0, kernel.accum_offset)
            if used & AGPRS:
                used |= registers(Kind.AGPR, 0, max(kernel.vgpr_count - kernel.accum_offset, 0))
    return used
