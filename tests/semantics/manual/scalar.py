"""The scalar ALU's integer instructions."""

import operator
from functools import partial

from semantics.manual.integer import ORDERINGS, binary, carried, field, first, first_unlike_sign
from semantics.manual.table import means
from semantics.numbers import Integer

LOGIC = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "andn1": lambda a, b: ~a & b,
    "and_not0": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "and_not1": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "or_not0": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
    "or_not1": lambda a, b: a | ~b,
}


def overflowed(total):
    return total, not -(1 << 31) <= total < (1 << 31)


def nonzero(names, signature, function):
    """SCC tells whether the result is not zero."""
    width = int(signature.split()[0][1:])

    def with_scc(*sources):
        return function(*sources), function(*sources) % (1 << width) != 0

    means(names, signature.replace("=", "scc ="), with_scc)


def quads(value, width):
    return [((value >> lowest) & 15) != 0 for lowest in range(0, width, 4)]


means("s_add_u32 s_add_co_u32", "u32 scc = u32 u32", lambda a, b: carried(a + b))
means("s_sub_u32 s_sub_co_u32", "u32 scc = u32 u32", lambda a, b: carried(a - b))
means("s_addc_u32 s_add_co_ci_u32", "u32 scc = u32 u32 scc", lambda a, b, c: carried(a + b + c))
means("s_subb_u32 s_sub_co_ci_u32", "u32 scc = u32 u32 scc", lambda a, b, c: carried(a - b - c))
means("s_add_i32 s_add_co_i32", "i32 scc = i32 i32", lambda a, b: overflowed(a + b))
means("s_sub_i32 s_sub_co_i32", "i32 scc = i32 i32", lambda a, b: overflowed(a - b))
means("s_addk_i32 s_addk_co_i32", "i32 scc = i16 old:i32", lambda a, old: overflowed(old + a))
means("s_add_nc_u64", "u64 = u64 u64", operator.add)
means("s_sub_nc_u64", "u64 = u64 u64", operator.sub)
for n in range(1, 5):
    means(f"s_lshl{n}_add_u32", "u32 scc = u32 u32", lambda a, b, n=n: carried((a << n) + b))
means("s_mul_{t}", "{t} = {t} {t}", operator.mul, "i32 u64")
means("s_mulk_i32", "i32 = i16 old:i32", operator.mul)
means("s_mul_hi_{t}", "{t} = {t} {t}", lambda a, b: (a * b) >> 32, "u32 i32")
means("s_min_{t}", "{t} scc = {t} {t}", lambda a, b: (min(a, b), a < b), "u32 i32")
means("s_max_{t}", "{t} scc = {t} {t}", lambda a, b: (max(a, b), a >= b), "u32 i32")
nonzero("s_abs_i32", "i32 = i32", abs)
nonzero("s_absdiff_i32", "i32 = i32 i32", lambda a, b: abs(Integer(32, True).decode(a - b)))

means("s_mov_b{n}", "{t} = {t}", int, "u32 u64")
means("s_movk_i32", "i32 = i16", int)
means("s_cmov_b{n}", "{t} = {t} old:{t} scc", lambda a, old, scc: a if scc else old, "u32 u64")
means("s_cmovk_i32", "i32 = i16 old:i32 scc", lambda a, old, scc: a if scc else old)
means("s_cselect_b{n}", "{t} = {t} {t} scc", lambda a, b, scc: a if scc else b, "u32 u64")
means("s_sext_i32_{t}", "i32 = {t}", int, "i8 i16")
means("s_bitreplicate_b64_b32", "u64 = u32", lambda a: int("".join(2 * bit for bit in binary(a, 32)), 2))
for halves in ("ll", "lh", "hl", "hh"):
    low, high = map("lh".index, halves)
    means(f"s_pack_{halves}_b32_b16", "2u16 = 2u16 2u16", lambda a, b, x=low, y=high: [a[x], b[y]])


def define_for_width(w):
    u, i, place = f"u{w}", f"i{w}", f"u{w.bit_length() - 1}"
    for name, operation in LOGIC.items():
        nonzero(f"s_{name}_b{w}", f"{u} = {u} {u}", operation)
    nonzero(f"s_not_b{w}", f"{u} = {u}", operator.invert)
    nonzero(f"s_lshl_b{w}", f"{u} = {u} {place}", operator.lshift)
    nonzero(f"s_lshr_b{w}", f"{u} = {u} {place}", operator.rshift)
    nonzero(f"s_ashr_{i}", f"{i} = {i} {place}", operator.rshift)
    nonzero(f"s_bfe_{u}", f"{u} = {u} 2u16", lambda a, f: field(a >> (f[0] % w), f[1] % 128, False))
    nonzero(f"s_bfe_{i}", f"{i} = {i} 2u16", lambda a, f: field(a >> (f[0] % w), f[1] % 128, True))
    means(f"s_bfm_b{w}", f"{u} = {place} {place}", lambda width, lowest: ((1 << width) - 1) << lowest)
    means(f"s_bitset0_b{w}", f"{u} = {place} old:{u}", lambda n, old: old & ~(1 << n))
    means(f"s_bitset1_b{w}", f"{u} = {place} old:{u}", lambda n, old: old | (1 << n))
    means(f"s_bitcmp0_b{w}", f"scc = {u} {place}", lambda a, n: not ((a >> n) & 1))
    means(f"s_bitcmp1_b{w}", f"scc = {u} {place}", lambda a, n: (a >> n) & 1)
    means(f"s_brev_b{w}", f"{u} = {u}", lambda a: int(binary(a, w)[::-1], 2))
    nonzero(f"s_bcnt0_i32_b{w}", f"i32 = {u}", lambda a: binary(a, w).count("0"))
    nonzero(f"s_bcnt1_i32_b{w}", f"i32 = {u}", int.bit_count)
    means(f"s_ff0_i32_b{w}", f"i32 = {u}", lambda a: first(binary(a, w)[::-1], 0))
    means(f"s_ff1_i32_b{w} s_ctz_i32_b{w}", f"i32 = {u}", lambda a: first(binary(a, w)[::-1], 1))
    means(f"s_flbit_i32_b{w} s_clz_i32_{u}", f"i32 = {u}", lambda a: first(binary(a, w), 1))
    nonzero(
        f"s_wqm_b{w}", f"{u} = {u}", lambda a: sum((15 * on) << (4 * n) for n, on in enumerate(quads(a, w)))
    )
    nonzero(f"s_quadmask_b{w}", f"{u} = {u}", lambda a: sum(on << n for n, on in enumerate(quads(a, w))))


define_for_width(32)
define_for_width(64)
means("s_flbit_i32 s_cls_i32", "i32 = i32", partial(first_unlike_sign, width=32))
means("s_flbit_i32_i64 s_cls_i32_i64", "i32 = i64", partial(first_unlike_sign, width=64))

for name, relation in (ORDERINGS | {"lg": operator.ne}).items():
    means(f"s_cmp_{name}_{{t}}", "scc = {t} {t}", relation, "i32 u32 u64")
    means(f"s_cmpk_{name}_i32", "scc = i32 i16", relation)
    means(f"s_cmpk_{name}_u32", "scc = u32 u16", relation)
