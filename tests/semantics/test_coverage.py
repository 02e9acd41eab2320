"""The page on accuracy says what is executed, and counts as checked only what a test would miss."""

import sys

from support.running import CHECKOUT, execute
from tools.coverage import tables

# Each line of the first test's code is there for one reason to count an opcode, or not to.
SUITE = '''
import numpy as np
from rocjitsu.isa.targets import GFX1100
from support.bench import Bench, Registers

def test_scalars():
    source = """s_movk_i32 s8, 5            // compared
        s_brev_b32 s9, 1                    // runs, and nothing looks at its result
        s_setprio 1                         // does nothing, and that is compared
        s_branch 1                          // decides what is compared
        s_abs_i32 s8, -7                    // never runs
        s_mov_b32 s10, 3
        again: s_sub_i32 s10, s10, 1        // only keeps the kernel from hanging
        s_cmp_lg_i32 s10, 0
        s_cbranch_scc1 again"""
    assert Bench().run_waves(source, Registers.zeros()).s[0, 8] == 5

def test_one_half_of_a_pair():
    before = Registers.zeros(lanes=32)
    source = "v_dual_mov_b32 v8, 3 :: v_dual_add_nc_u32 v9, 1, v1"
    assert np.all(Bench(GFX1100).run_waves(source, before).v[0, 8] == 3)

def test_the_emulator_against_itself():
    first, second = (Bench().run_waves("s_bcnt1_i32_b32 s8, 7", Registers.zeros()) for _ in range(2))
    assert first.s[0, 8] == second.s[0, 8]
'''
MEASURE = "from tools.mutation import checked_opcodes; print(*(name for _, name in checked_opcodes(['.'])))"


def test_the_documented_tables_are_current():
    page = (CHECKOUT / "docs" / "accuracy.md").read_text()
    rows = [line for line in tables(set()).splitlines() if line.startswith("| gfx")]
    assert len(rows) == page.split("<!-- end of generated")[0].count("\n| gfx") >= 12
    for row in rows:
        without_what_is_checked = row.rsplit("|", 2)[0]
        assert without_what_is_checked in page


def test_an_opcode_is_checked_only_if_it_runs_and_its_result_is_compared(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    run = execute(
        sys.executable, "-c", MEASURE, cwd=tmp_path, env={"PYTHONPATH": f"{CHECKOUT}:{CHECKOUT}/tests"}
    )
    checked = set(run.stdout.split())
    assert checked >= {"s_movk_i32", "s_setprio", "s_branch", "v_dual_mov_b32"}
    assert not (checked & {"s_brev_b32", "s_abs_i32", "s_sub_i32", "v_dual_add_nc_u32", "s_bcnt1_i32_b32"})
