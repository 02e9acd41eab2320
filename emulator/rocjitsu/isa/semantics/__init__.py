"""What each instruction does, written once for every target and wave size.

`wave` is the machine that definitions act on, and `alu` turns a plain function of its operands into one.
"""

from rocjitsu.isa.semantics import (
    arithmetic,
    bitwise,
    buffers,
    comparison,
    control,
    conversion,
    division,
    dot_products,
    flat,
    floating,
    lanes,
    lds,
    matrices,
    scalar_memory,
    transcendental,
)
from rocjitsu.isa.semantics.definitions import DEFINITIONS

__all__ = [
    "DEFINITIONS",
    "arithmetic",
    "bitwise",
    "buffers",
    "comparison",
    "control",
    "conversion",
    "division",
    "dot_products",
    "flat",
    "floating",
    "lanes",
    "lds",
    "matrices",
    "scalar_memory",
    "transcendental",
]
