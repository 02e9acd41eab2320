"""Where the registers of some kernels go on the target, and which are left for temporaries."""

from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.code.descriptor import KernelDescriptor
from rocjitsu.code.flow import Block
from rocjitsu.isa.effects import AGPRS, FIRST_BIT, SGPRS, VGPRS, registers
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Kind, Register
from rocjitsu.isa.selectors import VGPR_COUNT

_AVAILABLE = SGPRS | registers(Kind.VGPR, 0, VGPR_COUNT)


def extent(chosen: int, kind: Kind) -> int:
    """How many registers of a kind there are up to the last in a set."""
    whole = {Kind.SGPR: SGPRS, Kind.AGPR: AGPRS, Kind.VGPR: VGPRS}[kind]
    return ((chosen & whole) >> FIRST_BIT[kind]).bit_length()


class Allocation(NamedTuple):
    used: int  # on the source
    first_agpr: int

    @classmethod
    def of(cls, source: Target, blocks: Sequence[Block], kernels: Sequence[KernelDescriptor]) -> "Allocation":
        used, is_indexed = registers(Kind.VGPR, 0), False
        for reads, writes, inexact, _ in (block.summary for block in blocks):
            used |= reads | writes
            is_indexed |= inexact
        for kernel in kernels if is_indexed else ():  # M0 may lead to any that the kernel was given
            used |= registers(Kind.SGPR, 0, Register.FLAT_SCRATCH) | registers(
                Kind.VGPR, 0, kernel.accum_offset
            )
            if used & AGPRS:
                used |= registers(Kind.AGPR, 0, max(kernel.vgprs(source) - kernel.accum_offset, 0))
        if not used & AGPRS:
            return cls(used, 0)
        # AGPRs start at ACCUM_OFFSET, unless they fit only if the unused VGPRs below it are left out.
        offset = min(max(kernel.accum_offset for kernel in kernels), VGPR_COUNT - extent(used, Kind.AGPR))
        return cls(used, max(offset, extent(used, Kind.VGPR)))

    def folded(self, chosen: int) -> int:
        """A set of the source's registers as one of the target's."""
        agprs = (chosen & self.used & AGPRS) >> FIRST_BIT[Kind.AGPR]
        return chosen & self.used & ~AGPRS | agprs << FIRST_BIT[Kind.VGPR] + self.first_agpr

    def besides(self, chosen: int) -> int:
        """The target's registers that hold none of some of the source's."""
        return _AVAILABLE & ~self.folded(chosen)

    @property
    def vgprs(self) -> int:
        return extent(self.folded(self.used), Kind.VGPR)

    def first_to_overflow(self, blocks: Sequence[Block]) -> int | None:
        """The PC of an instruction whose registers lie beyond the target's."""
        steps = (step for block in blocks for step in block.steps) if self.vgprs > VGPR_COUNT else ()
        for step in steps:
            if extent(self.folded(step.effects.reads | step.effects.writes), Kind.VGPR) > VGPR_COUNT:
                return step.pc
        return None
