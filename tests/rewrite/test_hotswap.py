"""Hotswapped code gives on stepping A0 the bits that the original gives on B0."""

import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from rewrite.objects import assembled, compiled, read_by_llvm
from rocjitsu import direct
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph
from rocjitsu.rewrite.hotswap import BadCode, Refused, hotswap
from support.running import ROCJITSU, execute

PREFIX = bytes.fromhex("00 00 35 CC 80 00 01 04")
FORMATS = {"FP8": 16, "BF8": 16, "FP6": 12, "BF6": 12, "FP4": 8}
MIXED = "v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[24:35], v[40:47], v[56:63] matrix_a_fmt:MATRIX_FMT_BF6"
MIXED += " matrix_b_fmt:MATRIX_FMT_FP4"
LONG_K = "v_wmma_f32_16x16x128_fp8_bf8 v[8:15], v[24:39], v[40:55], v[56:63]"
TALL = "v_wmma_f32_32x16x128_f4 v[8:23], v[24:39], v[40:47], v[56:71]"
FIRST, LAST = 4, 76  # the registers that a kernel loads and stores


def kernel(body, after=""):
    def each(access):
        return "".join(
            f"{access.format(f'v[{n}:{n + 3}]')} offset:{4 * (n - FIRST)}\n" for n in range(FIRST, LAST, 4)
        )

    source = f"""
        s_load_b64 s[0:1], s[0:1], 0
        v_mul_u32_u24 v0, {4 * (LAST - FIRST)}, v0
        s_wait_kmcnt 0
        {each("global_load_b128 {}, v0, s[0:1]")}
        s_wait_loadcnt 0
        {body}
        {each("global_store_b128 v0, {}, s[0:1]")}
        s_endpgm
    """
    return assembled("gfx1250", source, after=after, vgprs=1024)


def finite_bits(shape):
    """Dwords that hold no NaN or huge number in any format, though their sums round."""
    return np.random.default_rng(0).integers(0, 1 << 32, shape, np.uint32) & 0xBFBF_BFBF


def run(code, stepping):
    registers = finite_bits((32, LAST - FIRST))
    registers[:, :4] = 0x7C7C_7C7C + (registers[:, :4] & 0x0303_0303)  # scales near 1
    direct.load(code, threads=1, stepping=stepping).launch("k", registers, 0, block=32, timeout=60)
    return registers


def names(code):
    blocks = ControlFlowGraph(CodeObject(code), whole=True).blocks.values()
    return [op.instruction.name for block in blocks for op in block.ops]


def check(code):
    swapped = hotswap(code)
    with pytest.raises(direct.KernelFault, match=r"(v_wmma\w+|s_sethalt) needs stepping B0") as caught:
        run(code, "a0")
    assert caught.value.kind == "illegal-instruction"
    found = run(swapped, "A0")
    np.testing.assert_array_equal(found, run(code, "b0"))
    assert (found != run(kernel(""), None)).any() and np.isfinite(found.view(np.float32)).mean() > 0.9
    assert hotswap(swapped) == swapped
    return swapped


@pytest.mark.parametrize(("a", "b"), [("FP8", "BF8"), ("FP6", "FP4"), ("FP4", "FP8"), ("BF8", "BF6")])
def test_a_standalone_product_gets_unit_scales(a, b):
    line = f"v_wmma_f32_16x16x128_f8f6f4 v[8:15], v[24:{23 + FORMATS[a]}], v[40:{39 + FORMATS[b]}], v[56:63]"
    code = kernel(f"{line} matrix_a_fmt:MATRIX_FMT_{a} matrix_b_fmt:MATRIX_FMT_{b} neg_lo:[0,0,1]")
    own_bytes = re.search(rb"..\x33\xcc....", code, re.DOTALL)[0]
    assert PREFIX + own_bytes in check(code)


@pytest.mark.parametrize(("d", "a", "b"), list(product(["f32", "f16"], ["fp8", "bf8"], ["fp8", "bf8"])))
def test_k_is_split(d, a, b):
    last = {"f32": 7, "f16": 3}[d]
    line = f"v_wmma_{d}_16x16x128_{a}_{b} v[8:{8 + last}], v[24:39], v[40:55], v[56:{56 + last}]"
    signs = "neg_lo:[0,0,1] neg_hi:[0,0,1]" if a == b else ""
    swapped = check(kernel(f"{line} matrix_a_reuse {signs}"))
    assert names(swapped).count(f"v_wmma_{d}_16x16x64_{a}_{b}") == 2
    assert "reuse" not in read_by_llvm(swapped)


SCALED = TALL.replace("wmma", "wmma_scale")


@pytest.mark.parametrize(
    "line",
    [
        f"{TALL} neg_lo:[0,0,1] neg_hi:[0,0,1]",
        TALL.replace("v[56:71]", "2.0"),
        TALL.replace("v[8:23]", "v[56:71]"),
        TALL.replace("v[8:23]", "v[64:79]"),  # the second half has to go first
        f"{SCALED}, v4, v5 matrix_b_scale:MATRIX_SCALE_ROW1",
        f"{SCALED.replace('scale', 'scale16')}, v[4:5], v[6:7] matrix_a_scale_fmt:MATRIX_SCALE_FMT_E5M3"
        " matrix_b_scale_fmt:MATRIX_SCALE_FMT_E5M3",
    ],
    ids=["signs", "constant", "in-place", "overlapping", "scale", "scale16"],
)
def test_m_is_split(line):
    listing = read_by_llvm(check(kernel(line)))
    assert len(re.findall(r"v_wmma_scale(16)?_f32_16x16x128_f8f6f4.*FP4.*FP4", listing)) == 2


def test_halves_in_other_banks():
    """A runs from one bank into the next, and D lies in another than C."""
    moves = [f"v_mov_b32 v{(248 + n) % 256}, v{24 + n}" for n in range(16)]
    copies = "\n".join([*moves[:8], "s_set_vgpr_msb 0x40", *moves[8:]])
    results = "".join(f"v_mov_b32 v{8 + n}, v{8 + n}\n" for n in range(8))
    body = f"""
        {copies}
        s_setreg_imm32_b32 hwreg(HW_REG_MODE, 12, 2), 2
        {LONG_K.replace("v[24:39]", "v[248:263]")}
        v_add_f32 v8, v4, v5
        s_set_vgpr_msb 2
        {results}
        s_set_vgpr_msb 0
    """
    check(kernel(body))


def test_a_halt_becomes_a_nop_in_place():
    code = kernel("s_sethalt 1\nv_mov_b32 v4, 7")
    swapped = hotswap(code)
    assert len(swapped) == len(code) and (run(swapped, "a0")[:, 0] == 7).all()
    assert names(swapped) == [name.replace("s_sethalt", "s_nop") for name in names(code)]
    with pytest.raises(direct.KernelFault, match="s_sethalt needs stepping B0"):
        run(code, "a0")


def test_what_a0_has_is_left_alone():
    """The code includes literals that have the bytes of instructions which A0 lacks."""
    scaled = "v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[24:39], v[40:55], 0, v4, v5"
    scaled16 = "v_wmma_scale16_f32_16x16x128_f8f6f4 v[8:15], v[24:39], v[40:55], 0, v[4:5], v[6:7]"
    code = kernel(f"{scaled}\n{scaled16}\nv_mov_b64 v[4:5], 0x04e25118cc330008\ns_mov_b32 s4, 0xcc880008")
    assert hotswap(code) == code
    np.testing.assert_array_equal(run(code, "a0"), run(code, "b0"))


def test_code_stays_where_it_was():
    code = kernel(f"{MIXED}\n{LONG_K}\n{TALL}")
    before, after = (
        re.findall(r"^\t(\w+).*// (\w+):", read_by_llvm(each), re.M) for each in (code, check(code))
    )
    moved = dict(map(reversed, after))
    assert {moved[pc] for name, pc in before if moved[pc] != name} == {"s_branch"}


def test_a_site_too_far_from_the_end_for_a_branch():
    check(kernel(f"{TALL}\n.fill 33000, 4, 0xbf800000\n{MIXED}"))


def test_a_clause_around_a_site_is_dropped():
    clause = "s_clause 1\ns_load_b32 s4, s[0:1], 0\ns_load_b32 s5, s[0:1], 4\ns_wait_kmcnt 0"
    swapped = check(kernel(f"{clause}\ns_clause 1\n{LONG_K}\n{LONG_K}"))
    assert names(swapped).count("s_clause") == 1


@pytest.mark.parametrize(("before", "clauses"), [(63, 0), (64, 1)])
def test_the_longest_clause_has_64_instructions(before, clauses):
    code = kernel("s_clause 63\n" + "v_mov_b32 v4, v5\n" * before + LONG_K)
    assert names(hotswap(code)).count("s_clause") == clauses


@pytest.mark.parametrize("flags", [(), ("-mllvm", "-amdgpu-expert-scheduling-mode")], ids=["usual", "expert"])
def test_compiled_kernels(flags, tmp_path):
    code = compiled("gfx1250", *flags, source="matrices.hip")
    swapped = hotswap(code)
    for name in ("mixed", "tiled"):
        results = np.zeros((2, 64 * 18, 16), np.float32)
        for each, stepping, result in zip((code, swapped), ("b0", "a0"), results, strict=True):
            direct.load(each, threads=1, stepping=stepping).launch(
                name, finite_bits((3 * 64, 16)), result, 3, block=32
            )
        assert results[0, :64].all() and np.isfinite(results).all()
        np.testing.assert_array_equal(*results)
    assert "s_set_vgpr_msb" in read_by_llvm(swapped) and hotswap(swapped) == swapped
    (tmp_path / "swapped").write_bytes(swapped)
    assert "0 hazards in 2 kernels" in execute(ROCJITSU, "lint", tmp_path / "swapped").stderr


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (LONG_K.replace("v[8:15]", "v[32:39]"), "D overlaps the second half"),
        (TALL.replace("v[8:23]", "v[36:51]"), "each half of its D overlaps"),
        (f"s_cbranch_scc1 1\ns_set_vgpr_msb 1\n{LONG_K}", "not known which banks"),
        (f"s_setreg_b32 hwreg(HW_REG_MODE), s4\n{TALL}", "not known which banks"),
        (f"s_set_vgpr_msb 3\n{LONG_K.replace('v[24:39]', 'v[248:263]')}", "past the last"),
        ("s_add_pc_i64 s[4:5]", "where s_add_pc_i64 leads"),
        (".long 0xffffffff", "no instruction"),
        (f"s_cbranch_scc1 2\n.long 0xcc350000, 0x04010080\n{MIXED}", "middle of an instruction"),
    ],
)
def test_what_cannot_be_rewritten_is_refused(body, reason):
    with pytest.raises(Refused, match=reason) as caught:
        hotswap(kernel(body))
    assert caught.value.kernel == "k" and caught.value.pc


def test_the_command(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    for code, status, words in (
        (kernel(LONG_K.replace("v[8:15]", "v[32:39]")), 3, "refused: k at pc 0x"),
        (assembled("gfx1201", "s_endpgm"), 2, "but not for gfx1250"),
        (kernel(TALL)[:900], 2, ""),
        (kernel(TALL), 0, ""),
    ):
        source.write_bytes(code)
        done = execute(ROCJITSU, "hotswap", source, "-o", output, check=False)
        assert (done.status, output.exists(), source.read_bytes()) == (status, status == 0, code)
        assert words in done.stderr and "Traceback" not in done.stderr
    assert output.read_bytes() == hotswap(source)


def test_a_bundle_keeps_its_other_code():
    bundle = compiled("gfx1250", "--gpu-bundle-output", "--offload-arch=gfx942", source="kernels.hip")
    swapped = hotswap(bundle)
    assert hotswap(swapped) == swapped
    assert direct.load(swapped, "gfx942").kernels == direct.load(swapped, "gfx1250", stepping="a0").kernels
    with pytest.raises(BadCode):
        hotswap(b"")


@pytest.mark.parametrize(("arch", "stepping"), [("gfx1250", "c0"), ("gfx1201", "a0")])
def test_an_unknown_stepping(arch, stepping):
    with pytest.raises(ValueError, match=f"{arch} has no stepping"):
        direct.load(assembled(arch, "s_endpgm"), stepping=stepping)


def test_the_manual_s_example_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "gfx1250.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("gemm.hsaco").write_bytes(kernel(TALL))
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], found := {})
    assert found["program"].kernels == ["k"]
