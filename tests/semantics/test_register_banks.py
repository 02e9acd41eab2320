"""gfx1250's 1,024 vector registers."""

import ctypes

import numpy as np
import pytest

from rocjitsu.code.files import code_objects, map_file
from rocjitsu.isa.targets import GFX1250
from semantics import programs
from semantics.machines import dwords_of, random_registers
from support.bench import Bench


def banks(src0=0, src1=0, src2=0, dst=0):
    return f"s_set_vgpr_msb {src0 | (src1 << 2) | (src2 << 4) | (dst << 6)}"


# Afterwards v8 of bank N holds what v[N] of the first bank does.
FILL = "".join(f"{banks(dst=bank)}\nv_mov_b32 v8, v{bank}\n" for bank in range(4))


def run(source, **options):
    """The first four registers before, and v8 of each bank after."""
    before, memory = random_registers(bench := Bench(GFX1250, **options)), np.zeros(256, np.uint32)
    before.v[0, :4] = np.arange(32) * 4 + np.arange(4)[:, None] * 128
    before.s[0, 4:8] = dwords_of(bench.place(memory) | (memory.nbytes << 57), 4)
    fetch = "".join(f"{banks(src0=bank)}\nv_mov_b32 v{16 + bank}, v8\n" for bank in range(4))
    after = bench.run_waves(f"{FILL}{source}\n{fetch}{banks()}", before, lds_bytes=1024)
    return before.v[0, :4], after.v[0, 16:20]


@pytest.mark.parametrize("options", [{}, {"promote_after": 0}], ids=["threaded", "traced"])
def test_each_operand_has_its_own_bank(options):
    (a, b, c, d), after = run(
        f"{banks(1, 2, 3, 2)}\nv_mad_u32 v8, v8, v8, v8\nv_add_nc_u32 v8, 1, v8", **options
    )
    np.testing.assert_array_equal(after, [a, b, b * c + d + 1, d])


@pytest.mark.parametrize(
    "source",
    [
        f"{banks(1, 3)}\nglobal_store_b32 v8, v8, s[4:5]\n{banks(1, dst=2)}\nglobal_load_b32 v8, v8, s[4:5]",
        f"{banks(1, 0, 3)}\nds_store_2addr_b32 v8, v8, v8 offset1:64\n"
        f"{banks(1, dst=2)}\nds_load_b32 v8, v8 offset:256",
        f"{banks(1, dst=3)}\nbuffer_store_b32 v8, v8, s[4:7], null offen\n"
        f"{banks(1, dst=2)}\nbuffer_load_b32 v8, v8, s[4:7], null offen",
        f"{banks(1, 1, 3, 2)}\nv_fmamk_f32 v8, v8, 0x0, v8",
        f"{banks(3, dst=2)}\nv_dual_mov_b32 v9, v9 :: v_dual_mov_b32 v8, v8",
        f"{banks(dst=2)}\ns_mov_b32 m0, 768\nv_movrels_b32 v8, v8",
        f"{banks()}\ns_setreg_imm32_b32 hwreg(HW_REG_MODE, 12, 8), 3 << 2 | 2\nv_mov_b32 v8, v8",
        f"{banks(3, dst=2)}\nv_mov_b32 v0, v8\n{banks(2, dst=2)}\nv_swap_b32 v8, v0",
    ],
    ids=["global", "lds", "buffer", "fmamk", "dual", "relative", "setreg", "swap"],
)
def test_bank_3_is_copied_to_bank_2(source):
    (a, b, _, d), after = run(source)
    np.testing.assert_array_equal(after, [a, b, d, d])


def test_an_operand_runs_on_into_the_next_bank():
    source = f"{banks(3, dst=2)}\nv_mov_b32 v0, v8\n{banks(0, 1)}\nds_store_b128 v0, v[254:257]\n"
    source += f"{banks()}\nds_load_b32 v8, v0 offset:8"
    before = random_registers(bench := Bench(GFX1250))
    before.v[0, 0] = 16 * np.arange(32)
    after = bench.run_waves(FILL + source, before, lds_bytes=512)
    np.testing.assert_array_equal(after.v[0, 8], before.v[0, 3])


def test_the_mode_shows_the_banks():
    source = f"s_set_vgpr_msb 0xff00 | 0b11100100\ns_getreg_b32 s0, hwreg(HW_REG_MODE, 12, 8)\n{banks()}"
    assert Bench(GFX1250).run_waves(source, random_registers(Bench(GFX1250))).s[0, 0] == 0b10_01_00_11


LIVE = 600
MANY = f"""
static void work(volatile unsigned *cells) {{
    {" ".join(f"unsigned x{n} = cells[{n}];" for n in range(LIVE))}
    {" ".join(f"cells[{n}] = x{n * 7 % LIVE} * x{n * 11 % LIVE} + x{LIVE - 1 - n};" for n in range(LIVE))}
}}
#ifdef __AMDGCN__
__attribute__((amdgpu_kernel, visibility("protected"), amdgpu_flat_work_group_size(32, 32)))
void run(unsigned *cells) {{ work(cells + {LIVE} * __builtin_amdgcn_workitem_id_x()); }}
#else
void run(unsigned *cells) {{ for (int item = 0; item < 32; item++) work(cells + {LIVE} * item); }}
#endif
"""


def test_a_compiled_kernel_with_more_than_512_live_values(tmp_path):
    found = np.random.default_rng(0).integers(0, 1 << 32, (32, LIVE), np.uint32)
    programs.for_host(MANY, tmp_path).run(ctypes.c_void_p((expected := found.copy()).ctypes.data))
    programs.for_gpu(MANY, tmp_path, Bench(GFX1250), "-O1").launch("run", found, block=32)
    (code,) = code_objects(map_file(tmp_path / "gpu.so"))
    assert code.kernels["run"].descriptor.vgpr_count >= LIVE
    np.testing.assert_array_equal(found, expected)
