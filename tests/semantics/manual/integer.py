"""The vector ALU's integer instructions."""

import operator
from functools import partial

from semantics.manual.table import each, means
from semantics.numbers import Integer

ORDERINGS = {name: getattr(operator, name) for name in ("lt", "eq", "le", "gt", "ge")}
SMALL = "u16 i16 u32 i32"
saturating = partial(means, saturates=True)


def carried(total):
    return total, not 0 <= total < (1 << 32)


def first(bits, value):
    """The place of the first such bit in a string of them."""
    return bits.find(str(value))


def binary(value, width):
    return f"{value % (1 << width):0{width}b}"


def first_unlike_sign(value, width):
    return first(binary(value, width), int(value >= 0))


def field(value, width, signed):
    return Integer(width, signed).decode(value) if width else 0


saturating("v_add_{t} v_add_nc_{t}", "{t} = {t} {t}", operator.add, f"{SMALL} u64")
saturating("v_sub_{t} v_sub_nc_{t}", "{t} = {t} {t}", operator.sub, f"{SMALL} u64")
saturating("v_subrev_{t} v_subrev_nc_{t}", "{t} = {t} {t}", lambda a, b: b - a, "u16 u32")
saturating("v_add_co_u32", "u32 mask = u32 u32", lambda a, b: carried(a + b))
saturating("v_sub_co_u32", "u32 mask = u32 u32", lambda a, b: carried(a - b))
saturating("v_subrev_co_u32", "u32 mask = u32 u32", lambda a, b: carried(b - a))
saturating("v_addc_co_u32 v_add_co_ci_u32", "u32 mask = u32 u32 mask", lambda a, b, c: carried(a + b + c))
saturating("v_subb_co_u32 v_sub_co_ci_u32", "u32 mask = u32 u32 mask", lambda a, b, c: carried(a - b - c))
saturating(
    "v_subbrev_co_u32 v_subrev_co_ci_u32", "u32 mask = u32 u32 mask", lambda a, b, c: carried(b - a - c)
)
means("v_add3_u32", "u32 = u32 u32 u32", lambda a, b, c: a + b + c)
means("v_xad_u32", "u32 = u32 u32 u32", lambda a, b, c: (a ^ b) + c)
means("v_add_lshl_u32", "u32 = u32 u32 u5", lambda a, b, n: (a + b) << n)
means("v_lshl_add_u32", "u32 = u32 u5 u32", lambda a, n, c: (a << n) + c)
means("v_lshl_add_u64", "u64 = u64 u3 u64", lambda a, n, c: (a << n) + c if n <= 4 else None)

saturating("v_mul_lo_u16", "u16 = u16 u16", operator.mul)
means("v_mul_lo_u32", "u32 = u32 u32", operator.mul)
means("v_mul_u64", "u64 = u64 u64", operator.mul)
means("v_mad_u32", "u32 = u32 u32 u32", lambda a, b, c: a * b + c)
means("v_mul_hi_{t}", "{t} = {t} {t}", lambda a, b: (a * b) >> 32, "u32 i32")
saturating("v_mad_{t} v_mad_legacy_{t}", "{t} = {t} {t} {t}", lambda a, b, c: a * b + c, "u16 i16")
for s in "ui":
    saturating(f"v_mul_{s}32_{s}24", f"{s}32 = {s}24 {s}24", operator.mul)
    means(f"v_mul_hi_{s}32_{s}24", f"{s}32 = {s}24 {s}24", lambda a, b: (a * b) >> 32)
    saturating(f"v_mad_{s}32_{{t}}", f"{s}32 = {{t}} {{t}} {s}32", lambda a, b, c: a * b + c, f"{s}16 {s}24")
    saturating(f"v_mad_nc_{s}64_{s}32", f"{s}64 = {s}32 {s}32 {s}64", lambda a, b, c: a * b + c)
    saturating(
        f"v_mad_{s}64_{s}32 v_mad_co_{s}64_{s}32",
        f"{s}64 mask = {s}32 {s}32 {s}64",
        lambda a, b, c: (a * b + c, ((a * b + c) >> 64) & 1),
    )

means("v_min_{t}", "{t} = {t} {t}", min, f"{SMALL} u64 i64")
means("v_max_{t}", "{t} = {t} {t}", max, f"{SMALL} u64 i64")
means("v_min3_{t}", "{t} = {t} {t} {t}", min, SMALL)
means("v_max3_{t}", "{t} = {t} {t} {t}", max, SMALL)
means("v_med3_{t}", "{t} = {t} {t} {t}", lambda *three: sorted(three)[1], SMALL)
means("v_minmax_{t}", "{t} = {t} {t} {t}", lambda a, b, c: max(min(a, b), c), "u32 i32")
means("v_maxmin_{t}", "{t} = {t} {t} {t}", lambda a, b, c: min(max(a, b), c), "u32 i32")

saturating("v_pk_add_{t}", "2{t} = 2{t} 2{t}", each(operator.add), "u16 i16")
saturating("v_pk_sub_{t}", "2{t} = 2{t} 2{t}", each(operator.sub), "u16 i16")
saturating("v_pk_mul_lo_u16", "2u16 = 2u16 2u16", each(operator.mul))
saturating("v_pk_mad_{t}", "2{t} = 2{t} 2{t} 2{t}", each(lambda a, b, c: a * b + c), "u16 i16")
means("v_pk_min_{t}", "2{t} = 2{t} 2{t}", each(min), "u16 i16")
means("v_pk_max_{t}", "2{t} = 2{t} 2{t}", each(max), "u16 i16")
means("v_pk_lshlrev_b16", "2u16 = 2u16 2u16", each(lambda n, a: a << (n % 16)))
means("v_pk_lshrrev_b16", "2u16 = 2u16 2u16", each(lambda n, a: a >> (n % 16)))
means("v_pk_ashrrev_i16", "2i16 = 2u16 2i16", each(lambda n, a: a >> (n % 16)))


def dot(a, b, c):
    return sum(map(operator.mul, a, b), c)


for count, width in ((2, 16), (4, 8), (8, 4)):
    for s in "ui":
        saturating(
            f"v_dot{count}_{s}32_{s}{width}", f"{s}32 = {count}{s}{width} {count}{s}{width} {s}32", dot
        )
    saturating(f"v_dot{count}c_i32_i{width}", f"i32 = {count}i{width} {count}i{width} old:i32", dot)


def differences(a, b, masked=False):
    return sum(abs(x - y) for x, y in zip(a, b, strict=True) if y or not masked)


def sliding(window, b, sums, masked=True):
    return [total + differences(window[n : n + 4], b, masked) for n, total in enumerate(sums)]


saturating("v_sad_u8", "u32 = 4u8 4u8 u32", lambda a, b, c: differences(a, b) + c)
saturating("v_sad_hi_u8", "u32 = 4u8 4u8 u32", lambda a, b, c: (differences(a, b) << 16) + c)
saturating("v_sad_u16", "u32 = 2u16 2u16 u32", lambda a, b, c: differences(a, b) + c)
saturating("v_sad_u32", "u32 = u32 u32 u32", lambda a, b, c: abs(a - b) + c)
saturating("v_msad_u8", "u32 = 4u8 4u8 u32", lambda a, b, c: differences(a, b, masked=True) + c)
saturating("v_qsad_pk_u16_u8", "4u16 = 8u8 4u8 4u16", partial(sliding, masked=False))
saturating("v_mqsad_pk_u16_u8", "4u16 = 8u8 4u8 4u16", sliding)
saturating("v_mqsad_u32_u8", "4u32 = 8u8 4u8 4u32", sliding)
means("v_lerp_u8", "4u8 = 4u8 4u8 4u8", each(lambda a, b, c: (a + b + c % 2) // 2))

means("v_mov_b{n}", "{t} = {t}", int, "u16 u32 u64")
means("v_cndmask_b{n}", "{t} = {t} {t} mask", lambda a, b, second: b if second else a, "u16 u32")
means("v_not_b{n}", "{t} = {t}", operator.invert, "u16 u32")
means("v_and_b{n}", "{t} = {t} {t}", operator.and_, "u16 u32")
means("v_or_b{n}", "{t} = {t} {t}", operator.or_, "u16 u32")
means("v_xor_b{n}", "{t} = {t} {t}", operator.xor, "u16 u32")
means("v_xnor_b32", "u32 = u32 u32", lambda a, b: ~(a ^ b))
means("v_and_or_b32", "u32 = u32 u32 u32", lambda a, b, c: (a & b) | c)
means("v_or3_b32", "u32 = u32 u32 u32", lambda a, b, c: a | b | c)
means("v_xor3_b32", "u32 = u32 u32 u32", lambda a, b, c: a ^ b ^ c)
means("v_lshl_or_b32", "u32 = u32 u5 u32", lambda a, n, c: (a << n) | c)
for width, distance in ((16, "u16"), (32, "u32"), (64, "u32")):
    means(f"v_lshlrev_b{width}", f"u{width} = {distance} u{width}", lambda n, a, w=width: a << (n % w))
    means(f"v_lshrrev_b{width}", f"u{width} = {distance} u{width}", lambda n, a, w=width: a >> (n % w))
    means(f"v_ashrrev_i{width}", f"i{width} = {distance} i{width}", lambda n, a, w=width: a >> (n % w))
means("v_alignbit_b32", "u32 = u32 u32 u16", lambda high, low, n: ((high << 32) | low) >> (n % 32))
means("v_alignbyte_b32", "u32 = u32 u32 u16", lambda high, low, n: ((high << 32) | low) >> (8 * (n % 4)))
means("v_bfm_b32", "u32 = u5 u5", lambda width, lowest: ((1 << width) - 1) << lowest)
means("v_bfe_u32", "u32 = u32 u5 u5", lambda a, lowest, width: field(a >> lowest, width, False))
means("v_bfe_i32", "i32 = i32 u5 u5", lambda a, lowest, width: field(a >> lowest, width, True))
means("v_bfi_b32", "u32 = u32 u32 u32", lambda mask, a, b: (mask & a) | (~mask & b))
means("v_bfrev_b32", "u32 = u32", lambda a: int(binary(a, 32)[::-1], 2))
means("v_bcnt_u32_b32", "u32 = u32 u32", lambda a, b: a.bit_count() + b)
means("v_ffbl_b32 v_ctz_i32_b32", "i32 = u32", lambda a: first(binary(a, 32)[::-1], 1))
means("v_ffbh_u32 v_clz_i32_u32", "i32 = u32", lambda a: first(binary(a, 32), 1))
means("v_ffbh_i32 v_cls_i32", "i32 = i32", partial(first_unlike_sign, width=32))
means("v_mbcnt_lo_u32_b32", "u32 = u32 u32 lane", lambda a, b, lane: (a % 2**lane).bit_count() + b)
means("v_mbcnt_hi_u32_b32", "u32 = u32 u32 lane", lambda a, b, lane: ((a << 32) % 2**lane).bit_count() + b)
means("v_prng_b32", "u32 = u32", lambda a: (a << 1) ^ (197 if a >> 31 else 0))


def permute(high, low, selectors):
    data = low + high
    choices = data + [0xFF * (data[byte] >> 7) for byte in (1, 3, 5, 7)] + [0]
    return [choices[selector] if selector <= 12 else 0xFF for selector in selectors]


means("v_perm_b32", "4u8 = 4u8 4u8 4u8", permute)

means("v_cvt_i32_i16", "i32 = i16", int)
means("v_cvt_u32_u16", "u32 = u16", int)
means("v_cvt_pk_u16_u32", "2u16 = u32 u32", lambda *pair: [min(x, 0xFFFF) for x in pair])
means("v_cvt_pk_i16_i32", "2i16 = i32 i32", lambda *pair: list(map(Integer(16, True).saturate, pair)))
means("v_sat_pk_u8_i16", "2u8 = 2i16", each(Integer(8, False).saturate))
for s in "ui":
    means(
        f"v_ashr_pk_{s}8_i32",
        f"2{s}8 = i32 i32 u5",
        lambda a, b, n, s=s: [Integer(8, s == "i").saturate(x >> n) for x in (a, b)],
    )

for name, relation in (ORDERINGS | {"ne": operator.ne, "f": lambda a, b: 0, "t": lambda a, b: 1}).items():
    means(f"v_cmp_{name}_{{t}} v_cmpx_{name}_{{t}}", "mask = {t} {t}", relation, f"{SMALL} u64 i64")


def sum_then(a, b, c, pick, kind):
    return pick(kind.saturate(a + b), c)


def look_up(high, low, indices):
    return [[*low, *high][index] for index in indices]


def look_up_six_bits(high, low, indices):
    return [(((high << 64) | low) >> (6 * index)) & 63 for index in indices]


for stem, pick in (("min", min), ("max", max)):
    means(f"v_pk_{stem}3_{{t}}", "2{t} = 2{t} 2{t} 2{t}", each(pick), "u16 i16", rectifies=True)
    for t in ("u16", "i16", "u32", "i32"):
        function = partial(sum_then, pick=pick, kind=Integer(int(t[1:]), t[0] == "i"))
        means(f"v_add_{stem}_{t}", f"{t} = {t} {t} {t}", function, rectifies=True)
        means(f"v_pk_add_{stem}_{t}", f"2{t} = 2{t} 2{t} 2{t}", each(function), rectifies=True)
means("v_sat_pk4_i4_i8", "4i4 = 4i8", each(Integer(4, True).saturate))
means("v_sat_pk4_u4_u8", "4u4 = 4u8", each(Integer(4, False).saturate))
means("v_perm_pk16_b4_u4", "16u4 = 8u4 8u4 16u4", look_up)
means("v_perm_pk16_b6_u4", "16u6 = u32 u64 16u4", look_up_six_bits)
means("v_perm_pk16_b8_u4", "16u8 = 8u8 8u8 16u4", look_up)
means(
    "v_permlane_idx_gen_b32",
    "u32 = u6 u32 lane",
    lambda a, width, lane: ((a & (width - 1)) + (lane & -width)) << 2,
)
