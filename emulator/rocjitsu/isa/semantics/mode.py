"""The MODE register: how a wave rounds, flushes and clamps.

See the CDNA4 manual, section 3.5, and the CDNA5 manual, section 3.4.3 (both MODE register).
"""

from enum import IntEnum

from rocjitsu.ir.values import F32, Float

DX10_CLAMP = 1 << 8
IEEE = 1 << 9
FP16_OVERFLOW = 1 << 23
GPR_INDEXING = 1 << 27
VECTOR_SKIP = 1 << 28
# No bit of the real register, but a wave's code is translated for it just the same. Only GFX12 has it.
DYNAMIC_VGPRS = 1 << 31
# Exceptions, gfx1250's register banks, prefetching and replay: no definition looks at them.
UNSEEN = (0xFFF << 11) | (7 << 24)


class Rounding(IntEnum):
    """A rounding mode, as the MODE register encodes it."""

    NEAREST_EVEN = 0
    UP = 1
    DOWN = 2
    TOWARD_ZERO = 3


class Mode(int):
    """A value of the MODE register. f32 has fields of its own, and f16 and f64 share theirs."""

    def rounding(self, kind: type[Float]) -> Rounding:
        return Rounding((self >> (0 if kind is F32 else 2)) & 3)

    def flushes_inputs(self, kind: type[Float]) -> bool:
        return not ((self >> (4 if kind is F32 else 6)) & 1)

    def flushes_outputs(self, kind: type[Float]) -> bool:
        return not ((self >> (5 if kind is F32 else 7)) & 1)


USUAL_MODE = Mode(0xF0 | DX10_CLAMP | IEEE)
