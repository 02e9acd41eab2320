"""Instrumented kernels compute what they did, and count what the emulator counts."""

from collections import Counter

import numpy as np
import pytest

from rewrite.objects import (
    ITEMS,
    ON_HOST,
    PRELOAD,
    WAVE64,
    assembled,
    assert_computes_as_the_host,
    block_starts,
    compiled,
    counted,
    hazards,
    launch,
    read_by_llvm,
    run_counting_pcs,
)
from rocjitsu import direct
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph, entries
from rocjitsu.isa.targets import TARGETS
from rocjitsu.rewrite import BadCode, Probe, Refused, instrument

BUILDS = [
    ("gfx90a",),
    ("gfx942",),
    ("gfx942", "-O0"),
    ("gfx950", *PRELOAD, "-g"),
    ("gfx1100",),
    ("gfx1201",),
    ("gfx1201", *WAVE64),
]
PLACES = 1 << 14


def assert_counts_exactly(original):
    """Instrument an object with the one kernel `k`, and check its results and counts."""
    (expected,), runs = run_counting_pcs(original, ["k"])
    program = direct.load(result := instrument(original), threads=1)
    assert launch(program, "k") == expected != [*range(ITEMS)]
    assert counted(program) == {start: runs[start] for start in block_starts(original)}
    assert hazards(result) == []
    read_by_llvm(result)
    return CodeObject(result)


@pytest.mark.parametrize("build", BUILDS, ids=" ".join)
def test_compiled_kernels_count_their_blocks(build):
    result = instrument(original := compiled(*build))
    program = assert_computes_as_the_host(result)
    _, runs = run_counting_pcs(original, ON_HOST)
    assert counted(program) == {start: runs[start] for start in block_starts(original)}
    assert len(set(counted(program).values())) > 5
    assert hazards(result) == hazards(original) == []
    # A call through a pointer seems to reach more functions than the compiler knows that it does.
    assert missing_registers(CodeObject(result)) <= missing_registers(CodeObject(original))
    read_by_llvm(result)


def under_pressure(arch, vgprs, sgprs, workgroup=256, directives="", agprs=0):
    """A kernel that keeps this many registers, VCC, SCC, M0 and an odd EXEC live through a loop."""
    target, lanes = TARGETS[arch], TARGETS[arch].lanes
    wait = "s_wait_kmcnt 0" if target.has_extended_wait_counts else "s_waitcnt 0"
    add = "v_add_nc_u32" if target.has_gfx11_insts else "v_add_u32"
    mask, vcc = ("exec", "vcc") if lanes == 64 else ("exec_lo", "vcc_lo")
    body = [
        f"s_load_dwordx2 s[0:1], s[0:1], 0\n{wait}\ns_mov_b32 s2, 3\ns_mov_b32 m0, 77",
        *(f"s_mov_b32 s{n}, {n * 7919}" for n in range(3, sgprs)),
        *(f"v_mul_u32_u24 v{n}, {n * 31}, v0" for n in range(1, vgprs)),
        *(f"v_accvgpr_write_b32 a{n}, v{n % vgprs}" for n in range(agprs)),
        f"v_cmp_gt_u32 {vcc}, 21, v0\ns_and_b{lanes} {mask}, {mask}, 0x0ff0ff0f",
        ".Lloop: s_addc_u32 s3, s3, 0",
        f"v_cndmask_b32 v1, v2, v1, {vcc}\n{add} v2, v2, v1",
        "s_sub_u32 s2, s2, 1\ns_cmp_lg_u32 s2, 0\ns_cbranch_scc1 .Lloop",
        f"s_addc_u32 s3, s3, m0\ns_mov_b{lanes} {mask}, -1" if lanes == 32 else "s_addc_u32 s3, s3, m0",
        f"s_mov_b32 exec_lo, -1\nv_cndmask_b32 v1, v2, v1, {vcc}",
        *(f"s_mul_i32 s3, s3, 3\ns_add_u32 s3, s3, s{n}" for n in range(4, sgprs)),
        *(f"v_lshl_add_u32 v1, v1, 1, v1\n{add} v1, v1, v{n}" for n in range(2, vgprs)),
        *(f"v_accvgpr_read_b32 v2, a{n}\n{add} v1, v1, v2" for n in range(agprs)),
        f"{add} v1, s3, v1\nv_lshlrev_b32 v0, 2, v0\nglobal_store_dword v0, v1, s[0:1]\ns_endpgm",
    ]
    sizes = {"vgprs": vgprs + agprs, "sgprs": sgprs, "accum_offset": vgprs, "workgroup": workgroup}
    return assembled(arch, "\n".join(body), **sizes, directives=directives)


BIG_SCRATCH = ".amdhsa_private_segment_fixed_size 6000\n.amdhsa_enable_private_segment 1"
PRESSURES = {
    "room to grow": ("gfx942", 16, 16),
    "agprs move up": ("gfx942", 16, 16, 256, "", 8),
    "no vgpr": ("gfx942", 256, 16),
    "no vgpr for its workgroup": ("gfx950", 64, 16, 1024, "", 64),
    "no sgpr": ("gfx950", 16, 102),
    "nothing": ("gfx942", 256, 102),
    "far scratch": ("gfx942", 256, 16, 256, BIG_SCRATCH),
    "nothing on gfx1100": ("gfx1100", 256, 106),
    "nothing on gfx1201": ("gfx1201", 256, 106),
}


@pytest.mark.parametrize("pressure", PRESSURES)
def test_whatever_is_live_is_saved(pressure):
    code = assert_counts_exactly(under_pressure(*PRESSURES[pressure]))
    descriptor, (metadata,) = code.kernels["k"].descriptor, code.metadata["amdhsa.kernels"]
    assert not missing_registers(code)
    assert metadata[".private_segment_fixed_size"] == descriptor.scratch_bytes
    assert bool(descriptor.scratch_bytes) == descriptor.private_segment
    assert descriptor.private_segment == pressure.startswith(("no vgpr", "nothing", "far"))
    if "workgroup" in pressure:
        assert descriptor.vgpr_count == 128


def missing_registers(code):
    """The kernels that name more registers than they ask for. The emulator would give them, but no card."""
    flow, missing = ControlFlowGraph(code), set()
    for name, kernel in code.kernels.items():
        descriptor, ends = kernel.descriptor, Counter()
        for op in (op for block in flow.reachable(name) for op in block.ops):
            for kind, first, count, *_ in op.instruction.operands.values():
                if kind.name != "SGPR" or first < 102:
                    ends[kind.name] = max(ends[kind.name], first + count)
        needs = [(ends["VGPR"], descriptor.vgpr_count)]
        if code.target.has_agprs:
            needs += [
                (ends["VGPR"], descriptor.accum_offset),
                (ends["SGPR"] + 6, descriptor.sgpr_count),
            ]
            needs += [(descriptor.accum_offset + ends["AGPR"], descriptor.vgpr_count)]
        missing |= {name for needed, given in needs if needed > given}
    return missing


STORE = "v_lshlrev_b32 v0, 2, v0\nglobal_store_dword v0, v1, s[0:1]\ns_endpgm"


def test_a_dead_register_is_not_borrowed_while_it_is_loaded():
    every = "\n".join(f"v_mov_b32 v{n}, 1" for n in range(1, 256))
    body = f"""
        s_load_dwordx2 s[0:1], s[0:1], 0
        {every}
        s_waitcnt 0
        global_load_dwordx4 v[2:5], v0, s[0:1]
        s_cbranch_execz .Lend
        v_mov_b32 v1, 9
        .Lend: s_waitcnt 0
        {STORE}
    """
    assert (
        not assert_counts_exactly(assembled("gfx942", body, vgprs=256)).kernels["k"].descriptor.scratch_bytes
    )


def test_a_probe_waits_for_the_end_of_a_clause():
    body = f"""
        s_load_b64 s[0:1], s[0:1], 0
        s_wait_kmcnt 0
        s_cbranch_execz .Linside
        s_clause 1
        s_load_b32 s4, s[0:1], 0x300 - 4
        .Linside: s_load_b32 s5, s[0:1], 0x300 - 8
        s_wait_kmcnt 0
        v_mov_b32 v1, s5
        {STORE}
    """
    listing = read_by_llvm(bytes(assert_counts_exactly(assembled("gfx1201", body)).data))
    names = [line.split()[0] for line in listing.splitlines() if line.startswith("\t")]
    assert names[names.index("s_clause") :][:3] == ["s_clause", "s_load_b32", "s_load_b32"]


def indexing(inside):
    return f"""
        s_load_dwordx2 s[0:1], s[0:1], 0
        s_waitcnt 0
        v_mov_b32 v9, 1234
        s_mov_b32 s2, 7
        s_set_gpr_idx_on s2, gpr_idx(SRC0)
        s_cbranch_execz .Lread
        {inside}
        .Lread: v_mov_b32 v1, v2
        s_set_gpr_idx_off
        {STORE}
    """


def test_a_probe_waits_for_the_end_of_register_indexing():
    assert_counts_exactly(assembled("gfx942", indexing("")))


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (lambda: assembled("gfx942", indexing("s_nop 0")), "register indexing"),
        (lambda: assembled("gfx942", "s_swappc_b64 s[30:31], s[0:1]\ns_endpgm"), "leads to no function"),
        (lambda: under_pressure("gfx90a", 256, 16), "scratch cannot be added"),
    ],
    ids=["indexing", "foreign call", "no scratch"],
)
def test_refusals_name_the_kernel_and_the_pc(code, reason):
    with pytest.raises(Refused, match=reason) as raised:
        instrument(code())
    pcs = [op.pc for block in ControlFlowGraph(CodeObject(code())).blocks.values() for op in block.ops]
    assert raised.value.kernel == "k" and raised.value.pc in pcs


def test_code_is_not_instrumented_twice():
    with pytest.raises(Refused, match="already counts"):
        instrument(instrument(compiled("gfx942")))


def probe_for(arch, name="probe", *flags):
    return Probe(compiled(arch, *flags, source="probes.hip"), name, lanes=64 if flags == WAVE64 else None)


@pytest.mark.parametrize(
    "build", [("gfx90a",), ("gfx950", *PRELOAD), ("gfx1201",), ("gfx1201", *WAVE64)], ids=" ".join
)
def test_a_users_probe_sees_each_lane_that_enters_a_block(build):
    probe = probe_for(build[0], "probe", *(WAVE64 if build[1:] == WAVE64 else ()))
    result = instrument(original := compiled(*build), probe=probe)
    lanes = assert_computes_as_the_host(result).variable("lanes", np.uint64)
    _, runs = run_counting_pcs(original, ON_HOST)
    flow = ControlFlowGraph(code := CodeObject(original))
    for name in ON_HOST:
        assert lanes[entries(code.kernels[name])[-1] // 4 % PLACES] == ITEMS
    for start, block in flow.blocks.items():
        assert lanes[start // 4 % PLACES] <= runs[start] * block.lanes
    assert hazards(result) == []
    assert not missing_registers(CodeObject(result))
    read_by_llvm(result)


@pytest.mark.parametrize(
    "pressure", ["room to grow", "no sgpr", "nothing", "far scratch", "nothing on gfx1201"]
)
def test_a_users_probe_with_a_stack_leaves_every_register(pressure):
    original, arch = under_pressure(*PRESSURES[pressure]), PRESSURES[pressure][0]
    program = direct.load(result := instrument(original, probe=probe_for(arch, "with_a_stack")), threads=1)
    assert launch(program, "k") == launch(direct.load(original, threads=1), "k")
    entry, loop, _ = (program.variable("lanes", np.uint64)[pc // 4] for pc in sorted(block_starts(original)))
    waves = ITEMS // 32 if TARGETS[arch].lanes == 32 else 4
    assert (entry, loop) == (ITEMS, 3 * waves * (0x0FF0FF0F).bit_count())
    assert hazards(result) == []
    assert not missing_registers(CodeObject(result))


@pytest.mark.parametrize(
    ("probe", "error", "cause"),
    [
        (lambda: probe_for("gfx942"), BadCode, "built for gfx942, not for gfx1201"),
        (lambda: probe_for("gfx1201", "missing"), BadCode, "no device function missing"),
        (lambda: probe_for("gfx1201", "wants_ids"), BadCode, "ids of its work-item"),
        (lambda: probe_for("gfx1201", "waits"), BadCode, "uses s_barrier_signal"),
        (lambda: Probe(b"text"), BadCode, "the probe's file: holds no GPU code"),
        (lambda: probe_for("gfx1201", "probe", *WAVE64), Refused, "32 lanes, and the probe is for 64"),
        (lambda: probe_for("gfx1201")._replace(lanes=16), ValueError, "32 or 64 lanes"),
    ],
)
def test_probes_that_do_not_suit_are_named(probe, error, cause):
    with pytest.raises(error, match=cause):
        instrument(compiled("gfx1201"), probe=probe())
