"""Where gfx1250's memory instructions go: scaled offsets, its buffers, shared scratch and tiles."""

import numpy as np
import pytest

from rocjitsu import direct
from rocjitsu.isa.targets import GFX1250
from semantics import formats, programs
from semantics.machines import dwords_of, random_registers
from support.bench import Bench

LANES = np.arange(32)
SWIZZLED, CHECKS_STRIDE = 1 << 124, 1 << 125


@pytest.fixture
def bench():
    return Bench(GFX1250)


def numbered_dwords(count):
    return np.arange(1, count + 1, dtype=np.uint32)


def with_buffer(bench, memory, records, stride=0, stride_scale=0, flags=0):
    """Registers with a resource in s[4:7], zero in s8, and the number of each lane in v1."""
    before = random_registers(bench)
    resource = bench.place(memory) | (records << 57) | (stride << 108) | (stride_scale << 122) | flags
    before.s[0, 4:9], before.v[0, 1] = dwords_of(resource, 5), LANES
    return before


@pytest.mark.parametrize("space", ["global", "flat"])
def test_signed_offsets_are_scaled_by_the_size(bench, space):
    memory, before = numbered_dwords(256), random_registers(bench)
    address = bench.place(memory) + 512
    before.s[0, 4:9] = *dwords_of(address), *dwords_of(address + (1 << 34)), 5
    before.v[0, 1:4] = np.array([LANES - 16, LANES - (1 << 30), 0 * LANES + 1000]).astype(np.uint32)
    source = f"""
        {space}_load_b96 v[8:10], v1, s[4:5] offset:4 scale_offset
        {space}_load_u16 v11, v1, s[4:5] scale_offset
        {space}_load_b128 v[12:15], v2, s[6:7] scale_offset
        s_load_b64 s[10:11], s[4:5], s8 offset:4 scale_offset
        {space}_atomic_add_u32 v1, v3, s[4:5] scale_offset
        {space}_prefetch_b8 v2, s[4:5]
    """
    after = bench.run_waves(source, before)
    np.testing.assert_array_equal(after.v[0, 8], 130 + 3 * (LANES - 16))
    np.testing.assert_array_equal(after.v[0, 11], np.where(LANES % 2, 0, 121 + LANES // 2))
    np.testing.assert_array_equal(after.v[0, 12], 129 + 4 * LANES)
    assert list(after.s[0, 10:12]) == [140, 141]
    np.testing.assert_array_equal(np.flatnonzero(memory > 1000), 112 + LANES)


def test_scratch_offsets_are_scaled(bench):
    before = random_registers(bench)
    before.v[0, 1], before.s[0, 1] = 0xFFFF_FFFE, 40
    source = "scratch_store_b64 v1, v[2:3], s1 offset:8 scale_offset\nscratch_load_b32 v8, off, off offset:36"
    np.testing.assert_array_equal(bench.run_waves(source, before, scratch_bytes=64).v[0, 8], before.v[0, 3])


@pytest.mark.parametrize(("records", "kept"), [(16, 0), (20, 0), (24, 1), (28, 2), (31, 2), (32, 4), (36, 4)])
def test_an_access_across_the_end_of_a_buffer(bench, records, kept):
    """The first lane fits, the second may, and the others start beyond the end."""
    memory = numbered_dwords(16)
    before = with_buffer(bench, memory, records)
    before.v[0, 1] *= 16
    before.v[0, 1, 2:] += 16
    access = "v[{0}:{0} + 3], v1, s[4:7], s8 offen"
    source = f"buffer_load_b128 {access.format(8)}\nbuffer_store_b128 {access.format(16)}"
    loaded = bench.run_waves(source, before).v[0, 8:12].T.ravel()
    assert list(loaded) == [*range(1, 5 + kept), *[0] * (124 - kept)]
    assert list(memory) == [*before.v[0, 16:20].T.ravel()[: 4 + kept], *range(5 + kept, 17)]


def test_a_buffer_larger_than_4_gib(bench):
    memory, before = numbered_dwords(32), random_registers(bench)
    before.s[0, 4:9] = *dwords_of((bench.place(memory) - (1 << 32)) | (((1 << 32) + 20) << 57), 4), 1 << 31
    before.v[0, 1] = (1 << 31) + 4 * LANES
    after = bench.run_waves("buffer_load_b32 v8, v1, s[4:7], s8 offen", before)
    assert list(after.v[0, 8]) == [*range(1, 6), *[0] * 27]


def test_atomics_and_scalar_loads_are_checked(bench):
    memory = numbered_dwords(8)
    before = with_buffer(bench, memory, records=12)
    before.v[0, 1], before.v[0, 8] = 4 * LANES, 10
    source = "buffer_atomic_add_u32 v8, v1, s[4:7], s8 offen th:TH_ATOMIC_RETURN\n"
    after = bench.run_waves(source + "s_buffer_load_b128 s[12:15], s[4:7], 4", before)
    assert (list(after.v[0, 8, :5]), list(after.s[0, 12:16])) == ([1, 2, 3, 0, 0], [12, 13, 0, 0])
    assert list(memory) == [11, 12, 13, 4, 5, 6, 7, 8]


@pytest.mark.parametrize(("stride", "scale"), [(32, 0), (8, 1), (4, 2), (1, 3)])
@pytest.mark.parametrize("flags", [0, CHECKS_STRIDE])
def test_structured_buffers(bench, stride, scale, flags):
    before = with_buffer(bench, numbered_dwords(512), 400, stride, scale, flags)
    before.v[0, 0], before.v[0, 1], before.s[0, 8] = LANES // 2, LANES % 2 * 24, 4
    after = bench.run_waves("buffer_load_b32 v8, v[0:1], s[4:7], s8 idxen offen offset:4", before)
    places = LANES // 2 * 32 + LANES % 2 * 24 + 8
    inside = (places < 400) & ((LANES % 2 == 0) | (not flags))
    np.testing.assert_array_equal(after.v[0, 8], np.where(inside, places // 4 + 1, 0))


def test_swizzled_buffers_are_not_checked(bench):
    before = with_buffer(bench, numbered_dwords(1024), records=1, stride=48, flags=SWIZZLED)
    before.v[0, 1] += 16
    after = bench.run_waves("buffer_load_b32 v8, v1, s[4:7], s8 idxen offset:20", before)
    places = ((LANES + 16) // 32 * 48 + 16) * 32 + (LANES + 16) % 32 * 16 + 4
    np.testing.assert_array_equal(after.v[0, 8], places // 4 + 1)


SHARED_STACKS = """
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
typedef struct __attribute__((packed)) { char pad; long wide; short narrow; char more; int count; } Frame;
#define IS_PRIVATE(pointer) __builtin_amdgcn_is_private((__attribute__((address_space(0))) void *)pointer)
static Frame *volatile __attribute__((address_space(3))) frames[64] __attribute__((loader_uninitialized));
static void meet(void) {
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}
KERNEL share(long *out) {
    int item = __builtin_amdgcn_workitem_id_x();
    Frame own __attribute__((aligned(4))) = {0, item * 0x100000001, 0, 0, 5};
    frames[item] = &own;
    meet();
    Frame *other = frames[item % 4 ? (item + 36) % 64 : item];
    other->narrow = item;
    __atomic_fetch_add((int *)((char *)other + 12), item, __ATOMIC_RELAXED);
    out[4 * item] = other->wide;
    meet();
    out[4 * item + 1] = own.narrow;
    out[4 * item + 2] = own.count;
    out[4 * item + 3] = IS_PRIVATE(other) + 2 * IS_PRIVATE(out);
}
KERNEL leak(long *volatile *pointer) {
    long own = 1;
    if (__builtin_amdgcn_workgroup_id_x() == 0) *pointer = &own; else **pointer = 2;
}
"""


def test_work_items_reach_each_other_s_stacks(bench, tmp_path):
    program, found, items = (
        programs.for_gpu(SHARED_STACKS, tmp_path, bench, "-O1"),
        np.zeros((64, 4), int),
        np.arange(64),
    )
    program.launch("share", found, block=64)
    other, visitor = (np.where(items % 4, (items + step) % 64, items) for step in (36, -36))
    np.testing.assert_array_equal(found.T, [other * 0x1_0000_0001, visitor, visitor + 5, 0 * items + 1])
    with pytest.raises(direct.KernelFault) as caught:
        program.launch("leak", np.zeros(1, int), grid=2)
    assert (caught.value.kind, caught.value.workgroup) == ("memory-fault", (1, 0, 0))


# The row of a tile that a lane loads, and which piece of that row, in the way of Triton's AMD back end.
LOADED = {
    16: (LANES // 16 * 8 + LANES % 8, LANES // 8 % 2),
    8: (LANES // 8 * 4 + LANES % 4, LANES // 4 % 2),
    4: (LANES // 16 * 8 + LANES // 8 % 2 * 16 + LANES % 8, 0),
}


@pytest.mark.parametrize("space", ["global", "ds"])
@pytest.mark.parametrize(("bits", "dwords"), [(16, 4), (8, 2), (4, 2)])
def test_transposed_loads(bench, space, bits, dwords):
    tile = np.random.default_rng(0).integers(0, 1 << bits, (64 * dwords // bits, 16))
    memory, (rows, piece) = formats.pack(tile.reshape(-1, 1), bits).ravel().copy(), LOADED[bits]
    before = with_buffer(bench, np.pad(memory, (0, 128)), 0)
    before.v[0, 1], before.v[0, 2] = 2 * bits * rows + 4 * dwords * piece, 16 * LANES
    load = f"{space}_load_tr{bits}_b{32 * dwords} v[8:{7 + dwords}], v1"
    to_lds = "global_load_async_to_lds_b128 v2, v2, s[4:5]\ns_mov_b32 exec_lo, 1"  # EXEC is then ignored
    after = bench.run_waves(
        f"{to_lds}\n{load}" if space == "ds" else f"{load}, s[4:5]", before, lds_bytes=512
    )
    np.testing.assert_array_equal(
        formats.unpack(after.v[0, 8 : 8 + dwords], bits), np.hstack(np.split(tile, 2))
    )


def test_the_far_end_of_the_lds(bench):
    before = random_registers(bench)
    before.v[0, 1] = (320 << 10) - 128 + 4 * LANES
    source = f"s_mov_b32 m0, {(320 << 10) - 132}\nds_store_addtid_b32 v2 offset:4\nds_load_b32 v8, v1"
    np.testing.assert_array_equal(
        bench.run_waves(source, before, lds_bytes=320 << 10).v[0, 8], before.v[0, 2]
    )
