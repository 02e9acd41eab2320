"""Instructions that move data between lanes, or between a lane and a scalar register.

See the CDNA5 manual, sections 7.2.7 (PERMLANE Specific Rules) and 11.2.3 (LDS Lane-permute Ops), and the
pseudocode in chapter 12 of the CDNA4 manual and chapter 15 of the CDNA5 manual.
"""

from collections.abc import Callable

from rocjitsu.ir.control import set_bits
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import U32, Int, where
from rocjitsu.ir.vectors import pack_mask, permute, shuffle
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.semantics.alu import vector
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.modifiers import apply_register_indexing
from rocjitsu.isa.semantics.wave import Unsupported, Wave
from rocjitsu.isa.traits import Trait

_SWIZZLE_QUADS, _SWIZZLE_ROTATE, _SWIZZLE_FFT = 0x8000, 0xC000, 0xE000
_ONE_LANE = Trait.ONE_LANE | Trait.ACROSS_LANES | Trait.IGNORES_EXEC
_PERMUTES_GROUPS = Trait.PERMUTES_LANES | Trait.ACROSS_LANES
_PERMUTES = _PERMUTES_GROUPS | Trait.PARTIAL_WRITE
_SWAPS_ROWS = _PERMUTES | Trait.ACCUMULATES | Trait.SWAPS


def _chosen_lane(wave: Wave) -> U32:
    if wave.operands["src1"].kind is Kind.VGPR:
        raise Unsupported("with a vector register to choose the lane")
    return wave.read("src1", U32)


@effect("v_readlane_b32", traits=_ONE_LANE)
def read_lane(wave: Wave) -> None:
    apply_register_indexing(wave)
    wave.write("dst", wave.read("src0", U32)[_chosen_lane(wave) % wave.lanes])


@effect("v_readfirstlane_b32", traits=Trait.ONE_LANE | Trait.ACROSS_LANES)
def read_first_lane(wave: Wave) -> None:
    apply_register_indexing(wave)
    wave.write("dst", wave.read("src0", U32)[wave.exec.trailing_zeros() % wave.lanes])


@effect("v_writelane_b32", traits=_ONE_LANE | Trait.PARTIAL_WRITE)
def write_lane(wave: Wave) -> None:
    apply_register_indexing(wave)
    wave.write("dst", wave.read("src0", U32), lanes=wave.mask_type(1) << _chosen_lane(wave))


def _lanes_below(wave: Wave, first: int) -> U32:
    return U32.each(((1 << lane) - 1) >> first for lane in range(wave.lanes))


@vector("v_mbcnt_lo_u32_b32")
def count_low_lanes_below(mask: U32, start: U32, *, wave: Wave) -> U32:
    return (mask & _lanes_below(wave, 0)).count_ones() + start


@vector("v_mbcnt_hi_u32_b32")
def count_high_lanes_below(mask: U32, start: U32, *, wave: Wave) -> U32:
    return (mask & _lanes_below(wave, 32)).count_ones() + start


def _fetch(wave: Wave, role: str, move: Callable[[U32], U32], fi: int, bound_ctrl: int) -> tuple[U32, Int]:
    """What each lane gets of another's register, and the lanes that take it. The flags act as DPP's do."""
    if fi:
        return move(wave.read(role, U32).spread(wave.lanes)), wave.exec
    offering = pack_mask(move(where(wave.active, U32(1), 0)) != 0)
    return move(_offered(wave, role)), wave.exec if bound_ctrl else wave.exec & offering


@effect("v_permlane16_b32", "v_permlane16_var_b32", traits=_PERMUTES, other_row=0)
@effect("v_permlanex16_b32", "v_permlanex16_var_b32", traits=_PERMUTES, other_row=16)
def permute_in_rows(wave: Wave, other_row: int) -> None:
    selects = wave.read("src1", U32)
    if "src2" in wave.operands:  # two scalars hold four bits for each lane of a row
        selects = where(wave.lane.bit(3), wave.read("src2", U32), selects) >> (wave.lane * 4)
    sources = ((wave.lane ^ other_row) & ~15) | (selects & 15)
    flags = wave.modifier("op_sel")
    value, lanes = _fetch(wave, "src0", lambda data: permute(data, sources), flags & 1, flags & 2)
    wave.write("dst", value, lanes=lanes)


def _broadcast(lane: U32, first: U32, width: U32, chosen: U32) -> U32:
    return first + (chosen & 63 & (width - 1))


def _up(lane: U32, first: U32, width: U32, distance: U32) -> U32:
    return where(lane - first < distance, lane, lane - distance)


def _down(lane: U32, first: U32, width: U32, distance: U32) -> U32:
    return where(first + width - lane > distance, lane + distance, lane)


def _butterfly(lane: U32, first: U32, width: U32, mask: U32) -> U32:
    return where((lane ^ mask) < first + width, lane ^ mask, lane)


@effect("v_permlane_bcast_b32", traits=_PERMUTES_GROUPS, source=_broadcast)
@effect("v_permlane_up_b32", traits=_PERMUTES_GROUPS, source=_up)
@effect("v_permlane_down_b32", traits=_PERMUTES_GROUPS, source=_down)
@effect("v_permlane_xor_b32", traits=_PERMUTES_GROUPS, source=_butterfly)
def permute_in_groups(wave: Wave, source: Callable[[U32, U32, U32, U32], U32]) -> None:
    """Permute within groups of lanes, whose width is the last source. Inactive lanes are read too."""
    width = wave.read("src2", U32)
    sources = source(wave.lane, wave.lane & -width, width, wave.read("src1", U32))
    wave.write("dst", permute(wave.read("src0", U32).spread(wave.lanes), sources))


@vector("v_permlane_idx_gen_b32", traits=Trait.ACROSS_LANES)
def address_in_group(chosen: U32, width: U32, *, wave: Wave) -> U32:
    return _broadcast(wave.lane, wave.lane & -width, width, chosen) * 4


@effect("v_permlane64_b32", traits=_PERMUTES)
def swap_wave_halves(wave: Wave) -> None:
    if wave.lanes == 64:
        wave.write("dst", shuffle(wave.read("src0", U32), [lane ^ 32 for lane in range(64)]))


@effect("v_permlane16_swap_b32", traits=_SWAPS_ROWS, distance=16)
@effect("v_permlane32_swap_b32", traits=_SWAPS_ROWS, distance=32)
def swap_rows(wave: Wave, distance: int) -> None:
    """The upper lanes of each pair of rows in `dst` change places with the lower ones in `src0`."""

    def move(data: U32) -> U32:
        return shuffle(data, [lane ^ distance for lane in range(wave.lanes)])

    apply_register_indexing(wave)
    upper = sum(1 << lane for lane in range(wave.lanes) if lane & distance)
    fi = wave.modifier("fi") or wave.target.permlane_swap_fetches_inactive
    fetched = [_fetch(wave, role, move, fi, wave.modifier("bound_ctrl")) for role in ("src0", "dst")]
    for role, rows, (value, lanes) in zip(("dst", "src0"), (upper, ~upper), fetched, strict=True):
        wave.write(role, value, lanes=lanes & rows)


def _offered(wave: Wave, role: str) -> U32:
    """What other lanes see of a register: zero where its lane is inactive."""
    return where(wave.active, wave.read(role, U32), 0)


def _addressed_lane(wave: Wave) -> U32:
    reach = wave.lanes if wave.target.supports_wave_wide_bpermute else 32
    return (((wave.read("addr", U32) + wave.number("offset").view(U32)) >> 2) % reach) | (wave.lane & -reach)


@effect("ds_bpermute_b32", traits=Trait.SHUFFLES, numbers=("offset",))
def pull(wave: Wave) -> None:
    wave.write("dst", permute(_offered(wave, "data"), _addressed_lane(wave)))


@effect("ds_bpermute_fi_b32", traits=Trait.ACROSS_LANES, numbers=("offset",))
def pull_from_any_lane(wave: Wave) -> None:
    wave.write("dst", permute(wave.read("data", U32), _addressed_lane(wave)))


@effect("ds_permute_b32", numbers=("offset",))
def push(wave: Wave) -> None:
    data, receivers = wave.read("data", U32), _addressed_lane(wave)
    received = Variable(U32(0).spread(wave.lanes))
    for sender in set_bits(wave.exec):
        received.value = where(wave.lane == receivers[sender], data[sender], received.value)
    wave.write("dst", received.value)


def _swizzle_source(pattern: int, lane: int) -> int:
    group, place, mask = lane & ~31, lane & 31, pattern & 31
    if pattern >= _SWIZZLE_FFT:
        return group | (int(f"{place:05b}"[::-1], 2) >> mask.bit_count()) | (place & mask)
    if pattern >= _SWIZZLE_ROTATE:
        distance = ((pattern >> 5) & 31) * (-1 if (pattern >> 10) & 1 else 1)
        return group | (place & mask) | ((place + distance) & ~mask & 31)
    if pattern >= _SWIZZLE_QUADS:
        return (lane & ~3) | ((pattern >> (2 * (lane & 3))) & 3)
    return group | (((place & mask) | ((pattern >> 5) & 31)) ^ ((pattern >> 10) & 31))


@effect("ds_swizzle_b32", traits=Trait.SHUFFLES)
def swizzle(wave: Wave) -> None:
    sources = [_swizzle_source(wave.modifier("offset"), lane) for lane in range(wave.lanes)]
    wave.write("dst", shuffle(_offered(wave, "addr"), sources))
