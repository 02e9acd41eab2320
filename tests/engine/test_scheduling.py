"""Every workgroup runs once, and kernels that wait for each other or for the host still end."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocjitsu.engine.jit.threaded_code import ThreadedCode
from rocjitsu.engine.launch import DispatchStatus
from support.bench import Bench, finish
from support.meeting import MEET

both_thread_counts = pytest.mark.parametrize("threads", [1, 3])

# Adds 1 to the dword of each work-item. The arguments are the array and the workgroup's and grid's sides.
MARK_OWN_ITEM = """
    s_load_dwordx16 s[8:23], s[0:1], 0
    v_bfe_u32 v1, v0, 10, 10
    v_bfe_u32 v2, v0, 20, 10
    v_and_b32 v0, 0x3ff, v0
    s_mul_i32 s2, s2, s10
    s_mul_i32 s3, s3, s12
    s_mul_i32 s4, s4, s14
    v_add_u32 v0, s2, v0
    v_add_u32 v1, s3, v1
    v_add_u32 v2, s4, v2
    v_mad_u32_u24 v1, v2, s18, v1
    v_mad_u32_u24 v0, v1, s16, v0
    v_lshlrev_b32 v0, 2, v0
    v_mov_b32 v1, 1
    global_atomic_add v0, v1, s[8:9]
    s_endpgm
"""


@both_thread_counts
@settings(max_examples=40)
@given(grid=st.tuples(*[st.integers(1, 40)] * 3), workgroup=st.tuples(*[st.integers(1, 10)] * 3))
def test_each_work_item_runs_once_even_in_partial_workgroups(threads, grid, workgroup):
    marks = np.zeros(np.prod(grid), np.uint32)
    Bench(threads=threads).run(MARK_OWN_ITEM, marks, *workgroup, *grid, 0, grid=grid, workgroup=workgroup)
    assert (marks == 1).all()


@both_thread_counts
def test_instructions_are_counted_exactly(threads):
    loop = "s_mov_b32 s5, 1000 \n again: s_sub_u32 s5, s5, 1 \n s_nop 0 \n s_cbranch_scc0 again \n s_endpgm"
    dispatch = Bench(threads=threads).run(loop, grid=(128 * 500, 1, 1), workgroup=(128, 1, 1))
    assert dispatch.wave_instructions == 2 * 500 * (1 + 3 * 1001 + 1)
    assert dispatch.workgroups_started == dispatch.workgroups == 500


@both_thread_counts
def test_workgroups_that_outlast_their_slices_are_counted_once(threads):
    loop = "s_mov_b32 s5, 399999 \n again: s_sub_u32 s5, s5, 1 \n s_cbranch_scc0 again \n s_endpgm"
    dispatch = Bench(threads=threads).run(loop, grid=(64 * 600, 1, 1))
    assert (dispatch.wave_instructions, dispatch.workgroups_started) == (600 * 800_002, 600)


def test_python_is_asked_for_a_block_once_and_not_by_every_wave(monkeypatch):
    asked, block_at = [], ThreadedCode.block_at
    monkeypatch.setattr(ThreadedCode, "block_at", lambda *place: asked.append(place) or block_at(*place))
    Bench().run(
        "s_branch 0 \n s_getpc_b64 s[8:9] \n s_add_u32 s8, s8, 8 \n s_setpc_b64 s[8:9] \n s_endpgm",
        grid=(6400, 1, 1),
    )
    assert len(asked) == 4


def test_a_block_longer_than_one_fetch_runs_whole():
    total = np.zeros(1, np.uint32)
    additions = "s_add_u32 s5, s5, 1000\n" * 5000
    source = f"""
        s_load_dwordx2 s[8:9], s[0:1], 0
        s_mov_b32 s5, 0
        {additions}
        s_store_dword s5, s[8:9], 0
        s_endpgm
    """
    assert Bench().run(source, total).wave_instructions == 5004
    assert total[0] == 5_000_000


def test_a_barrier_waits_for_every_wave_that_has_not_ended():
    out = np.zeros(256, np.uint32)
    source = """
        s_load_dwordx2 s[8:9], s[0:1], 0
        v_readfirstlane_b32 s5, v0
        s_cmp_ge_u32 s5, 256
        s_cbranch_scc1 done
        s_lshl_b32 s5, s5, 9
    dawdle:
        s_sub_u32 s5, s5, 1
        s_cbranch_scc0 dawdle
        v_lshlrev_b32 v1, 2, v0
        ds_write_b32 v1, v0
        s_barrier
        v_xor_b32 v2, 4 * 255, v1
        ds_read_b32 v2, v2
        global_store_dword v1, v2, s[8:9]
    done:
        s_endpgm
    """
    Bench().run(source, out, grid=(384, 1, 1), workgroup=(384, 1, 1), lds_bytes=1024)
    assert (out == np.arange(256)[::-1]).all()


@both_thread_counts
@pytest.mark.parametrize("pause", ["s_sleep 1", "s_nop 0"])
def test_workgroups_that_wait_for_each_other_all_become_resident(threads, pause):
    arrived = np.zeros(1, np.uint32)
    Bench(threads=threads).run(MEET.format(pause=pause), arrived, 40, grid=(64 * 40, 1, 1))
    assert arrived[0] == 40


@both_thread_counts
def test_a_waiting_workgroup_does_not_hold_back_those_it_claimed(threads):
    arrived = np.zeros(1, np.uint32)
    Bench(threads=threads).run(MEET.format(pause="s_sleep 1"), arrived, 3, grid=(64 * 5000, 1, 1))
    assert arrived[0] == 5000


def test_a_wave_that_spins_on_the_lds_lets_its_neighbour_run():
    source = """
        v_readfirstlane_b32 s5, v0
        v_mov_b32 v1, 0
        s_cmp_eq_u32 s5, 0
        s_cbranch_scc1 reader
        ds_write_b32 v1, v0
        s_endpgm
    reader:
        ds_write_b32 v1, v1
    again:
        ds_read_b32 v2, v1
        v_cmp_eq_u32 vcc, 0, v2
        s_cbranch_vccnz again
        s_endpgm
    """
    dispatch = Bench().run(source, grid=(128, 1, 1), workgroup=(128, 1, 1), lds_bytes=4)
    assert dispatch.wave_instructions > 100


def test_a_kernel_that_waits_for_the_host_says_so_and_then_goes_on():
    bench, flag = Bench(), np.zeros(1, np.uint32)
    dispatch = bench.start(bench.load(MEET.format(pause="s_sleep 1")), flag, 2)
    assert [dispatch.advance() for _ in range(5)][-1] is DispatchStatus.WAITING
    flag[0] = 2
    finish(dispatch)


@both_thread_counts
@pytest.mark.parametrize("promote_after", [None, 0])
def test_an_endless_kernel_can_be_stopped_and_is_located(threads, promote_after):
    bench = Bench(threads=threads, promote_after=promote_after)
    kernel = bench.load("s_nop 0 \n again: v_add_u32 v1, 1, v1 \n s_branch again")
    dispatch = bench.start(kernel, grid=(64 * 8, 1, 1))
    assert {dispatch.advance() for _ in range(5)} == {DispatchStatus.RUNNING}
    dispatch.time_out(1)
    assert dispatch.advance() is DispatchStatus.FAULTED
    assert (dispatch.fault.pc, dispatch.fault.instruction) == (kernel + 260, "v_add_u32_e32 v1, 1, v1")
    assert bench.run("s_endpgm", grid=(64 * 8, 1, 1)).workgroups_started == 8


def test_an_interrupt_reaches_the_host_with_its_payload():
    bench = Bench()
    bench.run("s_mov_b32 m0, 77 \n s_sendmsg sendmsg(MSG_INTERRUPT) \n s_endpgm")
    assert bench.interrupts == [77]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"workgroup": (1025, 1, 1)}, "work-items"),
        ({"workgroup": (0, 1, 1)}, "work-items"),
        ({"lds_bytes": 65537}, "LDS"),
        ({"scratch_bytes": 1 << 30}, "scratch"),
    ],
)
def test_a_launch_that_no_gpu_could_hold_is_refused(shape, message):
    with pytest.raises(ValueError, match=message):
        Bench().run("s_endpgm", **shape)


def test_the_other_waves_catch_up_while_one_waits_for_a_load():
    """Each wave reads what the other stores. There is no barrier, but no card is slow enough to need one."""
    exchange = """
        s_load_dwordx4 s[8:11], s[0:1], 0
        v_lshlrev_b32 v1, 2, v0
        global_store_dword v1, v0, s[8:9]
        v_xor_b32 v2, 256, v1
        global_load_dword v2, v2, s[8:9]
        global_store_dword v1, v2, s[10:11]
        s_endpgm
    """
    passed, seen = np.zeros(128, np.uint32), np.zeros(128, np.uint32)
    Bench().run(exchange, passed, seen, grid=(128, 1, 1), workgroup=(128, 1, 1))
    assert (seen == (np.arange(128) ^ 64)).all()


@pytest.mark.parametrize("setting_out", ["", "global_store_dword v1, v0, s[10:11]\ns_barrier"])
@pytest.mark.parametrize("promote_after", [None, 0])
def test_all_waves_have_loaded_before_one_stores_what_it_loaded(setting_out, promote_after):
    """Each wave reads a counter that the first then raises. A card stores only after a load's latency."""
    counting = f"""
        s_load_dwordx4 s[8:11], s[0:1], 0
        v_lshlrev_b32 v1, 2, v0
        {setting_out}
        v_mov_b32 v3, 0
        global_load_dword v2, v3, s[8:9]
        v_add_u32 v4, 1, v2
        v_cmp_eq_u32 vcc, 0, v0
        s_and_saveexec_b64 s[12:13], vcc
        global_store_dword v3, v4, s[8:9]
        s_mov_b64 exec, s[12:13]
        global_store_dword v1, v2, s[10:11]
        s_endpgm
    """
    counter, seen = np.array([7], np.uint32), np.zeros(256, np.uint32)
    Bench(promote_after=promote_after).run(counting, counter, seen, grid=(256, 1, 1), workgroup=(256, 1, 1))
    assert (counter[0], set(seen)) == (8, {7})
