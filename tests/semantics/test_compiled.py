"""Code that clang compiles for a GPU gives the bits that the host gives, NaN payloads aside."""

import ctypes
import os
from random import Random
from zlib import crc32

import numpy as np
import pytest

from semantics import programs
from semantics.machines import CDNA, CDNA5, EVERY_WITH_SIBLINGS, USUAL, on
from semantics.numbers import parse
from support.cases import sample_or_all

GROUPS = 3
# For each target and level of optimization.
SEEDS = sample_or_all(range(int(os.environ.get("RANDOM_PROGRAMS", "1"))), range(5))


@pytest.mark.parametrize("number", SEEDS)
@pytest.mark.parametrize(("level", "statements"), [("-O0", 8), ("-O2", 20)])
@on(*EVERY_WITH_SIBLINGS)
def test_random_program(bench, level, statements, number, tmp_path):
    seed = crc32(f"{bench.target.name} {bench.lanes} {level} {number}".encode())
    compare_with_host(bench, seed, statements, tmp_path, level)


@on(CDNA[1], CDNA5)
def test_random_program_with_preloaded_arguments(bench, tmp_path):
    compare_with_host(bench, 0, 4, tmp_path, "-O2", "-mllvm", "-amdgpu-kernarg-preload-count=2")


def compare_with_host(bench, seed, statements, folder, *flags):
    source, random = programs.Writer(seed).program(statements), Random(seed)
    kinds = [parse(name).element for name in programs.TYPES for _ in range(2)]
    inputs = np.array(
        [[kind.sample(random) for kind in kinds] for _ in range(GROUPS * programs.GROUP)], np.uint64
    )
    expected, found = np.zeros_like(inputs), np.zeros_like(inputs)
    pointers = (ctypes.c_void_p(array.ctypes.data) for array in (inputs, expected))
    programs.for_host(source, folder).run(*pointers, len(inputs))
    program = programs.for_gpu(source, folder, bench, *flags)
    program.launch("run", inputs, found, grid=GROUPS, block=programs.GROUP)
    assert (expected != inputs).any() and expected.any()
    np.testing.assert_array_equal(found, expected)


DIVISION = """
#define KERNEL(name, T) __attribute__((amdgpu_kernel, visibility("protected"))) void name(T *a, T *b) { \\
    int i = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x(); \\
    T x = a[i], y = b[i]; a[i] = x / y; b[i] = __builtin_elementwise_sqrt(y); }
KERNEL(f16, _Float16) KERNEL(f32, float) KERNEL(f64, double)
"""


def hard_operands(dtype):
    """All pairs of special values, then random bits, then quotients at the edges of the exponent's range."""
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    special = np.array([0, 1, 3, limits.max, limits.tiny, limits.smallest_subnormal, np.inf, np.nan], dtype)
    special = np.concatenate([special, -special])
    a, b = random.integers(0, 256, (2, (1 << 18) * limits.bits // 8), np.uint8).view(dtype)
    a[:256], b[:256] = np.repeat(special, 16), np.tile(special, 16)
    half = len(a) // 2
    edges = random.choice([limits.max / 2, limits.tiny, 4 * limits.smallest_subnormal], half)
    a[half:] = b[half:] * (edges * random.uniform(0, 2, half))
    return a, b


@pytest.mark.parametrize("flushes", [False, True])
@on(*USUAL)
@np.errstate(all="ignore")
def test_division_and_roots_round_correctly(bench, flushes, tmp_path):
    flags = ["-Xclang", "-fdenormal-fp-math-f32=preserve-sign"] if flushes else []
    program = programs.for_gpu(DIVISION, tmp_path, bench, "-O2", *flags)

    def flush(x):
        return np.where(flushes & (abs(x) < np.finfo(x.dtype).tiny), x * 0, x)

    for name in ["f32"] if flushes else programs.FLOATS:
        a, b = hard_operands(np.dtype(f"float{name[1:]}"))
        expected = flush(flush(a) / flush(b)), np.sqrt(flush(b))
        program.launch(name, a, b, grid=len(a) // 256, block=256)
        for found, wanted in zip((a, b), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)
            assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()
