"""64-bit arithmetic done on 32-bit halves.

A GPU keeps the halves of a lane's number in two registers. Working on them as they lie is quicker
than interleaving them for the host's 64-bit instructions and separating them again.
"""

from rocjitsu.ir.values import I32, I64, U32, U64, Int, IntT, Mask, where
from rocjitsu.ir.vectors import concatenate, halves, has_mask_registers, join, opaque


def plus_carry(a: U32, carry: Mask) -> U32:
    """LLVM would turn the mask into numbers, where AVX-512 can add under it in one step."""
    if carry.lanes and has_mask_registers():
        return where(carry, a + concatenate([opaque(U32(1).spread(16))] * (carry.lanes // 16)), a)
    return a + carry.to(U32)


def add(a: IntT, b: IntT) -> IntT:
    (a_low, a_high), (b_low, b_high) = halves(a), halves(b)
    low = a_low + b_low
    return join(low, plus_carry(a_high + b_high, low < a_low)).view(type(a))


def multiply(a: Int, b: Int) -> Int:
    """The whole product of two dwords."""
    wide = I64 if a.signed else U64
    return join((a * b).view(U32), ((a.to(wide) * b.to(wide)) >> 32).to(U32)).view(wide)


def deciding_halves(a: Int, b: Int) -> tuple[U32, U32]:
    """Two dwords that compare as the numbers do."""
    (a_low, a_high), (b_low, b_high) = halves(a), halves(b)
    tied, sign = a_high == b_high, (1 << 31) if a.signed else 0
    return where(tied, a_low, a_high ^ sign), where(tied, b_low, b_high ^ sign)


def shift_left(a: IntT, distance: U32) -> IntT:
    low, high = halves(a)
    near = (distance & 32) == 0
    shifted = low << distance
    low, high = where(near, shifted, 0), where(near, high.intrinsic("fshl", low, distance), shifted)
    return join(low, high).view(type(a))


def shift_right(a: IntT, distance: U32) -> IntT:
    low, high = halves(a)
    near = (distance & 32) == 0
    shifted = (high.view(I32 if a.signed else U32) >> distance).view(U32)
    fill = (high.view(I32) >> 31).view(U32) if a.signed else U32(0)
    low, high = where(near, high.intrinsic("fshr", low, distance), shifted), where(near, shifted, fill)
    return join(low, high).view(type(a))
