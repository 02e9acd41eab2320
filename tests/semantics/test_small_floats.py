"""Conversions of 8-, 6- and 4-bit floats, against ml_dtypes."""

import functools
from itertools import product

import ml_dtypes
import numpy as np
import pytest

from rocjitsu.isa.targets import GFX942, GFX950, GFX1201, GFX1250
from semantics import formats
from semantics.machines import CDNA5, RDNA, instruction, named, on, on_each, random_registers, v, widths
from support.bench import Bench

WITH_FP8 = [(GFX942, 64), (GFX950, 64), RDNA[1], CDNA5]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@functools.cache
def ladder(kind):
    """Every finite magnitude, in order."""
    width = ml_dtypes.finfo(kind).bits
    return np.unique(np.nan_to_num(abs(formats.values(np.arange(1 << width), kind)), posinf=0))


def nearest(values, kind, saturate=False):
    largest = float(ml_dtypes.finfo(kind).max)
    return (np.clip(values, -largest, largest) if saturate else values).astype(kind).astype(np.float64)


def stochastic(values, kind, noise):
    """Away from zero if the noise, as a fraction of a step, makes up the rest of that step."""
    steps = ladder(kind)
    below = np.searchsorted(steps, abs(values), side="right").clip(max=len(steps) - 1) - 1
    fraction = (abs(values) - steps[below]) / (steps[below + 1] - steps[below])
    return nearest(np.copysign(steps[below + (fraction + noise / 2**32 >= 1)], values), kind)


def in_range(random, kind, shape):
    """Codes and the points a few eighths of a step beyond them."""
    steps = ladder(kind)
    below = random.integers(0, len(steps) - 1, shape)
    magnitudes = steps[below] + np.diff(steps)[below] * random.integers(0, 8, shape) / 8
    return magnitudes * random.choice([-1, 1], shape)


def test_the_dialects_differ():
    for target, expected in ((GFX942, [1, np.nan]), (GFX950, [2, -0.0])):
        before = random_registers(bench := Bench(target))
        before.v[0, 1, :2] = 0x40, 0x80
        assert_same(bench.run_waves("v_cvt_f32_fp8 v8, v1", before).v[0, 8, :2].view(np.float32), expected)


@pytest.mark.parametrize("name", ["fp8", "bf8"])
@on(*WITH_FP8)
def test_every_code_widens(bench, name):
    before = random_registers(bench, waves=256 // bench.lanes)
    before.v[:, 1].view(np.uint8)[:, 2::4] = np.arange(256).reshape(-1, bench.lanes)
    source = f"v_cvt_f32_{name} v8, v1 src0_sel:BYTE_2\nv_cvt_pk_f32_{name} v[10:11], v1 src0_sel:WORD_1"
    if bench.target in (GFX1201, GFX1250):
        source = f"v_cvt_f32_{name} v8, v1 byte_sel:2\nv_cvt_pk_f32_{name} v[10:11], v1.h"
    after = bench.run_waves(source, before).v.view(np.float32)
    for register, byte in ((8, 2), (10, 2), (11, 3)):
        assert_same(
            after[:, register],
            formats.values(before.v[:, 1] >> (8 * byte), formats.dtype(name, bench.target)),
        )


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("name", ["fp8", "bf8"])
@on(*WITH_FP8)
def test_narrowing(bench, name, saturate):
    kind, random = formats.dtype(name, bench.target), np.random.default_rng(0)
    before = random_registers(bench, waves=64)
    floats = before.v.view(np.float32)
    floats[:, 1] = floats[:, 3] = in_range(random, kind, floats[:, 1].shape)
    floats[0, 2, :8] = np.inf, -np.inf, np.nan, -0.0, *(ladder(kind)[-1] * np.array([1.02, 1.07, -1.2, 2]))
    source = f"v_cvt_pk_{name}_f32 v8, v1, v2 op_sel:[0,0,1]\nv_cvt_sr_{name}_f32 v9, v3, v4 op_sel:[0,0,1,0]"
    if bench.target in (GFX1201, GFX1250):
        source = f"v_cvt_pk_{name}_f32 v8.h, v1, v2\nv_cvt_sr_{name}_f32 v9, v3, v4 byte_sel:1"
    after = bench.run_waves(source, before, fp16_overflow=saturate).v
    assert_same(formats.values(after[:, 8] >> 16, kind), nearest(floats[:, 1], kind))
    assert_same(formats.values(after[:, 8] >> 24, kind), nearest(floats[:, 2], kind, saturate))
    assert_same(formats.values(after[:, 9] >> 8, kind), stochastic(floats[:, 3], kind, before.v[:, 4]))
    assert not ((after[:, 8:10] ^ before.v[:, 8:10]) & np.array([[0xFFFF], [0xFFFF_00FF]])).any()


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_stochastic_rounding_to_16_bits(name):
    before, kind = random_registers(bench := Bench(GFX950), waves=8), formats.dtype(name, GFX950)
    floats = before.v.view(np.float32)[:, 1]
    floats[:] = in_range(np.random.default_rng(0), kind, floats.shape)
    after = bench.run_waves(f"v_cvt_sr_{name}_f32 v8, v1, v2 op_sel:[0,0,1]", before).v
    assert_same(formats.values(after[:, 8] >> 16, kind), stochastic(floats, kind, before.v[:, 2]))
    assert not ((after[:, 8] ^ before.v[:, 8]) & 0xFFFF).any()


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_stochastic_rounding_of_pairs(name):
    before, kind = random_registers(bench := Bench(GFX1250), waves=8), formats.dtype(name, GFX1250)
    floats = before.v.view(np.float32)[:, 1:3]
    floats[:] = in_range(np.random.default_rng(0), kind, floats.shape)
    found = bench.run_waves(f"v_cvt_sr_pk_{name}_f32 v8, v1, v2, v3", before).v[:, 8]
    for half in range(2):
        noise = (before.v[:, 3] >> (16 * half)) << 16
        assert_same(formats.values(found >> (16 * half), kind), stochastic(floats[:, half], kind, noise))


@pytest.mark.parametrize("name", ["fp8", "bf8"])
def test_bytes_from_and_to_halves(name):
    before, kind = random_registers(bench := Bench(GFX1250), waves=8), formats.dtype(name, GFX1250)
    halves = in_range(np.random.default_rng(0), kind, (2, 8, 32)).astype(np.float16)
    before.v[:, 2] = formats.codes(halves[0]) | (formats.codes(halves[1]).astype(np.uint32) << 16)
    source = f"""
        v_cvt_f16_{name} v8.h, v1 byte_sel:1
        v_cvt_pk_f16_{name} v9, v1.h
        v_cvt_pk_{name}_f16 v10.h, v2
        v_cvt_sr_{name}_f16 v11, v2.h, v3 byte_sel:1
    """
    after, half = bench.run_waves(source, before).v, np.dtype(np.float16)
    for found, byte in ((after[:, 8] >> 16, 1), (after[:, 9], 2), (after[:, 9] >> 16, 3)):
        assert_same(formats.values(found, half), formats.values(before.v[:, 1] >> (8 * byte), kind))
    assert_same(formats.values(after[:, 10] >> 16, kind), nearest(halves[0], kind))
    assert_same(formats.values(after[:, 10] >> 24, kind), nearest(halves[1], kind))
    assert_same(formats.values(after[:, 11] >> 8, kind), stochastic(halves[1], kind, before.v[:, 3]))


# By `scale_sel`, as the manual's tables have it: the first lane of the scales, and the byte for each row.
NARROW_SCALES = "0:01 16:01 0:23 16:23 0:02 16:02 0:13 16:13"
BYTE_SCALES = "0:00 16:00 0:22 16:22 0:11 16:11 0:33 16:33 0:01 0:01 16:23 16:23"


def check_selected_scale(bench, name, select):
    *_, to, source = name.split("_")
    before, shape, lanes = random_registers(bench), widths(bench, name), np.arange(32)
    exponents = np.random.default_rng(0).integers(120, 135, (4, 32))
    before.v[0, 40] = formats.pack(exponents, 8)[0]
    operands = {"dst": v(0, shape["dst"]), "src0": v(32, shape["src0"]), "src1": v(40)}
    after = bench.run_waves(instruction(bench, name, {"scale_sel": select}, **operands), before).v[0]
    first, bytes_by_row = (
        (BYTE_SCALES if formats.bits(source) == 8 else NARROW_SCALES).split()[select].split(":")
    )
    scales = 2.0 ** (exponents[np.repeat(list(map(int, bytes_by_row)), 16), int(first) + lanes % 16] - 127)
    given, found = (
        formats.values(formats.unpack(registers, formats.bits(element)), formats.dtype(element, GFX1250))
        for registers, element in ((before.v[0, 32:][: shape["src0"]], source), (after[: shape["dst"]], to))
    )
    assert_same(found, nearest(given * scales, formats.dtype(to, GFX1250)))


@on_each(named(r"v_cvt_scale_pk\w+"), CDNA5)
def test_widening_with_a_selected_scale(bench, case):
    check_selected_scale(bench, case[0], 3)


@pytest.mark.parametrize(("source", "selects"), [("fp4", 8), ("fp8", 12)])
def test_every_selection_of_scales(source, selects):
    for select in range(selects):
        check_selected_scale(Bench(GFX1250), f"v_cvt_scale_pk8_f32_{source}", select)


def test_a_scaled_infinity_does_not_saturate():
    before = random_registers(bench := Bench(GFX1250))
    before.v[0, [0, 1, 8]] = np.array([[np.inf], [1e9], [1]], np.float32).view(np.uint32)
    found = bench.run_waves("v_cvt_scalef32_pk8_fp8_f32 v[10:11], v[0:7], v8", before, fp16_overflow=True)
    assert (found.v[0, 10, 0] & 0xFF7F) == 0x7E7F


@on_each(named(r"v_cvt_scalef32_(sr_)?(pk\d*_|2xpk16_)?(\w+)_(\w+)"), (GFX950, 64), CDNA5)
def test_scaled_conversion(bench, case):
    name, is_stochastic, form, to, source = case[0], *case.groups()
    count, shape = {None: 1, "pk_": 2, "pk8_": 8, "pk16_": 16}.get(form, 32), widths(bench, name)
    (source_kind, source_bits), (kind, bits) = (
        (formats.dtype(x, GFX950), formats.bits(x)) for x in (source, to)
    )
    *roles, scale_role = [role for role in shape if role != "dst"]
    noise_role = roles.pop() if is_stochastic else None
    firsts = {"dst": 0, "src0": 32, "src1": 64, "src2": 80}
    before, random = random_registers(bench), np.random.default_rng(0)
    registers, scales = before.v[0], 2.0 ** random.integers(-3, 0, bench.lanes)
    registers.view(np.float32)[firsts[scale_role]] = scales * -1.75  # only the exponent counts

    # Operands that are narrower than a register lie in its last place.
    source_place, place = (max(32 // (count * width) - 1, 0) for width in (source_bits, bits))
    op_sel = source_place | {0: 0, 1: 0b1000, 3: 0b1100}[place]
    if bits > 8:
        codes = formats.unpack(registers[32 : 32 + shape["src0"]], source_bits)[source_place * count :]
        expected = nearest(formats.values(codes, source_kind) * scales, kind)
    else:
        values = nearest(in_range(random, kind, (count, bench.lanes)) * scales, source_kind)
        for n, role in enumerate(roles):
            codes = formats.codes(values[n :: len(roles)].astype(source_kind))
            packed = formats.pack(np.pad(codes, ((source_place, 0), (0, 0))), source_bits)
            registers[firsts[role] :][: len(packed)] = packed
        expected = nearest(values / scales, kind)
        if noise_role:
            noise = [registers[firsts[noise_role]]]
            for _ in range(count - 1):
                noise.append((noise[-1] << 1) ^ ((noise[-1] >> 31) * 197))
            if bench.target == GFX1250:  # each half of a number serves one element
                noise = [(noise[n // 2] >> (n % 2 * 16)) << 16 for n in range(count)]
            expected = stochastic(values / scales, kind, np.array(noise))

    operands = {role: v(firsts[role], dwords) for role, dwords in shape.items()}
    after = bench.run_waves(instruction(bench, name, {"op_sel": op_sel}, **operands), before).v[0]
    found, old = (formats.unpack(side[: shape["dst"]], bits) for side in (after, registers))
    assert_same(formats.values(found[place * count :], kind), expected)
    np.testing.assert_array_equal(found[: place * count], old[: place * count])


def test_fp4_saturates_and_extreme_scales_work():
    before = random_registers(bench := Bench(GFX950))
    before.v[0, 1:5] = np.array([[100], [-np.inf], [1], [0]], np.float32).view(np.uint32)
    source = "v_cvt_scalef32_pk_fp4_f32 v8, v1, v2, v3\nv_cvt_scalef32_pk_f32_fp4 v[10:11], v8, v4"
    assert list(bench.run_waves(source, before).v[0, 10:12, 0].view(np.float32)) == [
        6 * 2**-127,
        -6 * 2**-127,
    ]


@pytest.mark.parametrize("names", list(product(["fp8", "bf8"], repeat=2)), ids="_".join)
def test_dot_products(names):
    before = random_registers(bench := Bench(GFX1201))
    factors = np.random.default_rng(0).integers(-7, 8, (2, 4, 32)) / 2
    for register, (name, values) in enumerate(zip(names, factors, strict=True)):
        before.v[0, register] = formats.pack(formats.codes(values.astype(formats.dtype(name, GFX1201))), 8)[0]
    after = bench.run_waves(f"v_dot4_f32_{'_'.join(names)} v8, v0, v1, 4.0 neg_lo:[0,0,1]", before)
    np.testing.assert_array_equal(after.v[0, 8].view(np.float32), factors.prod(axis=0).sum(axis=0) - 4)
