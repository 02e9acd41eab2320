"""A kernel that goes wrong ends with a fault that says where, and the engine goes on."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rocjitsu.engine.launch import DispatchStatus, FaultKind
from support.bench import Bench, Faulted, assemble

ENTRY = 256
LOAD_ADDRESS = "s_load_dwordx2 s[8:9], s[0:1], 0 \n v_lshlrev_b32 v1, 2, v0 \n"  # 12 bytes
both_paths = pytest.mark.parametrize("fast_paths", [True, False])


def fault_of(bench, source, *arguments, **shape):
    kernel = bench.load(source)
    dispatch = bench.start(kernel, *arguments, **shape)
    while (status := dispatch.advance()) is DispatchStatus.RUNNING:
        pass
    assert status is DispatchStatus.FAULTED
    return dispatch.fault._replace(pc=dispatch.fault.pc - kernel - ENTRY)


@both_paths
@pytest.mark.parametrize(
    ("instruction", "access"),
    [
        ("global_load_dword v2, v1, s[8:9]", "read"),
        ("global_store_dword v1, v2, s[8:9]", "write"),
        ("global_atomic_add v1, v2, s[8:9]", "atomic access"),
    ],
)
def test_an_access_past_a_mapping_names_the_first_lane_outside(fast_paths, instruction, access):
    bench = Bench(fast_paths=fast_paths)
    start = bench.place(np.zeros(100, np.uint32))
    fault = fault_of(
        bench, f"{LOAD_ADDRESS} {instruction} \n s_endpgm", start, grid=(128, 1, 1), workgroup=(128, 1, 1)
    )
    assert (fault.kind, fault.pc, fault.instruction) == (FaultKind.MEMORY, 12, instruction)
    assert (fault.wave, fault.lane, fault.address) == (1, 36, start + 400)
    assert fault.cause == f"{access} of 4 bytes at {start + 400:#x}, which is not mapped"


@both_paths
def test_an_inactive_lane_may_point_anywhere(fast_paths):
    data = np.zeros(3, np.uint32)
    Bench(fast_paths=fast_paths).run(
        f"{LOAD_ADDRESS} s_mov_b64 exec, 7 \n global_store_dword v1, v0, s[8:9] \n s_endpgm", data
    )
    assert list(data) == [0, 1, 2]


@both_paths
def test_read_only_memory_stays_as_it_is_even_after_a_read(fast_paths):
    bench, data = Bench(fast_paths=fast_paths), np.zeros(64, np.uint32)
    reads = "global_load_dword v2, v1, s[8:9] \n" * 70  # so that TLB entries hold this region
    source = f"{LOAD_ADDRESS} {reads} global_store_dword v1, v0, s[8:9] \n s_endpgm"
    fault = fault_of(bench, source, bench.place(data, writable=False))
    assert fault.read_only and "read-only" in fault.cause and not data.any()


def test_memory_that_was_unmapped_is_gone_for_the_next_dispatch():
    bench = Bench()
    start, source = (
        bench.place(np.zeros(64, np.uint32)),
        f"{LOAD_ADDRESS} global_load_dword v2, v1, s[8:9] \n s_endpgm",
    )
    bench.run(source, start)
    bench.space.unmap(start, 256)
    assert fault_of(bench, source, start).address == start


@pytest.mark.parametrize(
    ("source", "kind", "pc", "words"),
    [
        (
            "s_mov_b64 s[8:9], 16 \n s_load_dword s5, s[8:9], 0",
            FaultKind.MEMORY,
            4,
            "read of 4 bytes at 0x10",
        ),
        ("s_mov_b64 s[8:9], 16 \n s_setpc_b64 s[8:9]", FaultKind.MEMORY, 4, "jump to 0x10"),
        ("s_nop 0", FaultKind.MEMORY, 4, "not mapped"),
        (
            "scratch_store_dword off, v0, off offset:64",
            FaultKind.MEMORY,
            0,
            "offset 0x40 of a lane's scratch",
        ),
        (f"{LOAD_ADDRESS} global_atomic_add v1, v0, s[8:9] offset:1", FaultKind.MEMORY, 12, "not aligned"),
        ("s_nop 0 \n s_trap 2", FaultKind.TRAP, 4, "trapped"),
        ("s_nop 0 \n .long 0xffffffff, 0", FaultKind.ILLEGAL_INSTRUCTION, 4, "0xffffffff"),
        ("s_nop 0 \n s_setkill 1", FaultKind.ILLEGAL_INSTRUCTION, 4, "s_setkill is not supported"),
    ],
)
def test_each_kind_of_fault_is_located(source, kind, pc, words):
    fault = fault_of(Bench(), source, np.zeros(128, np.uint32), scratch_bytes=64)
    assert (fault.kind, fault.pc) == (kind, pc)
    assert words in fault.cause


def test_an_illegal_instruction_that_is_never_reached_does_no_harm():
    assert Bench().run("s_branch 1 \n .long 0xffffffff \n s_endpgm").wave_instructions == 2


def test_a_fault_names_its_workgroup_and_stops_the_other_threads():
    bench = Bench(threads=3)
    source = "s_cmp_eq_u32 s3, 7 \n s_cbranch_scc0 1 \n s_trap 2 \n s_endpgm"
    with pytest.raises(Faulted) as raised:
        bench.run(source, grid=(64, 1 << 30, 1))
    assert raised.value.fault.workgroup == (0, 7, 0)
    assert bench.run("s_endpgm", grid=(64, 100, 1)).workgroups_started == 100


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_random_bytes_end_or_fault_but_never_crash(seed):
    code = np.random.default_rng(seed).bytes(64) + assemble("s_endpgm \n s_endpgm")
    bench = Bench()
    dispatch = bench.start(bench.load(code), lds_bytes=512, scratch_bytes=16)
    status = dispatch.advance()
    if status in (DispatchStatus.RUNNING, DispatchStatus.WAITING):
        dispatch.time_out(1)
        dispatch.advance()
    assert (status is DispatchStatus.FINISHED) == (dispatch.fault is None)
