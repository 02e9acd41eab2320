"""Compiled kernels give on gfx1201 what the host gives, and the bits that they gave before translation."""

import ctypes
from pathlib import Path
from random import Random

import ml_dtypes
import numpy as np
import pytest

from rewrite.objects import PRELOAD, assert_computes_as_the_host, compiled
from rocjitsu import direct
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.descriptor import DESCRIPTOR_BYTES
from rocjitsu.isa.targets import TARGETS
from semantics import programs
from semantics.numbers import parse
from support.bench import Bench
from support.cases import IS_THOROUGH
from translate.outputs import checked_translation, load_both

SOURCES = pytest.mark.parametrize("arch", ["gfx950", "gfx942"])
SEEDS = {"gfx950": 200, "gfx942": 50} if IS_THOROUGH else {"gfx950": 2, "gfx942": 1}
TYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "f32": np.float32}
GEMMS = ["f16_16", "f16_32", "bf16_16", "i8_16", "i8_32", "f32_16"]
DEEP_GEMMS = ["f16_16_deep", "f16_32_deep", "bf16_32_deep", "i8_16_deep"]
RANDOM = np.random.default_rng


def built(arch, *flags):
    return compiled(arch, "-std=c++17", *flags, source=Path(__file__).with_name("kernels.hip"))


def results(code, kernel, output, *arguments, **shape):
    """What the original and the translation each leave in a copy of `output`."""
    copies = [output.copy(), output.copy()]
    for program, copy in zip(load_both(code), copies, strict=True):
        program.launch(kernel, copy, *arguments, **shape, timeout=60)
    return copies


@pytest.mark.thorough
@pytest.mark.parametrize(("arch", "seed"), [(arch, seed) for arch in SEEDS for seed in range(SEEDS[arch])])
def test_random_kernel(arch, seed, tmp_path):
    level, statements = ("-O0", 8) if seed % 5 == 1 else ("-O2", 20)
    source, random = programs.Writer(f"{arch} {seed}").program(statements), Random(seed)
    kinds = [parse(name).element for name in programs.TYPES for _ in range(2)]
    inputs = np.array([[kind.sample(random) for kind in kinds] for _ in range(3 * programs.GROUP)], np.uint64)
    expected = np.zeros_like(inputs)
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in (inputs, expected))
    programs.for_host(source, tmp_path).run(*pointers, len(inputs))
    programs.for_gpu(source, tmp_path, Bench(TARGETS[arch]), level)
    assert expected.any()
    for program in load_both((tmp_path / "gpu.so").read_bytes()):
        program.launch(
            "run", inputs, found := np.zeros_like(inputs), grid=3, block=programs.GROUP, timeout=60
        )
        np.testing.assert_array_equal(found, expected)


@SOURCES
def test_vector_add(arch):
    a, b = RANDOM(0).standard_normal((2, 1000, 2), np.float32)
    for found in results(built(arch), "add", np.zeros_like(a), a, b, np.int32(1000), grid=4, block=256):
        np.testing.assert_array_equal(found, a + b)


@SOURCES
def test_reduction(arch):
    terms = RANDOM(0).standard_normal(1000, np.float32)
    original, found = results(built(arch), "total", np.zeros(1), terms, np.int32(1000), grid=4, block=256)
    assert found == original
    np.testing.assert_allclose(found, terms.sum(dtype=np.float64), rtol=1e-5)


@SOURCES
def test_softmax(arch):
    rows = 3 * RANDOM(0).standard_normal((5, 201), np.float32)
    original, found = results(built(arch), "softmax", rows, np.int32(201), grid=5, block=256)
    np.testing.assert_array_equal(found, original)
    powers = np.exp(rows.astype(np.float64))
    np.testing.assert_allclose(found, powers / powers.sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize(
    ("arch", "name"), [("gfx942", name) for name in GEMMS] + [("gfx950", name) for name in GEMMS + DEEP_GEMMS]
)
def test_matrix_product(arch, name):
    """Only the order of the sums may change, so the error is bounded as for any order."""
    kind, side, depth = *name.split("_")[:2], 128
    a, b = (
        np.clip(40 * RANDOM(rows).standard_normal((rows, depth)), -128, 127).astype(TYPES[kind])
        for rows in (64, 96)
    )
    c = np.zeros((64, 96), np.int32 if kind == "i8" else np.float32)
    shape = {"grid": (64 // int(side), 96 // int(side)), "block": 64}
    code = built(arch, "-mllvm", "-amdgpu-mfma-vgpr-form=0")
    original, found = results(code, f"gemm_{name}", c, a, b, np.int32(96), np.int32(depth), **shape)
    a, b = a.astype(np.float64), b.astype(np.float64)
    bound = 0 if kind == "i8" else depth * 2.0**-24 * (abs(a) @ abs(b).T)
    assert (abs(found - a @ b.T) <= bound).all()
    if name in GEMMS:  # their order is kept
        np.testing.assert_array_equal(found, original)


def test_workgroup_ids_come_from_trap_temporaries():
    """The emulator would also set the registers that the descriptor asks for, which a card does not."""
    output = bytearray(checked_translation(built("gfx950")))
    code = CodeObject(bytes(output))
    section = next(each.header for each in code.elf.sections if each.name == ".rodata")
    kernel = code.kernels["ids"]
    offset = kernel.descriptor_address - section.address + section.offset
    without_ids = kernel.descriptor.replace(workgroup_id_x=False, workgroup_id_y=False, workgroup_id_z=False)
    output[offset : offset + DESCRIPTOR_BYTES] = bytes(without_ids)
    assert CodeObject(bytes(output)).kernels["ids"].descriptor.workgroup_ids == (False, False, False)
    direct.load(bytes(output)).launch("ids", found := np.zeros((4, 3, 2), np.int32), grid=(2, 3, 4))
    z, y, x = np.indices(found.shape)
    np.testing.assert_array_equal(found, 100 * z + 10 * y + x)


def test_registers_indexed_by_m0():
    data = RANDOM(0).integers(0, 900, 2049, np.int32)
    expected = data.copy()
    rows = expected[:-1].reshape(64, 32)
    rows[:, data[-1] & 31] = rows[np.arange(64), rows[:, 0] & 31] + 1000
    for found in results(built("gfx950"), "indexes", data, block=64):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("flags", [(), PRELOAD, ("-O0",)], ids=["plain", "preloading", "unoptimized"])
def test_tables_calls_recursion_and_function_pointers(flags):
    assert_computes_as_the_host(checked_translation(compiled("gfx950", *flags)))
