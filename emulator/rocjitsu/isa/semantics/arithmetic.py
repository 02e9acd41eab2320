"""Integer arithmetic.

See the pseudocode in chapter 12 of the CDNA4 manual and chapter 15 of the CDNA5 manual.
"""

from functools import partial, reduce
from operator import add as plus

from rocjitsu.ir import pairs
from rocjitsu.ir.values import I16, I32, I64, SIGNED, U16, U32, U64, UNSIGNED, Int, IntT, Mask, where
from rocjitsu.ir.vectors import halves, join
from rocjitsu.isa.semantics.alu import pack, packed, scalar, vector
from rocjitsu.isa.semantics.modifiers import HighHalf

SHORTS = (U16, I16)
DWORDS = (U32, I32)


def widen(value: Int) -> Int:
    """The same number in the type of twice the width."""
    return value.to((SIGNED if value.signed else UNSIGNED)[2 * value.bits])


@vector("v_add_{t}", over=(U16, U32, I32))
@vector("v_add_{t}", over=(I16,), high_half=HighHalf.KEPT)
@packed("v_pk_add_{t}", over=SHORTS)
def add(a: IntT, b: IntT, *, clamp: bool) -> IntT:
    return a.intrinsic(f"{a.sign}add.sat", b) if clamp else a + b


@vector("v_sub_{t}", over=(U16, U32, I32))
@vector("v_sub_{t}", over=(I16,), high_half=HighHalf.KEPT)
@packed("v_pk_sub_{t}", over=SHORTS)
def subtract(a: IntT, b: IntT, *, clamp: bool) -> IntT:
    return a.intrinsic(f"{a.sign}sub.sat", b) if clamp else a - b


@vector("v_subrev_{t}", over=(U16, U32))
def subtract_reversed(a: IntT, b: IntT, *, clamp: bool) -> IntT:
    return subtract(b, a, clamp=clamp)


@scalar("s_add_u32")
@vector("v_add_co_u32")
def add_with_carry_out(a: U32, b: U32, *, clamp: bool) -> tuple[U32, Mask]:
    return add(a, b, clamp=clamp), a + b < a


@scalar("s_sub_u32")
@vector("v_sub_co_u32")
def subtract_with_borrow_out(a: U32, b: U32, *, clamp: bool) -> tuple[U32, Mask]:
    return subtract(a, b, clamp=clamp), a < b


@vector("v_subrev_co_u32")
def subtract_reversed_with_borrow_out(a: U32, b: U32, *, clamp: bool) -> tuple[U32, Mask]:
    return subtract_with_borrow_out(b, a, clamp=clamp)


@vector("v_addc_co_u32")
def add_with_carry(a: U32, b: U32, carry: Mask, *, clamp: bool) -> tuple[U32, Mask]:
    total = pairs.plus_carry(a + b, carry)
    carry_out = ((a & b) | ((a | b) & ~total)).view(I32) < 0
    return where(~carry_out, total, -1) if clamp else total, carry_out


@vector("v_subb_co_u32")
def subtract_with_borrow(a: U32, b: U32, borrow: Mask, *, clamp: bool) -> tuple[U32, Mask]:
    difference = a - b - borrow.to(U32)
    borrow_out = ((~a & b) | (~(a ^ b) & difference)).view(I32) < 0
    return where(~borrow_out, difference, 0) if clamp else difference, borrow_out


@vector("v_subbrev_co_u32")
def subtract_reversed_with_borrow(a: U32, b: U32, borrow: Mask, *, clamp: bool) -> tuple[U32, Mask]:
    return subtract_with_borrow(b, a, borrow, clamp=clamp)


@scalar("s_addc_u32")
def add_with_scc(a: U32, b: U32, *, scc: Mask) -> tuple[U32, Mask]:
    return add_with_carry(a, b, scc, clamp=False)


@scalar("s_subb_u32")
def subtract_with_scc(a: U32, b: U32, *, scc: Mask) -> tuple[U32, Mask]:
    return subtract_with_borrow(a, b, scc, clamp=False)


@scalar("s_add_i32")
def add_with_overflow(a: I32, b: I32) -> tuple[I32, Mask]:
    total = a + b
    return total, ((a ^ total) & (b ^ total)) < 0


@scalar("s_sub_i32")
def subtract_with_overflow(a: I32, b: I32) -> tuple[I32, Mask]:
    difference = a - b
    return difference, ((a ^ b) & (a ^ difference)) < 0


@scalar("s_addk_i32")
def add_in_place(a: I32, *, old: I32) -> tuple[I32, Mask]:
    return add_with_overflow(old, a)


@scalar("s_add_nc_u64")
def add_wide(a: U64, b: U64) -> U64:
    return a + b


@scalar("s_sub_nc_u64")
def subtract_wide(a: U64, b: U64) -> U64:
    return a - b


@vector("v_add_nc_u64")
def add_pairs(a: U64, b: U64, *, clamp: bool) -> U64:
    return add(a, b, clamp=True) if clamp else pairs.add(a, b)


@vector("v_sub_nc_u64")
def subtract_pairs(a: U64, b: U64, *, clamp: bool) -> U64:
    return subtract(a, b, clamp=clamp)


@vector("v_add3_u32")
def add_three(a: U32, b: U32, c: U32) -> U32:
    return a + b + c


@vector("v_xad_u32")
def xor_then_add(a: U32, b: U32, c: U32) -> U32:
    return (a ^ b) + c


@vector("v_add_lshl_u32")
def add_then_shift(a: U32, b: U32, distance: U32) -> U32:
    return (a + b) << distance


@vector("v_lshl_add_u32")
def shift_then_add(a: U32, distance: U32, c: U32) -> U32:
    return (a << distance) + c


@vector("v_lshl_add_u64")
def shift_then_add_wide(a: U64, distance: U32, c: U64) -> U64:
    return pairs.add(pairs.shift_left(a, distance & 7), c)


def shift_then_add_with_carry_out(a: U32, b: U32, *, distance: int) -> tuple[U32, Mask]:
    low, high = halves((a.to(U64) << distance) + b.to(U64))
    return low, high != 0


for _distance in range(1, 5):
    scalar(f"s_lshl{_distance}_add_u32")(partial(shift_then_add_with_carry_out, distance=_distance))


@scalar("s_abs_i32", nonzero=True)
def absolute(a: I32) -> I32:
    return where(a < 0, -a, a)


@scalar("s_absdiff_i32", nonzero=True)
def absolute_of_difference(a: I32, b: I32) -> I32:
    return absolute(a - b)


@scalar("s_mul_{t}", over=(I32, U64))
@vector("v_mul_lo_{t}", over=[U32])
@vector("v_mul_{t}", over=[U64])
def multiply(a: IntT, b: IntT) -> IntT:
    return a * b


@vector("v_mul_lo_u16")
@packed("v_pk_mul_lo_u16")
def multiply_shorts(a: U16, b: U16, *, clamp: bool) -> U16:
    return multiply_add(a, b, U16(0), clamp=clamp)


@scalar("s_mulk_i32")
def multiply_in_place(a: I32, *, old: I32) -> I32:
    return old * a


@scalar("s_mul_hi_{t}", over=DWORDS)
@vector("v_mul_hi_{t}", over=DWORDS)
def multiply_high(a: IntT, b: IntT) -> IntT:
    return ((widen(a) * widen(b)) >> 32).to(type(a))


@vector("v_mad_legacy_{t}", over=SHORTS)
@vector("v_mad_{t}", over=SHORTS, high_half=HighHalf.KEPT)
@packed("v_pk_mad_{t}", over=SHORTS)
def multiply_add(a: IntT, b: IntT, c: IntT, *, clamp: bool) -> IntT:
    return (widen(a) * widen(b) + widen(c)).saturate(type(a)) if clamp else a * b + c


@vector("v_mad_u32")
def multiply_add_dwords(a: U32, b: U32, c: U32) -> U32:
    return a * b + c


def multiply_add_24(a: IntT, b: IntT, c: IntT, *, clamp: bool) -> IntT:
    return multiply_add(a.field(0, 24), b.field(0, 24), c, clamp=clamp)


def multiply_24(a: IntT, b: IntT, *, clamp: bool) -> IntT:
    return multiply_add_24(a, b, a.of(0), clamp=clamp)


def multiply_high_24(a: IntT, b: IntT) -> IntT:
    return multiply_high(a.field(0, 24), b.field(0, 24))


for _kind, _suffix in ((U32, "u32_u24"), (I32, "i32_i24")):
    vector(f"v_mad_{_suffix}", over=[_kind])(multiply_add_24)
    vector(f"v_mul_{_suffix}", over=[_kind])(multiply_24)
    vector(f"v_mul_hi_{_suffix}", over=[_kind])(multiply_high_24)


@vector("v_mad_u32_u16")
def multiply_add_unsigned_shorts(a: U16, b: U16, c: U32, *, clamp: bool) -> U32:
    return add(a.to(U32) * b.to(U32), c, clamp=clamp)


@vector("v_mad_i32_i16")
def multiply_add_signed_shorts(a: I16, b: I16, c: I32, *, clamp: bool) -> I32:
    return add(a.to(I32) * b.to(I32), c, clamp=clamp)


@vector("v_mad_u64_u32")
def multiply_add_unsigned_wide(a: U32, b: U32, c: U64, *, clamp: bool) -> tuple[U64, Mask]:
    product = pairs.multiply(a, b).view(U64)
    total = pairs.add(product, c)
    # A product's high half is at most 2 ** 32 - 2, so the high halves alone tell whether the sum wrapped.
    return add(product, c, clamp=True) if clamp else total, halves(total)[1] < halves(c)[1]


@vector("v_mad_i64_i32")
def multiply_add_signed_wide(a: I32, b: I32, c: I64, *, clamp: bool) -> tuple[I64, Mask]:
    product = pairs.multiply(a, b).view(I64)
    total = pairs.add(product, c)
    # The carry is bit 64 of the exact sum, which is its sign.
    x, y, z = (halves(term)[1].view(I32) for term in (product, c, total))
    return add(product, c, clamp=True) if clamp else total, ((x & y) | ((x ^ y) & z)) < 0


@vector("v_mad_nc_u64_u32")
def multiply_add_unsigned_without_carry(a: U32, b: U32, c: U64, *, clamp: bool) -> U64:
    return multiply_add_unsigned_wide(a, b, c, clamp=clamp)[0]


@vector("v_mad_nc_i64_i32")
def multiply_add_signed_without_carry(a: I32, b: I32, c: I64, *, clamp: bool) -> I64:
    return multiply_add_signed_wide(a, b, c, clamp=clamp)[0]


@vector("v_min_{t}", over=(*SHORTS, *DWORDS, U64, I64))
@packed("v_pk_min_{t}", over=SHORTS)
def minimum(a: IntT, b: IntT) -> IntT:
    return a.min(b)


@vector("v_max_{t}", over=(*SHORTS, *DWORDS, U64, I64))
@packed("v_pk_max_{t}", over=SHORTS)
def maximum(a: IntT, b: IntT) -> IntT:
    return a.max(b)


@scalar("s_min_{t}", over=DWORDS)
def minimum_and_whether_first(a: IntT, b: IntT) -> tuple[IntT, Mask]:
    return a.min(b), a < b


@scalar("s_max_{t}", over=DWORDS)
def maximum_and_whether_first(a: IntT, b: IntT) -> tuple[IntT, Mask]:
    return a.max(b), a >= b


@vector("v_min3_{t}", over=SHORTS + DWORDS, high_half=HighHalf.KEPT)
def minimum_of_three(a: IntT, b: IntT, c: IntT) -> IntT:
    return a.min(b).min(c)


@vector("v_max3_{t}", over=SHORTS + DWORDS, high_half=HighHalf.KEPT)
def maximum_of_three(a: IntT, b: IntT, c: IntT) -> IntT:
    return a.max(b).max(c)


@vector("v_med3_{t}", over=SHORTS + DWORDS, high_half=HighHalf.KEPT)
def median(a: IntT, b: IntT, c: IntT) -> IntT:
    return a.min(b).max(a.max(b).min(c))


@vector("v_minmax_{t}", over=DWORDS)
def minimum_then_maximum(a: IntT, b: IntT, c: IntT) -> IntT:
    return a.min(b).max(c)


@vector("v_maxmin_{t}", over=DWORDS)
def maximum_then_minimum(a: IntT, b: IntT, c: IntT) -> IntT:
    return a.max(b).min(c)


def _rectify(value: IntT, clamp: bool) -> IntT:
    """Apply `clamp` where it means that a negative result becomes zero."""
    return value.max(0) if clamp else value


@packed("v_pk_min3_{t}", over=SHORTS)
def rectified_minimum_of_three(a: IntT, b: IntT, c: IntT, *, clamp: bool) -> IntT:
    return _rectify(minimum_of_three(a, b, c), clamp)


@packed("v_pk_max3_{t}", over=SHORTS)
def rectified_maximum_of_three(a: IntT, b: IntT, c: IntT, *, clamp: bool) -> IntT:
    return _rectify(maximum_of_three(a, b, c), clamp)


@vector("v_add_min_{t}", over=DWORDS)
@packed("v_pk_add_min_{t}", over=SHORTS)
def add_then_minimum(a: IntT, b: IntT, c: IntT, *, clamp: bool) -> IntT:
    return _rectify(add(a, b, clamp=True).min(c), clamp)


@vector("v_add_max_{t}", over=DWORDS)
@packed("v_pk_add_max_{t}", over=SHORTS)
def add_then_maximum(a: IntT, b: IntT, c: IntT, *, clamp: bool) -> IntT:
    return _rectify(add(a, b, clamp=True).max(c), clamp)


def fields(dword: IntT, width: int) -> list[IntT]:
    """The fields of a dword, lowest first, each extended as its type says."""
    return [dword.field(lowest, width) for lowest in range(0, 32, width)]


@vector("v_lerp_u8")
def average_bytes(a: U32, b: U32, rounding: U32) -> U32:
    triples = zip(fields(a, 8), fields(b, 8), fields(rounding, 8), strict=True)
    return pack(*(((x + y + (up & 1)) >> 1).to(UNSIGNED[8]) for x, y, up in triples))


def _sum_of_differences(a: U32, reference: U32, width: int, masked: bool) -> U32:
    """The sum of absolute differences. If `masked`, fields that are zero in the reference do not count."""
    paired = zip(fields(a, width), fields(reference, width), strict=True)
    return reduce(plus, (where((y != 0) | (not masked), x.max(y) - x.min(y), 0) for x, y in paired))


def add_differences(
    a: U32, b: U32, c: U32, *, clamp: bool, width: int = 8, masked: bool = False, shift: int = 0
) -> U32:
    return add(_sum_of_differences(a, b, width, masked) << shift, c, clamp=clamp)


vector("v_sad_u8")(add_differences)
vector("v_sad_hi_u8")(partial(add_differences, shift=16))
vector("v_sad_u16")(partial(add_differences, width=16))
vector("v_sad_u32")(partial(add_differences, width=32))
vector("v_msad_u8")(partial(add_differences, masked=True))


def _sliding_differences(window: U64, reference: U32, masked: bool) -> list[U32]:
    return [_sum_of_differences((window >> (8 * step)).to(U32), reference, 8, masked) for step in range(4)]


def add_sliding_differences_packed(window: U64, b: U32, c: U64, *, clamp: bool, masked: bool) -> U64:
    differences = enumerate(_sliding_differences(window, b, masked))
    sums = [add(part.to(U16), (c >> (16 * step)).to(U16), clamp=clamp) for step, part in differences]
    return join(pack(*sums[:2]), pack(*sums[2:]))


vector("v_qsad_pk_u16_u8")(partial(add_sliding_differences_packed, masked=False))
vector("v_mqsad_pk_u16_u8")(partial(add_sliding_differences_packed, masked=True))


@vector("v_mqsad_u32_u8")
def add_sliding_differences(window: U64, b: U32, sums: list[U32], *, clamp: bool) -> list[U32]:
    paired = zip(_sliding_differences(window, b, masked=True), sums, strict=True)
    return [add(difference, total, clamp=clamp) for difference, total in paired]
