"""Fused handlers leave every register as the instructions' own handlers do."""

import random

import numpy as np
import pytest

from rocjitsu.engine.jit import promotion
from rocjitsu.engine.native.host import AVX2
from support.bench import Bench, Registers

INSTRUCTIONS = [
    "v_add_u32 v{v}, s{s}, v{w}",
    "v_mul_lo_u32 v{v}, v{v}, v{w}",
    "v_xor_b32 v{v}, 0x9e3779b9, v{w}",
    "v_cvt_f32_u32 v{v}, v{w} \n v_fma_f32 v{v}, v{v}, 0.5, 1.0",
    "v_mad_u64_u32 v[{p}:{p}+1], s[{q}:{q}+1], v{w}, s{s}, v[{q}:{q}+1]",
    "v_lshl_add_u64 v[{p}:{p}+1], v[{q}:{q}+1], 2, s[{p}:{p}+1]",
    "v_addc_co_u32 v{v}, vcc, v{v}, v{w}, vcc",
    "v_cndmask_b32 v{v}, v{v}, v{w}, vcc",
    "v_add_u32_dpp v{v}, v{w}, v{v} row_shr:1",
    "v_readfirstlane_b32 s{s}, v{w}",
    "v_writelane_b32 v{v}, s{s}, 9",
    "v_cmp_lt_u32 vcc, v{v}, v{w}",
    "s_add_u32 s{s}, s{v}, s{w}",
    "s_cselect_b32 s{s}, s{v}, s{w}",
    "s_and_b32 m0, s{s}, 7 \n s_movreld_b32 s0, s{w}",
    "v_and_b32 v{v}, 0xfc, v{w} \n ds_bpermute_b32 v{w}, v{v}, v{w}",
]
CHANGES_OF_EXEC = [
    "s_and_saveexec_b64 s[{p}:{p}+1], vcc",
    "v_cmpx_gt_u32 vcc, v{v}, v{w}",
    "s_mov_b32 exec_hi, s{s}",
    "s_not_b64 exec, exec",
    "s_mov_b64 exec, -1",
]


def loop(body, rounds):
    return f"s_mov_b32 s20, {rounds - 1} \n again: {body} \n s_sub_u32 s20, s20, 1 \n s_cbranch_scc0 again"


def random_loop(seed):
    choose = random.Random(seed)
    templates = choose.choices(INSTRUCTIONS[: -1 if seed % 2 else None], k=16)
    for _ in range(seed % 3):
        templates.insert(choose.randrange(len(templates)), choose.choice(CHANGES_OF_EXEC))
    lines = [
        template.format(**{name: choose.randrange(0, 8, 2 if name in "pq" else 1) for name in "vwspq"})
        for template in templates
    ]
    return loop("\n".join(lines), 6)


def random_registers(seed):
    generator, state = np.random.default_rng(seed), Registers.zeros(4)
    state.v[:], state.s[:] = (
        generator.integers(0, 2**32, state.v.shape),
        generator.integers(0, 2**32, state.s.shape),
    )
    state.vcc[:], state.exec[2:] = generator.integers(0, 2**63, 4), generator.integers(0, 2**63, 2)
    return state


@pytest.mark.parametrize(
    ("seed", "options"), [(seed, {"host": AVX2} if seed < 3 else {}) for seed in range(12)]
)
def test_a_random_loop_gives_the_same_bits_fused(seed, options):
    source, before = random_loop(seed), random_registers(seed)
    reference = Bench(fast_paths=False).run_waves(source, before)
    fused = Bench(promote_after=0, **options).run_waves(source, before)
    assert not (reference.v == before.v).all()
    for name, expected, found in zip(Registers._fields, reference, fused, strict=True):
        assert (expected == found).all(), name


ACCESSES = [
    "ds_read2_b32 v[{p}:{p}+1], v{a} offset0:{v} offset1:{w}",
    "ds_read_b128 v[{p}:{p}+3], v{a} offset:16 * {v}",
    "ds_read_u16_d16_hi v{v}, v{a} offset:{w}",
    "ds_write2_b32 v{a}, v{v}, v{w} offset0:{s} offset1:{q}",
    "ds_write_b16 v{a}, v{v} offset:2 * {w}",
]


@pytest.mark.parametrize("seed", range(6))
def test_a_fused_run_is_left_where_an_access_strays(seed):
    choose, before = random.Random(seed), random_registers(seed)
    lane = np.arange(64)
    before.v[:, 20:23], before.exec[:] = (
        [lane * 4, lane // 16 * 200, lane % 16 * 4 + lane // 32 * 96],
        2**64 - 1,
    )
    lines = [
        template.format(
            a=choose.randrange(20, 23),
            **{name: choose.randrange(0, 8, 2 if name in "pq" else 1) for name in "vwspq"},
        )
        for template in choose.choices(INSTRUCTIONS[:3] + ACCESSES, k=12)
    ]
    stray = "s_cmp_lt_u32 s20, 3 \n s_cselect_b32 s21, 4, 0 \n v_mad_u32_u24 v21, s21, v20, v21"
    lines.insert(6, stray + "\n v_and_b32 v21, 0xffc, v21")
    clear = "".join(f"ds_write_b32 v20, v0 offset:{offset}\n" for offset in range(0, 8192, 256))
    source = clear + loop("\n".join(lines), 20_000)
    reference = Bench(fast_paths=False).run_waves(source, before, lds_bytes=8192)
    fused = Bench(promote_after=0).run_waves(source, before, lds_bytes=8192)
    assert (reference.v == fused.v).all()


@pytest.mark.parametrize("lanes", [2**64 - 1, 0xFF])
def test_a_loop_is_fused_while_it_runs_once_it_is_hot(monkeypatch, lanes):
    installed = []
    install = promotion.Promoter._install
    monkeypatch.setattr(
        promotion.Promoter, "_install", lambda *what: (installed.append(what), install(*what))
    )
    before, rounds = Registers.zeros(), 1_000_000
    before.exec[0] = lanes
    after = Bench().run_waves(loop("v_add_u32 v1, 3, v1", rounds), before)
    assert len(installed) == 1
    assert list(after.v[0, 1]) == [3 * rounds if lanes & (1 << lane) else 0 for lane in range(64)]


@pytest.mark.parametrize("source", ["0", "v{above}"])
def test_clearing_or_copying_many_registers_calls_no_library_function(monkeypatch, source):
    monkeypatch.setattr(promotion, "LibraryCall", ())  # so that the promoter cannot pass over it
    before = random_registers(0)
    moves = "\n".join(f"v_mov_b32 v{n}, {source.format(above=n + 40)}" for n in range(40))
    after = Bench(promote_after=0).run_waves(loop(moves, 2), before)
    assert (after.v[0, :40] == (0 if source == "0" else before.v[0, 40:80])).all()
