"""What one instruction with random operands does not show: state, edges, and a lack of registers."""

import numpy as np
import pytest

from rocjitsu.isa.targets import GFX950, GFX1201
from support.bench import Bench, Faulted, assemble
from translate.differential import (
    MEMORY,
    SPARE_VECTORS,
    check,
    edge_case_registers,
    final_state,
    listing,
    translated,
)

RAW = 0x27000  # the last dword of an ordinary buffer resource
LOAD, OTHER_LOAD = (f"global_load_dword v{n}, v0, s[0:1]\n" for n in (1, 2))
SIGNALING, QUIET, ONE = 0x7F80_0001, 0x7FC0_0002, 0x3F80_0000


def lines_for(text):
    return listing(translated(assemble(text, GFX950)))


def with_buffer(records, stride=0, settings=RAW, swizzle=0):
    """Registers with a buffer resource in s[32:35], each lane's number in v32, and four times that in v33."""
    before = edge_case_registers(0)
    before.s[:, 32:36] = (
        MEMORY & 0xFFFF_FFFF,
        (MEMORY >> 32) | (stride << 16) | (swizzle << 30),
        records,
        settings,
    )
    before.v[:, 32], before.v[:, 33] = np.arange(64), 4 * np.arange(64)
    return before


@pytest.mark.parametrize("records", [0, 1, 101, 102, 103, 104, 0xFFFF_FFFF])
@pytest.mark.parametrize("settings", [RAW, 0])
def test_raw_buffers_end_where_they_did(records, settings):
    loads = """
        buffer_load_ubyte v8, v32, s[32:35], 0 offen offset:60
        buffer_load_ushort v9, v33, s[32:35], 2 offen
        buffer_load_dwordx4 v[12:15], v33, s[32:35], 8 offen
        buffer_store_dword v20, v33, s[32:35], 0 offen
    """
    check(loads, with_buffer(records, settings=settings))


@pytest.mark.parametrize("stride", [0, 12])
def test_structured_buffers_end_where_they_did(stride):
    loads = """
        buffer_load_dword v8, v32, s[32:35], 0 idxen
        buffer_load_dword v9, v[32:33], s[32:35], 0 idxen offen
    """
    check(loads, with_buffer(41, stride, swizzle=1))  # that bit is only a hint for the cache


@pytest.mark.parametrize("resource", [{"swizzle": 2}, {"settings": RAW | (1 << 23)}])
def test_a_resource_that_interleaves_lanes_traps(resource):
    code = translated(assemble("buffer_load_dword v8, v33, s[32:35], 0 offen", GFX950))
    with pytest.raises(Faulted, match="trap"):
        final_state(GFX1201, code, with_buffer(64, **resource))


@pytest.mark.parametrize("ieee", [True, False])
def test_a_signaling_nan_wins_only_in_ieee_mode(ieee):
    before = edge_case_registers(0)
    before.v[:, 1:3, :4] = [SIGNALING, ONE, QUIET, ONE], [ONE, SIGNALING, ONE, QUIET]
    before.v[:, 1:3, 4:] = ONE
    found = check("v_max_f32 v8, v1, v2\nv_med3_f32 v9, v1, v2, v2", before, ieee=ieee)["v"][0, 8, :4]
    assert found.tolist() == [SIGNALING | (1 << 22) if ieee else ONE] * 2 + [ONE] * 2


@pytest.mark.parametrize(
    "text",
    [
        "v_pk_mul_f32 v[8:9], v[8:9], v[8:9] op_sel:[1,1] op_sel_hi:[0,0]",
        "v_pk_mov_b32 v[8:9], v[8:9], v[8:9] op_sel:[1,0]",
        "v_lshl_add_u64 v[8:9], s[8:9], 3, v[8:9]",
        "v_cmp_lt_u32 s[8:9], s8, v1",
        "v_mov_b64 v[8:9], src_shared_base",
        "v_lshl_add_u64 v[8:9], v[2:3], 0, src_private_base",
        "s_getreg_b32 s8, hwreg(HW_REG_SH_MEM_BASES, 0, 16)",
        "s_getreg_b32 s9, hwreg(HW_REG_SH_MEM_BASES, 16, 16)",
        "s_getreg_b32 s8, hwreg(HW_REG_XCC_ID, 0, 4)\ns_getreg_b32 s9, hwreg(HW_REG_MODE, 0, 8)",
        "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 1\nv_cvt_f32_u32 v8, v1",
        "s_setreg_b32 hwreg(HW_REG_MODE, 0, 2), s1\nv_cvt_f32_u32 v8, v1",
    ],
)
def test_overlapping_operands_and_hardware_registers(text):
    check(text)


def test_any_operand_can_be_indexed():
    check("""
        s_mov_b32 m0, 0x12345678
        s_set_gpr_idx_on 3, gpr_idx(SRC1, DST)
        v_add_u32 v8, v1, v2
        s_set_gpr_idx_idx 5
        v_mov_b64 v[20:21], v[2:3]
        s_set_gpr_idx_mode gpr_idx(SRC0)
        v_mov_b32 v30, v40
        s_set_gpr_idx_off
        v_mov_b32 v31, m0
    """)


@pytest.mark.parametrize("operands", ["SRC0", "DST", "SRC0, SRC1, SRC2, DST"])
@pytest.mark.parametrize(
    "text",
    [
        "v_writelane_b32 v8, s1, 37",
        "v_readlane_b32 s8, v12, 37\nv_readfirstlane_b32 s9, v13",
        "v_swap_b32 v8, v12",
        "v_permlane32_swap_b32 v8, v12",
        "v_pk_mov_b32 v[8:9], v[12:13], v[16:17] op_sel:[1,0]",
        "v_fmac_f64 v[8:9], -v[12:13], v[16:17]",
        "v_mfma_i32_16x16x32_i8 v[8:11], v[12:13], v[16:17], v[20:23]",
    ],
)
def test_indexing_reaches_other_lanes_and_written_sources(text, operands):
    before = edge_case_registers(0)
    before.v[:, 8:20] >>= 2  # no NaNs
    check(f"s_set_gpr_idx_on 2, gpr_idx({operands})\n{text}\ns_set_gpr_idx_off", before)


def test_a_signaling_nan_wins_an_atomic_maximum():
    before = with_buffer(0)
    before.v[:, 1], before.v[:, 2] = ONE, SIGNALING
    found = check("ds_write_b32 v33, v1\nds_max_f32 v33, v2\nds_read_b32 v8, v33", before)["v"][0, 8]
    assert (found == (SIGNALING | (1 << 22))).all()


def test_lds_addresses_by_lane_do_not_wrap():
    text = """
        ds_write_b32 v33, v1 offset:16
        s_mov_b32 m0, 0xfff0
        ds_read_addtid_b32 v8 offset:32
        s_mov_b32 m0, 8
        ds_write_addtid_b32 v2 offset:8
        ds_read_addtid_b32 v9 offset:8
    """
    check(text, with_buffer(0))


def test_accumulation_registers_serve_memory_and_matrices():
    before = with_buffer(4096)
    check(
        """
        s_mov_b64 exec, -1
        buffer_load_dwordx2 a[4:5], v33, s[32:35], 0 offen
        ds_write_b32 v33, a4
        ds_read_b32 a6, v33
        v_accvgpr_mov_b32 a7, a5
        v_mfma_f32_16x16x16_f16 a[0:3], a[4:5], a[6:7], 0
        v_accvgpr_read_b32 v8, a3
        global_store_dword v33, a1, s[32:33] offset:1024
        """,
        before._replace(**{name: part[:1] for name, part in before._asdict().items()}),
    )


def test_scalar_registers_are_borrowed_where_none_is_free():
    text = "s_cmp_eq_u32 0, 0\nbuffer_load_dword v8, v33, s[32:35], 4 offen\nv_max_f32 v9, s1, 1.0"
    check(text, with_buffer(100), spare=SPARE_VECTORS)


def test_an_interrupt_carries_m0():
    code = Bench(GFX950).code("s_mov_b32 m0, 77\ns_sendmsg sendmsg(MSG_INTERRUPT)")
    for bench, form in ((Bench(GFX950), code), (Bench(GFX1201, 64), translated(code))):
        bench.run_waves(form, edge_case_registers(0, waves=1))
        assert bench.interrupts == [77]


@pytest.mark.parametrize(("name", "tick"), [("s_memtime", 1), ("s_memrealtime", 10)])
def test_clocks_advance(name, tick):
    text = f"{name} s[8:9]\ns_sleep 1\n{name} s[10:11]\ns_waitcnt lgkmcnt(0)"
    after = final_state(GFX1201, translated(assemble(text, GFX950)), edge_case_registers(0))
    first, second = after["s"][0, 8:12].copy().view(np.uint64)
    assert 0 < (second - first) * tick < 600e9 and (after["scc"] == edge_case_registers(0).scc).all()


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        (f"{LOAD}{OTHER_LOAD}v_not_b32 v3, v1", "s_wait_loadcnt 0x1"),
        (f"{LOAD}global_store_dword v0, v2, s[0:1]\nv_not_b32 v3, v1", "s_wait_loadcnt 0x0"),
        ("global_load_dword v1, v0, s[0:1]\nglobal_load_dword v1, v0, s[2:3]", "s_wait_loadcnt 0x0"),
        ("ds_read_b32 v1, v0\nds_write_b32 v0, v2\nv_not_b32 v3, v1", "s_wait_dscnt 0x1"),
        ("ds_read_b32 v1, v0\nds_nop\nv_not_b32 v3, v1", "s_wait_dscnt 0x0"),
        ("flat_load_dword v1, v[2:3]\nds_read_b32 v4, v0\nv_not_b32 v3, v1", "s_wait_dscnt 0x0"),
        ("s_load_dword s4, s[0:1], 0\ns_load_dword s5, s[0:1], 4\ns_not_b32 s6, s4", "s_wait_kmcnt 0x0"),
        ("v_not_b32 v1, s4\ns_mov_b32 s5, 1\ns_not_b32 s6, s5", "s_wait_alu depctr_sa_sdst(0)"),
        ("v_cmp_eq_u32 vcc, v1, v2\nv_cndmask_b32 v1, v2, v3, vcc", "s_wait_alu depctr_va_vcc(0)"),
        ("v_readfirstlane_b32 s4, v1\nv_not_b32 v1, s4", "s_wait_alu depctr_va_sdst(0)"),
        ("global_store_dword v0, v2, s[0:1]\nglobal_atomic_add v0, v2, s[2:3]", "s_wait_storecnt 0x0"),
    ],
)
def test_the_last_instruction_waits(text, wait):
    assert wait in lines_for(text)[-3:-1]


def test_independent_instructions_do_not_wait():
    text = "global_load_dword v1, v0, s[0:1]\ns_mov_b32 s5, 1\ns_not_b32 s6, s5\nv_not_b32 v3, v2"
    assert len(lines_for(text)) == 4


def test_a_barrier_waits_for_memory():
    assert lines_for("s_barrier")[1:3] == ["s_wait_storecnt 0x0", "s_barrier_signal -1"]


@pytest.mark.parametrize(
    ("text", "policy"),
    [
        ("global_load_dword v1, v0, s[0:1] sc1", "scope:SCOPE_DEV"),
        ("global_store_dword v0, v1, s[0:1] sc0 sc1", "scope:SCOPE_SYS"),
        ("global_load_dword v1, v0, s[0:1] nt", "th:TH_LOAD_NT"),
        ("global_atomic_add v1, v0, v1, s[0:1] sc0", "th:TH_ATOMIC_RETURN scope:SCOPE_DEV"),
        ("buffer_wbl2 sc0 sc1", "global_wb scope:SCOPE_SYS"),
        ("buffer_inv sc1", "global_inv scope:SCOPE_DEV"),
    ],
)
def test_cache_policies_are_those_that_llvm_gives_the_same_source(text, policy):
    assert lines_for(text)[-1].endswith(policy)
