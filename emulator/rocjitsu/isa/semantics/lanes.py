"""Instructions that move data between lanes, or between a lane and a scalar register."""

from rocjitsu.ir.control import set_bits
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import U32, where
from rocjitsu.ir.vectors import permute, shuffle
from rocjitsu.isa.semantics.alu import vector
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.wave import Wave

_SWIZZLE_QUADS, _SWIZZLE_ROTATE, _SWIZZLE_FFT = 0x8000, 0xC000, 0xE000


@effect("v_readlane_b32")
def read_lane(wave: Wave) -> None:
    wave.write("dst", wave.read("src0", U32)[wave.read("src1", U32) % wave.lanes])


@effect("v_readfirstlane_b32")
def read_first_lane(wave: Wave) -> None:
    wave.write("dst", wave.read("src0", U32)[wave.exec.trailing_zeros() % wave.lanes])


@effect("v_writelane_b32")
def write_lane(wave: Wave) -> None:
    wave.write("dst", wave.read("src0", U32), lanes=wave.mask_type(1) << wave.read("src1", U32))


def _lanes_below(wave: Wave, first: int) -> U32:
    return U32.each((1 << lane) - 1 >> first for lane in range(wave.lanes))


@vector("v_mbcnt_lo_u32_b32")
def count_low_lanes_below(mask: U32, start: U32, *, wave: Wave) -> U32:
    return (mask & _lanes_below(wave, 0)).count_ones() + start


@vector("v_mbcnt_hi_u32_b32")
def count_high_lanes_below(mask: U32, start: U32, *, wave: Wave) -> U32:
    return (mask & _lanes_below(wave, 32)).count_ones() + start


def _offered(wave: Wave, role: str) -> U32:
    """What other lanes see of a register: zero where its lane is inactive."""
    return where(wave.active, wave.read(role, U32), 0)


def _addressed_lane(wave: Wave) -> U32:
    return (wave.read("addr", U32) + wave.number("offset").view(U32) >> 2) % wave.lanes


@effect("ds_bpermute_b32", numbers=("offset",))
def pull(wave: Wave) -> None:
    wave.write("dst", permute(_offered(wave, "data"), _addressed_lane(wave)))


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
        return group | int(f"{place:05b}"[::-1], 2) >> mask.bit_count() | place & mask
    if pattern >= _SWIZZLE_ROTATE:
        distance = (pattern >> 5 & 31) * (-1 if pattern >> 10 & 1 else 1)
        return group | place & mask | (place + distance) & ~mask & 31
    if pattern >= _SWIZZLE_QUADS:
        return lane & ~3 | pattern >> 2 * (lane & 3) & 3
    return group | (place & mask | pattern >> 5 & 31) ^ pattern >> 10 & 31


@effect("ds_swizzle_b32")
def swizzle(wave: Wave) -> None:
    sources = [_swizzle_source(wave.modifier("offset"), lane) for lane in range(wave.lanes)]
    wave.write("dst", shuffle(_offered(wave, "addr"), sources))
