"""Launch a code object's kernels on NumPy arrays, in this process and with no ROCm. See docs/direct.md."""

from rocjitsu.code.reading import BadCode
from rocjitsu.direct.program import KernelFault, Program, load

__all__ = ["BadCode", "KernelFault", "Program", "load"]
