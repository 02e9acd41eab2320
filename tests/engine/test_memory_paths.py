"""Each way that an access can go (in place, gathered, lane by lane, through Python) moves the same bytes."""

import numpy as np
import pytest

from rocjitsu.engine.native.host import AVX2
from rocjitsu.memory.address_space import Region
from support.bench import Bench, Registers

MEMORY_BYTES = 1 << 14
LANES = np.arange(64)
SIZES = {1: ("ubyte", "byte", "u8"), 2: ("ushort", "short", "u16"), 4: ("dword", "dword", "b32")} | {
    4 * dwords: (f"dwordx{dwords}", f"dwordx{dwords}", f"b{32 * dwords}") for dwords in (2, 3, 4)
}
ENGINES = {"tuned": {}, "reference": {"fast_paths": False}, "avx2": {"host": AVX2}}

every_engine = pytest.mark.parametrize("options", ENGINES.values(), ids=ENGINES)
every_size = pytest.mark.parametrize("size", SIZES)


class ElsewhereMemory:
    """Stands for the memory of another process."""

    def __init__(self, array):
        self.array = array

    def read(self, address, size):
        return self.array[address : address + size].tobytes()

    def write(self, address, data):
        self.array[address : address + len(data)] = np.frombuffer(data, np.uint8)

    def compare_and_swap(self, address, size, expected, desired):
        found = int.from_bytes(self.read(address, size), "little")
        if found == expected:
            self.write(address, desired.to_bytes(size, "little"))
        return found


def place_whole(bench, memory):
    return bench.place(memory)


def place_in_pieces(bench, memory):
    start = 0x6000_0000_0000
    for offset in range(0, len(memory), 1001):
        bench.place(memory[offset : offset + 1001], start + offset)
    return start


def place_across_four_gibibytes(bench, memory):
    return bench.place(memory, (7 << 32) - 100)


def place_elsewhere(bench, memory):
    bench.space.map(Region(0x6000_0000_0000, len(memory), 0, remote=ElsewhereMemory(memory)))
    return 0x6000_0000_0000


PLACEMENTS = [place_whole, place_in_pieces, place_across_four_gibibytes, place_elsewhere]


def patterns(size, random):
    """Offsets by lane, and EXEC. Active lanes share an address only in the last."""
    scattered = random.permutation(MEMORY_BYTES // 32 - 1)[:64] * 32 + random.integers(0, 16, 64)
    almost = np.where(LANES == 37, 4000, LANES * size)
    rows = LANES // 16 * 1000 + LANES % 16 * size
    layouts = [LANES * size, MEMORY_BYTES - (64 - LANES) * size, almost, rows, scattered]
    masks = [2**64 - 1, int(random.integers(0, 2**63)), 1 << 63, 0]
    return [(offsets, mask) for offsets in layouts for mask in masks] + [(LANES // 16 * 64, 2**64 - 1)]


def registers(first, size):
    last = first + (size - 1) // 4
    return f"v[{first}:{last}]"


def lane_bytes(state, first, size):
    return np.ascontiguousarray(state.v[0, first : first + 4].T).view(np.uint8)[:, :size]


def active(mask):
    return np.array([(mask >> lane) & 1 for lane in range(64)], bool)


def prepared(random, offsets, mask, start=0):
    state = Registers.zeros()
    state.v[:] = random.integers(0, 2**32, state.v.shape)
    state.v[0, 1], state.exec[0] = offsets, mask
    state.v[0, 2:4] = (start + offsets).astype(np.uint64).view(np.uint32).reshape(64, 2).T
    state.s[0, 8:10] = start & 0xFFFF_FFFF, start >> 32
    return state


@every_engine
@every_size
@pytest.mark.parametrize("place", PLACEMENTS)
def test_global_loads_and_stores(options, size, place):
    random, bench = np.random.default_rng(size), Bench(**options)
    memory = random.integers(0, 256, MEMORY_BYTES, np.uint8)
    start, (load, store, _) = place(bench, memory), SIZES[size]
    # The loop's second round hits in the TLB.
    source = f"""
        s_mov_b32 s20, 1
    again:
        global_load_{load} {registers(10, size)}, v1, s[8:9]
        global_load_{load} {registers(14, size)}, v[2:3], off
        s_sub_u32 s20, s20, 1
        s_cbranch_scc0 again
    twice:
        global_store_{store} v[2:3], {registers(20, size)}, off
        s_add_u32 s20, s20, 1
        s_cbranch_scc1 twice
    """
    for offsets, mask in patterns(size, random):
        before, expected, chosen = prepared(random, offsets, mask, start), memory.copy(), active(mask)
        places = offsets[chosen, None] + np.arange(size)
        after = bench.run_waves(source, before)
        for first in (10, 14):
            assert (lane_bytes(after, first, size)[chosen] == expected[places]).all()
        assert (after.v[0][:, ~chosen] == before.v[0][:, ~chosen]).all()
        expected[places] = lane_bytes(before, 20, size)[chosen]
        assert (memory == expected).all()


@every_engine
@every_size
def test_lds_reads_back_what_was_written(options, size):
    random, bench, (_, _, kind) = np.random.default_rng(size), Bench(**options), SIZES[size]
    source = f"ds_write_b{8 * size} v1, {registers(20, size)} \n ds_read_{kind} {registers(10, size)}, v1"
    for offsets, mask in patterns(size, random):
        before, chosen = prepared(random, offsets, mask), active(mask)
        lds, places = np.zeros(MEMORY_BYTES, np.uint8), offsets[chosen, None] + np.arange(size)
        lds[places] = lane_bytes(before, 20, size)[chosen]
        after = bench.run_waves(source, before, lds_bytes=MEMORY_BYTES)
        assert (lane_bytes(after, 10, size)[chosen] == lds[places]).all()


@pytest.mark.parametrize("place", [place_whole, place_elsewhere])
def test_atomics_of_many_threads_all_count(place):
    bench, memory = Bench(threads=3), np.zeros(8, np.uint8)
    source = """
        s_load_dwordx2 s[8:9], s[0:1], 0
        v_mov_b64 v[2:3], 1
        v_mov_b32 v1, 0
        global_atomic_add_x2 v1, v[2:3], s[8:9]
        s_endpgm
    """
    workgroups = 20_000 if place is place_whole else 1
    bench.run(source, place(bench, memory), grid=(64 * workgroups, 1, 1))
    assert memory.view(np.uint64)[0] == 64 * workgroups
