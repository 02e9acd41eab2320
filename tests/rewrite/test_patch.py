"""The patcher moves code and data about, and kernels still compute what the host does."""

import pytest

from rewrite.objects import (
    ITEMS,
    PRELOAD,
    WAVE64,
    assembled,
    assert_computes_as_the_host,
    compiled,
    launch,
    read_by_llvm,
)
from rocjitsu import direct
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph, entries
from rocjitsu.code.modes import in_clauses
from rocjitsu.isa.targets import GFX950
from rocjitsu.rewrite.fragments import constant, control, make, vgpr
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.refusal import Refused

NOP = control("s_nop")
BUILDS = [("gfx90a",), ("gfx942", *PRELOAD), ("gfx950", "-g"), ("gfx1100", *WAVE64), ("gfx1201", "-O0")]
STORE_V1 = """
    s_load_dwordx2 s[0:1], s[0:1], 0
    v_lshlrev_b32 v0, 2, v0
    s_waitcnt lgkmcnt(0)
    global_store_dword v0, v1, s[0:1]
    s_endpgm
"""


def patch_of(code, target=None):
    return Patch(ControlFlowGraph(CodeObject(code), whole=True), target)


def first_result(code):
    return launch(direct.load(code, threads=1), "k")[0]


def address_of(code, name):
    return next(symbol.address for symbol in CodeObject(code).symbols if symbol.name == name)


@pytest.mark.parametrize(
    ("build", "padding"), [(BUILDS[0], 0), (BUILDS[1], 9000), *((build, 300) for build in BUILDS)], ids=str
)
def test_code_is_laid_out_anew(build, padding):
    """The most padding puts branches out of reach."""
    patch = patch_of(original := compiled(*build))
    for index, block in enumerate(patch.flow.blocks.values()):
        is_chosen, count = (index % 8 == 0, 1) if build[-1] == "-O0" else (index % 2 == 1, 4)
        for op in block.ops[:count] if is_chosen else ():
            patch.insert(op.pc, [bytes.fromhex("000080bf") * padding])
    patch.metadata["note"] = "a longer note" * padding
    result = patch.laid_out()
    assert_computes_as_the_host(result)
    if padding < 1000:
        read_by_llvm(result)
    assert not padding or address_of(result, "table") > address_of(original, "table")
    code = CodeObject(result)
    assert code.metadata == (CodeObject(original).metadata | {"note": "a longer note" * padding})
    assert not [section for section in code.elf.sections if section.name.startswith(".debug")]
    for name, kernel in code.kernels.items():
        assert entries(kernel)[0] == address_of(result, name) and entries(kernel)[0] % 256 == 0


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_trampolines_leave_code_where_it_was(build):
    patch = patch_of(original := compiled(*build))
    fixed = {op.pc for reference in patch.flow.references.values() for op in reference.ops}
    for block in patch.flow.blocks.values():
        fixed |= in_clauses(block.ops)
        for op in block.ops:
            if op.pc not in fixed and (build[-1] != "-O0" or op.pc % 32 == 0):
                patch.insert(op.pc, [NOP] * 4)
    result = patch.with_trampolines()
    assert_computes_as_the_host(result)
    read_by_llvm(result)
    assert address_of(result, "calls") == address_of(original, "calls")
    assert address_of(result, "table") > address_of(original, "table")


def test_a_change_that_fits_touches_nothing_else():
    patch = patch_of(original := assembled("gfx942", f"v_mov_b32 v1, 7\n{STORE_V1}"))
    patch.replace(min(patch.flow.blocks), [make("v_mov_b32", "VOP1", dst=vgpr(1), src0=constant(9))])
    result = patch.with_trampolines()
    assert (first_result(original), first_result(result)) == (7, 9)
    assert len(result) == len(original)
    build_id_bytes = 20
    assert sum(a != b for a, b in zip(original, result, strict=True)) <= 1 + build_id_bytes


def test_trampolines_out_of_reach_give_way_to_a_new_layout():
    patch = patch_of(assembled("gfx942", f"v_mov_b32 v1, 7\n.fill 40000, 4, 0xbf800000\n{STORE_V1}"))
    patch.replace(min(patch.flow.blocks), [NOP, make("v_mov_b32", "VOP1", dst=vgpr(1), src0=constant(9))])
    assert first_result(patch.with_trampolines()) == 9


def test_entry_code_does_not_run_again_in_a_loop():
    loop = "v_add_u32 v1, 1, v1\nv_cmp_gt_u32 vcc, 50, v1\ns_cbranch_vccnz k\n"
    patch = patch_of(assembled("gfx942", loop + STORE_V1))
    patch.at_entry(min(patch.flow.blocks), [make("v_mov_b32", "VOP1", dst=vgpr(1), src0=constant(40))])
    assert first_result(patch.laid_out()) == 50


def test_hand_written_long_jumps_and_tables_among_code():
    body = f"""
        s_getpc_b64 s[4:5]
        .Lbase: s_add_i32 s6, .Lforward - .Lbase - 4, 4
        s_add_u32 s4, s4, s6
        s_addc_u32 s5, s5, 0
        s_setpc_b64 s[4:5]
        .Lback: s_getpc_b64 s[4:5]
        .Lhere: s_add_u32 s4, s4, .Lnumbers - .Lhere
        s_addc_u32 s5, s5, 0
        s_load_dword s4, s[4:5], 4
        s_waitcnt lgkmcnt(0)
        v_mov_b32 v1, s4
        {STORE_V1}
        .Lnumbers: .long 0xffffffff, 1234
        .Lforward: s_getpc_b64 s[4:5]
        .Lthere: s_add_i32 s6, .Lback - .Lthere - 4, 4
        s_abs_i32 s6, s6
        s_sub_u32 s4, s4, s6
        s_subb_u32 s5, s5, 0
        s_setpc_b64 s[4:5]
    """
    patch = patch_of(assembled("gfx942", body))
    for start in patch.flow.blocks:
        patch.insert(start, [NOP] * 5)
    assert first_result(once := patch.laid_out()) == 1234
    assert first_result(patch_of(once).laid_out()) == 1234


@pytest.mark.parametrize(("label", "result"), [(".Lbefore", 1), (".Lafter", 2)])
def test_a_long_jump_that_tests_the_sign_of_its_distance(label, result):
    body = f"""
        s_cbranch_execnz .Lstart
        .Lbefore: v_mov_b32 v1, 1
        {STORE_V1}
        .Lstart: s_getpc_b64 s[4:5]
        .Lbase: s_add_i32 s6, {label} - .Lbase - 4, 4
        s_cmp_ge_i32 s6, 0
        s_cbranch_scc1 .Lpositive
        s_abs_i32 s6, s6
        s_sub_u32 s4, s4, s6
        s_subb_u32 s5, s5, 0
        s_setpc_b64 s[4:5]
        .Lpositive: s_add_u32 s4, s4, s6
        s_addc_u32 s5, s5, 0
        s_setpc_b64 s[4:5]
        .Lafter: v_mov_b32 v1, 2
        {STORE_V1}
    """
    patch = patch_of(original := assembled("gfx942", body))
    for start in patch.flow.blocks:
        patch.insert(start, [NOP] * 5)
    assert first_result(patch.laid_out()) == first_result(original) == result


def test_the_target_changes_and_other_kernels_trap():
    patch = patch_of(compiled("gfx942"), GFX950)
    patch.keep_only(["collatz"])
    for block in patch.flow.reachable("collatz"):
        for op in block.ops[: -1 if len(block.successors) > 1 or block.exit.name == "JUMP" else None]:
            patch.replace(op.pc, [op.instruction])
    code = CodeObject(result := patch.laid_out())
    assert (code.processor, code.metadata["amdhsa.target"]) == ("gfx950", "amdgcn-amd-amdhsa--gfx950")
    program = direct.load(result)
    assert launch(program, "collatz") == launch(direct.load(compiled("gfx942")), "collatz") != [*range(ITEMS)]
    with pytest.raises(direct.KernelFault, match="trap"):
        launch(program, "calls")


@pytest.mark.parametrize(
    ("body", "offset", "reason"),
    [
        ("s_load_dwordx2 s[4:5], s[0:1], 0\ns_waitcnt lgkmcnt(0)\ns_setpc_b64 s[4:5]", 12, "not known where"),
        ("s_nop 0\ns_getpc_b64 s[4:5]\ns_load_dword s6, s[4:5], 64\ns_endpgm", 4, "uses its PC"),
        ("s_getpc_b64 s[4:5]\ns_add_u32 s4, s4, s2\ns_addc_u32 s5, s5, 0\ns_endpgm", 0, "uses its PC"),
        ("s_nop 0\n.long 0xffffffff\ns_endpgm", 4, "starts no instruction"),
        ("s_cbranch_scc0 1\ns_mov_b32 s0, 0xbf810000\ns_endpgm", 8, "middle of an instruction"),
        ("s_cbranch_join s2\ns_endpgm", 0, "s_cbranch_join"),
    ],
)
def test_code_that_cannot_be_moved_is_refused(body, offset, reason):
    patch = patch_of(code := assembled("gfx942", body))
    with pytest.raises(Refused, match=reason) as raised:
        patch.laid_out()
    assert (raised.value.kernel, raised.value.pc) == ("k", address_of(code, "k") + offset)
