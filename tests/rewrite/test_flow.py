"""Blocks, the links between them, and the registers that are live."""

from collections import Counter

import pytest

from rewrite.objects import PRELOAD, WAVE64, assembled, assert_computes_as_the_host, compiled
from rocjitsu.code.blocks import BlockExit
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.flow import ControlFlowGraph, entries
from rocjitsu.code.liveness import Liveness
from rocjitsu.isa.effects import SCC, SGPRS, VCC, VGPRS, members, registers
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.targets import TARGETS
from rocjitsu.rewrite.fragments import constant, sgpr
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.probes.instructions import (
    exec_mask,
    scalar_move,
    set_exec,
    set_scc_if_nonzero,
    vector_move,
)

GARBAGE = constant(-13)


def functions_reached(flow, kernel):
    starts = {block.start for block in flow.reachable(kernel)}
    return {symbol.name for symbol in flow.code.symbols if symbol.address in starts} - {kernel}


@pytest.mark.parametrize("arch", TARGETS)
def test_calls_returns_and_pointers_are_told_apart(arch):
    flow = ControlFlowGraph(CodeObject(compiled(arch)))
    exits = {name: Counter(block.exit for block in flow.reachable(name)) for name in flow.kernels}
    assert functions_reached(flow, "collatz") == set()
    assert functions_reached(flow, "calls") == {"_Z5scalei", "_Z6eitheri", "_Z4taili"}
    assert functions_reached(flow, "calls_by_pointer") >= {"_Z5scalei", "_Z6eitheri"}
    assert (exits["calls"][BlockExit.RETURN], exits["calls"][BlockExit.INDIRECT_CALL]) == (2, 0)
    assert exits["calls_by_pointer"][BlockExit.INDIRECT_CALL] == 1
    assert not any(each[BlockExit.UNRESOLVED] + each[BlockExit.ILLEGAL] for each in exits.values())
    table = next(symbol.address for symbol in flow.code.symbols if symbol.name == "table")
    assert table in {reference.address for reference in flow.references.values()}


@pytest.mark.parametrize(("arch", "distances"), [("gfx942", [0, 256]), ("gfx1250", [0])])
def test_a_kernel_that_preloads_has_a_second_entry_if_it_has_a_prologue(arch, distances):
    code = CodeObject(compiled(arch, *PRELOAD))
    start = next(symbol.address for symbol in code.symbols if symbol.name == "collatz")
    assert [entry - start for entry in entries(code.kernels["collatz"])] == distances
    assert {*entries(code.kernels["collatz"])} <= ControlFlowGraph(code, ["collatz"]).blocks.keys()


def test_calls_by_distance_and_through_the_got():
    body = """
        s_call_b64 s[6:7], near
        s_getpc_b64 s[4:5]
        s_add_u32 s4, s4, far@gotpcrel32@lo+4
        s_addc_u32 s5, s5, far@gotpcrel32@hi+12
        s_load_dwordx2 s[8:9], s[4:5], 0
        s_waitcnt 0
        s_mov_b64 s[10:11], s[8:9]
        s_swappc_b64 s[30:31], s[10:11]
        s_endpgm
    """
    functions = """
        near: s_setpc_b64 s[6:7]
        .long 0xffffffff
        .globl far
        .type far,@function
        far: s_setpc_b64 s[30:31]
    """
    flow = ControlFlowGraph(CodeObject(assembled("gfx942", body, after=functions)))
    first, second, end, near, far = flow.reachable("k")
    assert [block.exit for block in (first, second, end, near, far)] == [
        *[BlockExit.CALL] * 2,
        BlockExit.END,
        *[BlockExit.RETURN] * 2,
    ]
    assert (first.callees, second.callees) == ((near.start,), (far.start,))


def test_a_function_may_stop_at_a_trap():
    flow = ControlFlowGraph(CodeObject(assembled("gfx942", "s_trap 2", after=".long 0xffffffff")))
    assert [block.exit for block in flow.reachable("k")] == [BlockExit.END]


def live_at_start(body):
    flow = ControlFlowGraph(CodeObject(assembled("gfx942", f"{body}\ns_endpgm")))
    live = Liveness(flow).entering(flow.reachable("k")[0])
    return [{each.value for each in members(chosen & VGPRS)} for chosen in live]


@pytest.mark.parametrize(
    ("body", "active", "inactive"),
    [
        ("v_mov_b32 v1, v2\nv_mov_b32 v3, v1", {2}, set()),
        ("v_mov_b32 v1, 0\ns_mov_b64 exec, -1\nv_mov_b32 v3, v1", set(), {1}),
        ("s_mov_b64 exec, 1\nv_mov_b32 v1, 0\ns_mov_b64 exec, -1\nv_mov_b32 v3, v1", {1}, {1}),
        ("v_mov_b32 v1, 0\nv_readlane_b32 s0, v1, 5", set(), {1}),
        ("v_writelane_b32 v1, 0, 5\nv_mov_b32 v3, v1", {1}, set()),
        ("s_cbranch_scc0 1\nv_mov_b32 v1, 0\nv_mov_b32 v3, v1", {1}, set()),
    ],
)
def test_a_vector_write_spares_the_inactive_lanes(body, active, inactive):
    assert live_at_start(body) == [active, inactive]


@pytest.mark.parametrize("body", ["s_movrels_b32 s0, s1", "s_swappc_b64 s[30:31], s[0:1]"])
def test_everything_is_live_where_code_cannot_be_followed(body):
    assert live_at_start(body)[0] >= {*range(256)}


def clobbering(live, lanes, touched):
    """Code that overwrites all that is said to be dead: in every lane, or in the active ones."""
    kept, dead = sgpr(100, lanes // 32), touched & ~live.anywhere
    return [
        *(scalar_move(each, GARBAGE) for each in members(dead & (SGPRS | VCC))),
        *(vector_move(each.value, GARBAGE) for each in members(touched & ~live.active & VGPRS)),
        scalar_move(kept, exec_mask(lanes)),
        set_exec(lanes, -1),
        *(vector_move(each.value, GARBAGE) for each in members(dead & VGPRS)),
        scalar_move(exec_mask(lanes), kept),
        *([set_scc_if_nonzero(kept._replace(dwords=1))] if dead & SCC else []),
    ]


@pytest.mark.parametrize("build", [("gfx942",), ("gfx1100", *WAVE64), ("gfx1201",)], ids=" ".join)
def test_dead_registers_can_be_overwritten_before_every_instruction(build):
    patch = Patch(flow := ControlFlowGraph(CodeObject(compiled(*build))))
    liveness, clobbered = Liveness(flow), 0
    remade = {op.pc for reference in flow.references.values() for op in reference.ops}
    touched = registers(Kind.SGPR, 0, 40) | registers(Kind.VGPR, 0, 8) | VCC | SCC
    for block in flow.blocks.values():
        for op, live in zip(block.ops, liveness.within(block), strict=False):
            if op.pc not in remade:
                patch.insert(op.pc, clobbering(live, block.lanes, touched))
                clobbered += (touched & ~live.active).bit_count()
    assert_computes_as_the_host(patch.laid_out())
    assert clobbered > 10 * sum(len(block.ops) for block in flow.blocks.values())
