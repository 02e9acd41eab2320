"""Moves, logic, shifts and bit fields.

See the pseudocode in chapter 12 of the CDNA4 manual and chapter 15 of the CDNA5 manual.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from operator import or_

from rocjitsu.ir import pairs
from rocjitsu.ir.arrays import Bitstream
from rocjitsu.ir.control import count, rarely
from rocjitsu.ir.values import F16, I8, I16, I32, I64, U8, U16, U32, U64, Int, IntT, Mask, where
from rocjitsu.ir.vectors import halves, pick_bytes
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics.alu import pack, packed, scalar, vector
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.modifiers import (
    HighHalf,
    apply_register_indexing,
    half_start,
    insert,
    lanes_to_write,
    narrow,
    read_source,
)
from rocjitsu.isa.semantics.wave import Wave
from rocjitsu.isa.traits import Trait

WORDS = (U32, U64)
_CHANGES_EXEC = Trait.READS_EXEC | Trait.WRITES_EXEC | Trait.WRITES_SCC
_SWAPS = Trait.ACCUMULATES | Trait.SWAPS
_FROM_RELATIVE = Trait.READS_M0 | Trait.RELATIVE
_TO_RELATIVE = _FROM_RELATIVE | Trait.PARTIAL_WRITE  # The register that `dst` names may keep its value.

LOGIC: dict[str, Callable[[Int, Int], Int]] = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
}


def logic(a: IntT, b: IntT, *, operation: Callable[[Int, Int], Int]) -> IntT:
    return operation(a, b).view(type(a))


def combine_into_exec(a: IntT, *, wave: Wave, operation: Callable[[Int, Int], Int], saves: bool) -> None:
    before = wave.get(Register.EXEC, type(a))
    after = operation(a, before)
    wave.write("dst", before if saves else after)
    wave.set(Register.EXEC, after)
    wave.set_scc(after != 0)


for _name, _operation in LOGIC.items():
    scalar(f"s_{_name}_b{{n}}", over=WORDS, nonzero=True)(partial(logic, operation=_operation))
    vector(f"v_{_name}_b{{n}}", over=(U16, U32))(partial(logic, operation=_operation))
    for _form, _saves in (("saveexec", True), ("wrexec", False)):
        _body = partial(combine_into_exec, operation=_operation, saves=_saves)
        scalar(f"s_{_name}_{_form}_b{{n}}", over=WORDS, traits=_CHANGES_EXEC)(_body)


@scalar("s_mov_b{n}", over=WORDS)
@scalar("s_movk_{t}", over=[I32])
@vector("v_mov_b{n}", over=(U16, *WORDS))
@vector("v_accvgpr_mov_b32", "v_accvgpr_read_b32", "v_accvgpr_write_b32", over=[U32])
def move(a: IntT) -> IntT:
    return a


@scalar("s_cmov_b{n}", over=WORDS, traits=Trait.PARTIAL_WRITE)
@scalar("s_cmovk_{t}", over=[I32], traits=Trait.PARTIAL_WRITE)
def move_if_scc(a: IntT, *, old: IntT, scc: Mask) -> IntT:
    return where(scc, a, old)


@scalar("s_cselect_b{n}", over=WORDS)
def select_by_scc(a: IntT, b: IntT, *, scc: Mask) -> IntT:
    return where(scc, a, b)


@vector("v_cndmask_b{n}", over=(U16, U32))
def select(a: IntT, b: IntT, second: Mask) -> IntT:
    return where(second, b, a)


@effect("v_pk_mov_b32")
def move_pair(wave: Wave) -> None:
    apply_register_indexing(wave)
    wave.write_dwords("dst", [wave.read(f"src{n}", U32, int(wave.flag("op_sel", n))) for n in range(2)])


@effect("v_swap_b32", traits=_SWAPS)
def swap(wave: Wave) -> None:
    apply_register_indexing(wave)
    first, second = wave.read("dst", U32), wave.read("src0", U32)
    wave.write("dst", second)
    wave.write("src0", first)


@effect("v_swap_b16", traits=_SWAPS)
def swap_halves(wave: Wave) -> None:
    lowest = {"src0": half_start(wave.flag("op_sel", 0)), "dst": half_start(wave.flag("op_sel", 3))}
    values = [narrow(wave.read(role, U32) >> lowest[role], U16) for role in lowest]
    # Each register is read again, as the two halves may be of the same one.
    for role, value in zip(lowest, reversed(values), strict=True):
        wave.write(role, insert(wave.read(role, U32), value, lowest[role]))


def _index_separately(wave: Wave) -> None:
    """Offset the source and the destination by two different fields of M0."""
    m0 = wave.get(Register.M0, U32)
    wave.index("src0", m0.field(0, 10))
    wave.index("dst", m0.field(16, 10))


@effect("s_movrels_b32", "v_movrels_b32", traits=_FROM_RELATIVE, indexed=["src0"], kind=U32)
@effect("s_movrels_b64", traits=_FROM_RELATIVE, indexed=["src0"], kind=U64)
@effect("s_movreld_b32", "v_movreld_b32", traits=_TO_RELATIVE, indexed=["dst"], kind=U32)
@effect("s_movreld_b64", traits=_TO_RELATIVE, indexed=["dst"], kind=U64)
@effect("v_movrelsd_b32", traits=_TO_RELATIVE, indexed=["src0", "dst"], kind=U32)
def move_relative(wave: Wave, indexed: list[str], kind: type[Int]) -> None:
    for role in indexed:
        wave.index(role, wave.get(Register.M0, U32))
    wave.write("dst", read_source(wave, 0, kind), lanes=lanes_to_write(wave))


@effect("s_movrelsd_2_b32", "v_movrelsd_2_b32", traits=_TO_RELATIVE)
def move_relative_separately(wave: Wave) -> None:
    _index_separately(wave)
    move_relative(wave, [], U32)


@effect("v_swaprel_b32", traits=_SWAPS | _TO_RELATIVE)
def swap_relative(wave: Wave) -> None:
    _index_separately(wave)
    swap(wave)


@scalar("s_not_b{n}", over=WORDS, nonzero=True)
@vector("v_not_b{n}", over=(U16, U32))
def invert(a: IntT) -> IntT:
    return ~a


@vector("v_and_or_b32")
def and_then_or(a: U32, b: U32, c: U32) -> U32:
    return (a & b) | c


@vector("v_or3_b32")
def or_three(a: U32, b: U32, c: U32) -> U32:
    return a | b | c


@vector("v_xor3_b32")
def xor_three(a: U32, b: U32, c: U32) -> U32:
    return a ^ b ^ c


@vector("v_bitop3_b{n}", over=(U16, U32), high_half=HighHalf.KEPT)
def by_truth_table(a: IntT, b: IntT, c: IntT, *, wave: Wave) -> IntT:
    def row(inputs: int) -> IntT:
        return (a if inputs & 4 else ~a) & (b if inputs & 2 else ~b) & (c if inputs & 1 else ~c)

    return reduce(or_, (row(inputs) for inputs in range(8) if wave.flag("bitop3", inputs)), a.of(0))


@vector("v_bitop2_b32")  # only as half of a VOPD
def two_by_truth_table(a: U32, b: U32, *, wave: Wave) -> U32:
    return by_truth_table(a, b, U32(0), wave=wave)


@effect("v_perm_pk16_b4_u4", bits=4)
@effect("v_perm_pk16_b6_u4", bits=6)
@effect("v_perm_pk16_b8_u4", bits=8)
def look_up_nibbles(wave: Wave, bits: int) -> None:
    """Look the 16 nibbles of the third source up in a table of 16 entries, which the other two hold."""

    def dwords(role: str) -> list[U32]:
        return halves(wave.read(role, U64)) if wave.operands[role].dwords == 2 else [wave.read(role, U32)]

    table, indices = [*dwords("src1"), *dwords("src0"), U32(0)], Bitstream(dwords("src2"), wave.lanes)
    results = Bitstream.zeros(wave.operands["dst"].dwords, wave.lanes)
    for place in count(16):
        lowest = indices.from_bit(place * 4).field(0, 4) * bits
        entry = U32(0)
        for dword, (low, high) in enumerate(pairwise(table)):
            entry = where((lowest >> 5) == dword, high.intrinsic("fshr", low, lowest), entry)
        results.include(place * bits, entry.field(0, bits))
    wave.write_dwords("dst", results.dwords())


@vector("v_lshl_or_b32")
def shift_then_or(a: U32, distance: U32, c: U32) -> U32:
    return (a << distance) | c


@scalar("s_lshl_b{n}", over=WORDS, nonzero=True)
def shift_left(a: IntT, distance: U32) -> IntT:
    return a << distance


@scalar("s_lshr_b{n}", over=WORDS, nonzero=True)
@scalar("s_ashr_{t}", over=(I32, I64), nonzero=True)
def shift_right(a: IntT, distance: U32) -> IntT:
    return a >> distance


@vector("v_lshlrev_b{n}", over=(U16, U32))
@packed("v_pk_lshlrev_b{n}", over=[U16])
def shift_left_reversed(distance: IntT, a: IntT) -> IntT:
    return a << distance


@vector("v_lshrrev_b{n}", over=(U16, U32))
@vector("v_ashrrev_{t}", over=(I16, I32))
@packed("v_pk_lshrrev_b{n}", over=[U16])
@packed("v_pk_ashrrev_{t}", over=[I16])
def shift_right_reversed(distance: IntT, a: IntT) -> IntT:
    return a >> distance


@vector("v_lshlrev_b64")
def shift_wide_left_reversed(distance: U32, a: U64) -> U64:
    return pairs.shift_left(a, distance)


@vector("v_lshrrev_b{n}", over=[U64])
@vector("v_ashrrev_{t}", over=[I64])
def shift_wide_right_reversed(distance: U32, a: IntT) -> IntT:
    return pairs.shift_right(a, distance)


@vector("v_alignbit_b32")
def align_bits(high: U32, low: U32, distance: U16) -> U32:
    return high.intrinsic("fshr", low, distance.to(U32))


@vector("v_alignbyte_b32")
def align_bytes(high: U32, low: U32, distance: U16) -> U32:
    return align_bits(high, low, distance * 8)


@vector("v_perm_b32")
def permute_bytes(high: U32, low: U32, selectors: U32, *, wave: Wave) -> U32:
    """Selectors 0 to 7 pick a byte, 8 to 11 the sign of a word, 12 gives 0x00, and the rest give 0xFF."""
    each_byte = 0x0101_0101

    def at_least(bound: int) -> U32:
        """The top bit of each byte whose selector is at least `bound`."""
        raised = (selectors & (0x7F * each_byte)) + (0x80 - bound) * each_byte
        return (raised | selectors) & (0x80 * each_byte)

    def pick(source: U32, first: int) -> U32:
        unwanted = (~at_least(first) & (0x80 * each_byte)) | at_least(first + 4)
        return pick_bytes(source.spread(wave.lanes), (selectors & (3 * each_byte)) | unwanted)

    def signs() -> U32:
        words = [word.view(I32) for dword in (low, high) for word in (dword << 16, dword)]
        return pack(*((word >> 31).to(U8) for word in words))

    picked = pick(low, 0) | pick(high, 4) | ((at_least(13) >> 7) * 0xFF)
    return rarely(at_least(8) != at_least(12), lambda: picked | pick(signs(), 8), picked)


@scalar("s_bfm_b{n}", over=WORDS)
@vector("v_bfm_b{n}", over=[U32])
def field_mask(width: U32, lowest: U32, *, result: type[IntT]) -> IntT:
    return ((result(1) << width) - 1) << lowest


@vector("v_bfe_{t}", over=(U32, I32))
def extract_field(a: IntT, lowest: U32, width: U32) -> IntT:
    return _low_bits(a >> lowest, width & 31)


@scalar("s_bfe_{t}", over=(U32, I32, U64, I64), nonzero=True)
def extract_described_field(a: IntT, field: U32) -> IntT:
    return _low_bits(a >> field, field.field(16, 7).min(a.bits))


def _low_bits(a: IntT, width: U32) -> IntT:
    """The low `width` bits of a value, extended as its type says."""
    unused = a.bits - width
    return where(width != 0, (a << unused) >> unused, 0)


@vector("v_bfi_b32")
def insert_field(mask: U32, inserted: U32, rest: U32) -> U32:
    return (mask & inserted) | (~mask & rest)


@scalar("s_bitset0_b{n}", over=WORDS)
def clear_bit(position: U32, *, old: IntT) -> IntT:
    return old & ~(old.of(1) << position)


@scalar("s_bitset1_b{n}", over=WORDS)
def set_bit(position: U32, *, old: IntT) -> IntT:
    return old | (old.of(1) << position)


@scalar("s_brev_b{n}", over=WORDS)
@vector("v_bfrev_b{n}", over=[U32])
def reverse_bits(a: IntT) -> IntT:
    return a.intrinsic("bitreverse")


@scalar("s_bcnt1_i32_b{n}", over=WORDS, nonzero=True)
def count_ones(a: IntT) -> U32:
    return a.count_ones().to(U32)


@scalar("s_bcnt0_i32_b{n}", over=WORDS, nonzero=True)
def count_zeros(a: IntT) -> U32:
    return count_ones(~a)


@vector("v_bcnt_u32_b32")
def add_count_of_ones(a: U32, b: U32) -> U32:
    return a.count_ones() + b


@scalar("s_ff1_i32_b{n}", over=WORDS)
@vector("v_ffbl_b{n}", over=[U32])
def find_lowest_one(a: IntT) -> U32:
    return where(~a.is_zero(), a.trailing_zeros().to(U32), -1)


@scalar("s_ff0_i32_b{n}", over=WORDS)
def find_lowest_zero(a: IntT) -> U32:
    return find_lowest_one(~a)


@scalar("s_flbit_i32_b{n}", over=WORDS)
@vector("v_ffbh_{t}", over=[U32])
def find_highest_one(a: IntT) -> U32:
    return where(~a.is_zero(), a.leading_zeros().to(U32), -1)


@scalar("s_flbit_{t}", over=[I32])
@scalar("s_flbit_i32_{t}", over=[I64])
@vector("v_ffbh_{t}", over=[I32])
def find_highest_unlike_sign(a: IntT) -> U32:
    return find_highest_one(a ^ (a >> (a.bits - 1)))


@scalar("s_sext_i32_{t}", over=(I8, I16))
@vector("v_cvt_i32_{t}", over=[I16])
@vector("v_cvt_u32_{t}", over=[U16])
def extend(a: IntT) -> I32:
    return a.to(I32)


def _quads_with_a_one(a: IntT) -> IntT:
    return (a | (a >> 1) | (a >> 2) | (a >> 3)) & 0x1111_1111_1111_1111


@scalar("s_wqm_b{n}", over=WORDS, nonzero=True)
def whole_quads(a: IntT) -> IntT:
    return _quads_with_a_one(a) * 15


@scalar("s_quadmask_b{n}", over=WORDS, nonzero=True)
def one_bit_per_quad(a: IntT) -> IntT:
    quads = _quads_with_a_one(a)
    return reduce(or_, ((quads >> (3 * quad)) & (1 << quad) for quad in range(a.bits // 4)))


@scalar("s_bitreplicate_b64_b32")
def replicate_bits(a: U32) -> U64:
    return reduce(or_, (a.field(bit, 1).to(U64) * (3 << (2 * bit)) for bit in range(32)))


def pack_halves(a: U32, b: U32, *, shifts: tuple[int, int]) -> U32:
    return pack((a >> shifts[0]).to(U16), (b >> shifts[1]).to(U16))


for _halves, _shifts in {"ll": (0, 0), "lh": (0, 16), "hl": (16, 0), "hh": (16, 16)}.items():
    scalar(f"s_pack_{_halves}_b32_b16")(partial(pack_halves, shifts=_shifts))


@vector("v_pack_b32_f16")
def pack_floats(a: F16, b: F16) -> U32:
    return pack(a, b)
