"""`rocjitsu translate`: limits, refusals and bad input."""

from pathlib import Path
from random import Random

import pytest

from rewrite.objects import ITEMS, assembled, assert_computes_as_the_host, compiled, launch
from rocjitsu import direct
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.files import code_objects
from rocjitsu.code.flow import entries
from rocjitsu.rewrite.translate import BadCode, Refused, translate
from support.clang import CLANG
from support.running import ROCJITSU, execute
from translate.outputs import checked_translation, lint_findings, load_both

# With the item's value in v2, which is stored again by STORE.
LOAD = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    s_mul_i32 s2, s2, 96
    v_add_lshl_u32 v1, s2, v0, 2
    s_waitcnt lgkmcnt(0)
    global_load_dword v2, v1, s[4:5]
    s_waitcnt vmcnt(0)
"""
STORE = "\nglobal_store_dword v1, v2, s[4:5]\ns_endpgm\n"
NEEDS_TEMPORARIES = "\nv_add_u32_sdwa v2, v2, v2 src0_sel:BYTE_0 src1_sel:WORD_0\n"


def each(template, numbers):
    return "".join(f"{template.format(n=n)}\n" for n in numbers)


def assert_gives(code, expected):
    assert [launch(program, "k") for program in load_both(code)] == [expected] * 2


def test_accumulation_registers_follow_the_others():
    body = (
        LOAD + "v_accvgpr_write_b32 a7, v2\nv_mov_b32 v2, 1\nv_accvgpr_read_b32 v3, a7\nv_add_u32 v2, v2, v3"
    )
    code = assembled("gfx950", body + STORE, vgprs=108, accum_offset=100)
    assert_gives(code, list(range(1, ITEMS + 1)))
    output = CodeObject(checked_translation(code))
    (described,) = output.metadata["amdhsa.kernels"]
    descriptor = output.kernels["k"].descriptor
    assert (descriptor.vgpr_count, described[".vgpr_count"], descriptor.wave32) == (108, 108, False)


def test_dead_registers_serve_where_all_are_used():
    fill, gather = each("v_mov_b32 v{n}, {n}", range(3, 256)), each("v_add_u32 v2, v2, v{n}", range(3, 256))
    body = LOAD + fill + gather.replace("v200\n", "v200\n" + NEEDS_TEMPORARIES) + STORE
    halfway = [item + sum(range(3, 201)) for item in range(ITEMS)]
    expected = [(value & 0xFF) + (value & 0xFFFF) + sum(range(201, 256)) for value in halfway]
    assert_gives(assembled("gfx950", body, vgprs=256), expected)


def test_a_kernel_with_no_register_to_spare_is_refused():
    body = LOAD + NEEDS_TEMPORARIES + each("v_add_u32 v2, v2, v{n}", range(256)) + STORE
    with pytest.raises(Refused, match="v_add_u32 needs more vector registers"):
        translate(assembled("gfx950", body, vgprs=256), "gfx1201")


def test_branches_reach_across_code_that_has_grown():
    growing = "v_pk_max_f16 v4, v5, v6\n" * 1500
    loop = f"s_mov_b32 s8, 3\nagain:\n{growing}v_add_u32 v2, 1, v2\ns_sub_u32 s8, s8, 1\ns_cmp_eq_u32 s8, 0\n"
    code = assembled("gfx950", f"{LOAD}{loop}s_cbranch_scc0 again{STORE}")
    assert_gives(code, list(range(3, ITEMS + 3)))
    assert len(checked_translation(code)) > (1 << 17)


def test_loads_that_stay_pending_round_a_loop_are_awaited():
    loop = """
        s_mov_b32 s8, 3
        global_load_dword v3, v1, s[4:5]
        again:
        global_store_dword v1, v2, s[4:5]
        s_waitcnt vmcnt(1)
        v_add_u32 v2, v2, v3
        global_load_dword v3, v1, s[4:5]
        s_sub_u32 s8, s8, 1
        s_cmp_eq_u32 s8, 0
        s_cbranch_scc0 again
    """
    code = assembled("gfx950", LOAD + loop + STORE)
    assert_gives(code, [5 * item for item in range(ITEMS)])
    without_waits = checked_translation(code).replace(
        bytes.fromhex("0000c0bf"), bytes.fromhex("000080bf")
    )  # s_wait_loadcnt 0
    assert lint_findings(without_waits)


@pytest.mark.parametrize(("workgroup", "wgp_mode"), [(256, 0), (1024, 1)])
def test_a_workgroup_too_large_for_one_compute_unit_gets_two(workgroup, wgp_mode):
    code = assembled("gfx950", LOAD + "v_mov_b32 v120, 0" + STORE, vgprs=128, workgroup=workgroup)
    assert (
        CodeObject(checked_translation(code)).metadata["amdhsa.kernels"][0][".workgroup_processor_mode"]
        == wgp_mode
    )


@pytest.mark.parametrize(
    ("arch", "line", "how", "reason"),
    [
        (
            "gfx950",
            "v_accvgpr_write_b32 a200, v199",
            {"vgprs": 404, "accum_offset": 200},
            "needs 401 vector registers",
        ),
        (
            "gfx950",
            "v_smfmac_f32_16x16x32_f16 v[0:3], v[4:5], v[8:11], v12",
            {},
            "has no equivalent on gfx1201",
        ),
        (
            "gfx950",
            "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:15], 0 cbsz:4",
            {},
            "multiplies fp4 by fp8",
        ),
        ("gfx942", "v_cvt_f32_fp8 v1, v2", {}, "FNUZ"),
        ("gfx950", "buffer_load_format_x v1, off, s[4:7], 0", {}, "buffer format"),
        ("gfx950", "s_mov_b32 s4, ttmp3", {}, "a trap temporary"),
        ("gfx950", "s_setreg_b32 hwreg(HW_REG_MODE, 9, 1), s4", {}, "bits of MODE"),
        ("gfx950", "v_add_f32 v1, v2, v3 clamp", {"directives": ".amdhsa_dx10_clamp 0"}, "DX10_CLAMP"),
        ("gfx950", "s_set_gpr_idx_on s4, gpr_idx(DST)\ns_branch 0", {}, "still indexed"),
        ("gfx950", "s_setpc_b64 s[4:5]", {}, "not known where"),
        ("gfx950", ".long 0xffffffff", {}, "starts no instruction"),
    ],
)
def test_refusals_name_the_kernel_the_pc_and_the_reason(arch, line, how, reason):
    code = assembled(arch, f"s_nop 0\n{line}\ns_endpgm", **how)
    with pytest.raises(Refused, match=reason) as refusal:
        translate(code, "gfx1201")
    (entry,) = entries(CodeObject(code).kernels["k"])
    assert (refusal.value.kernel, refusal.value.pc) == ("k", entry + 4 + 4 * line.count("\n"))


def test_damaged_code_is_translated_refused_or_bad():
    code, random, outcomes = compiled("gfx950"), Random(0), set()
    text = next(section.header for section in CodeObject(code).elf.sections if section.name == ".text")
    for attempt in range(40):
        damaged = bytearray(code)
        for _ in range(8):
            start, size = (text.offset, text.size) if attempt % 4 else (0, len(code))
            damaged[start + random.randrange(size)] = random.getrandbits(8)
        try:
            outcomes.add(CodeObject(translate(bytes(damaged), "gfx1201")).processor)
        except (BadCode, Refused) as error:
            outcomes.add(type(error))
    assert {"gfx1201", Refused} <= outcomes


def run_tool(source, output, target="gfx1201"):
    return execute(ROCJITSU, "translate", source, "--to", target, "-o", output, check=False)


def test_the_tool_takes_a_bundle(tmp_path):
    kernels = Path(__file__).parents[1] / "rewrite" / "kernels.hip"
    arches = [f"--offload-arch={arch}" for arch in ("gfx90a", "gfx942", "gfx950")]
    execute(*CLANG, "-O2", "--offload-device-only", *arches, kernels, "-o", tmp_path / "in")
    assert run_tool(tmp_path / "in", tmp_path / "out", "R9700").status == 0
    kept, translated = code_objects(memoryview((tmp_path / "out").read_bytes()))
    assert kept.processor == "gfx90a" and direct.load(tmp_path / "out", "gfx1201").kernels
    assert_computes_as_the_host(bytes(translated.data))
    chosen = code_objects(memoryview(translate(tmp_path / "in", "gfx1201", arch="gfx942")))
    assert [code.processor for code in chosen] == ["gfx90a", "gfx1201", "gfx950"]


@pytest.mark.parametrize(
    ("make", "target", "status", "message"),
    [
        (lambda: compiled("gfx950", source=Path(__file__).with_name("mixed.hip")), "gfx1201", 3, "refused: "),
        (lambda: compiled("gfx90a"), "gfx1201", 2, "has code for gfx90a, but not for gfx942 or gfx950"),
        (lambda: b"text", "gfx1201", 2, "holds no GPU code"),
        (lambda: compiled("gfx950"), "gfx942", 2, "only to gfx1201"),
    ],
)
def test_the_tool_writes_nothing_unless_it_succeeds(make, target, status, message, tmp_path):
    (tmp_path / "in").write_bytes(make())
    run = run_tool(tmp_path / "in", tmp_path / "out", target)
    assert run.status == status and message in run.stderr
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"in": make()}
