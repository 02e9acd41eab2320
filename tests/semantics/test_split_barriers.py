"""The state of GFX12's barriers, gfx1250's named ones, and those that it keeps in the LDS."""

import numpy as np

from semantics import programs
from semantics.machines import CDNA5, RDNA, on, random_registers
from support.bench import finish

START = "s_load_b64 s[0:1], s[0:1], 0\ns_bfe_u32 s2, ttmp8, 5 << 16 | 25\n"  # s2 is the wave


def run(bench, body, waves, groups=1):
    """What each wave leaves in s4 to s7."""
    end = f"""
        s_mul_i32 s3, ttmp9, {waves}
        s_add_co_u32 s3, s3, s2
        v_lshlrev_b32 v0, 4, s3
    """
    end += "".join(f"v_mov_b32 v{2 + n}, s{4 + n}\n" for n in range(4))
    end += "global_store_b128 v0, v[2:5], s[0:1]\ns_endpgm"
    found, kernel = np.zeros((groups * waves, 4), np.uint32), bench.load(START + body + end, named_barriers=4)
    finish(bench.start(kernel, found, grid=(32 * waves * groups, 1, 1), workgroup=(32 * waves, 1, 1)))
    return found


def state(signals, members, named=0):
    return ((named // 4) << 24) | (signals << 16) | (members << 4) | 1


@on(RDNA[1], CDNA5)
def test_the_state_of_the_workgroup_s_barrier(bench):
    body = "s_get_barrier_state s4, -1\ns_get_barrier_state s5, 9\ns_barrier_signal -1\ns_barrier_wait -1\n"
    found, named = run(bench, body, waves=3), 4 if bench.target.named_barriers else 0
    assert sorted(found[:, 0]) == [state(signals, 3, named) for signals in range(3)]
    assert not found[:, 1].any()


@on(CDNA5)
def test_members_leave_and_every_workgroup_starts_afresh(bench):
    """Wave 0 can only get past its wait because wave 1 leaves."""
    body = """
        s_get_barrier_state s4, 2
        s_barrier_signal -1
        s_barrier_wait -1
        s_mov_b32 m0, 2 << 16 | 2
        s_barrier_init m0
        s_barrier_join 2
        s_barrier_signal -1
        s_barrier_wait -1
        s_cmp_eq_u32 s2, 0
        s_cbranch_scc0 leaving
        s_barrier_signal_isfirst 2
        s_cselect_b32 s7, 1, 0
        s_barrier_wait 1
    leaving:
        s_barrier_leave
        s_cselect_b32 s5, 1, 0
        s_barrier_signal -1
        s_barrier_wait -1
        s_barrier_signal m0
        s_get_barrier_state s6, m0
    """
    for first, second in run(bench, body, waves=2, groups=3).reshape(3, 2, 4):
        assert first[0] == second[0] == state(0, 0, named=4)
        assert (first[1], second[1], first[3]) == (1, 0, 1)
        assert sorted([first[2], second[2]]) == [state(0, 2, named=4), state(1, 2, named=4)]


@on(CDNA5)
def test_barriers_that_a_kernel_lacks_do_nothing(bench):
    body = "".join(f"s_barrier_join {n}\ns_barrier_signal {n}\ns_barrier_wait {n}\n" for n in (-3, -2, 0, 5))
    assert (run(bench, body + "s_mov_b32 s4, 1\n", waves=2)[:, 0] == 1).all()


PAIRS = """
#define SHARED __attribute__((address_space(3), loader_uninitialized))
static SHARED __amdgpu_named_workgroup_barrier_t first, second;
static SHARED int cells[128];
static void meet(int pair) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier_signal_var(pair ? (void *)&second : (void *)&first, 2);
    __builtin_amdgcn_s_barrier_wait(1);
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
__attribute__((amdgpu_kernel, visibility("protected"))) void swap(int *out) {
    int item = __builtin_amdgcn_workitem_id_x(), value = item;
    int pair = __builtin_amdgcn_readfirstlane(item / 64);
    __builtin_amdgcn_s_barrier_join(pair ? (void *)&second : (void *)&first);
    __builtin_amdgcn_s_barrier();
    for (int round = 0; round < 3 + 2 * pair; round++) {
        cells[item] = value + 1000;
        meet(pair);
        value = cells[item ^ 32];
        meet(pair);
    }
    out[item] = value;
}
"""


@on(CDNA5)
def test_pairs_of_waves_meet_at_their_own_pace(bench, tmp_path):
    found, items = np.zeros(128, np.int32), np.arange(128)
    programs.for_gpu(PAIRS, tmp_path, bench, "-O2").launch("swap", found, block=128, timeout=60)
    np.testing.assert_array_equal(found, (items ^ 32) + np.where(items < 64, 3000, 5000))


@on(CDNA5)
def test_barriers_in_the_lds(bench):
    before = random_registers(bench)
    before.exec[0], before.v[0, :6] = 0b111, np.array([[0], [0], [4], [4], [2], [0]])
    source = """
        ds_store_b64 v0, v[2:3] offset:8
        ds_atomic_barrier_arrive_rtn_b64 v[8:9], v0, v[4:5] offset:8
        ds_atomic_async_barrier_arrive_b64 v0 offset:8
        ds_load_b64 v[10:11], v0 offset:8
    """
    after = bench.run_waves(source, before, lds_bytes=16).v[0]
    assert (list(after[8, :3]), list(after[10:12, 0])) == ([4, 2, 0], [(7 << 29) | 1, 4])
