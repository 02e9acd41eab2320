"""Triton's kernels for gfx1250 against NumPy. They hold our layouts to those of a real compiler."""

import ml_dtypes
import numpy as np
import pytest

from rocjitsu import direct
from rocjitsu.rewrite.hotswap import hotswap
from semantics import formats

triton = pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.long

M, N, K, STEP = 64, 32, 256, 128
DTYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
}
SCALED = {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2, "e2m1": ml_dtypes.float4_e2m1fn}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))


def run(function, arrays, stages=2, **constants):
    """Runs it on B0 and, hotswapped, on A0. Gives the last array, which is the result, and the assembly."""
    from triton.backends.compiler import GPUTarget

    names = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
    signature = {
        name: f"*{names[array.dtype]}" for name, array in zip(function.arg_names, arrays, strict=False)
    }
    hints = {(n,): [["tt.divisibility", 16], ["tt.pointer_range", 32]] for n in range(len(arrays))}
    source = triton.compiler.ASTSource(
        function, signature | dict.fromkeys(constants, "constexpr"), constants, hints
    )
    built = triton.compile(source, GPUTarget("hip", "gfx1250", 32), {"num_warps": 4, "num_stages": stages})
    results = []
    for code, stepping in ((built.asm["hsaco"], "b0"), (hotswap(built.asm["hsaco"]), "a0")):
        results.append(np.zeros_like(arrays[-1]))
        program = direct.load(code, threads=1, stepping=stepping)
        program.launch(
            built.name, *arrays[:-1], results[-1], None, None, block=128, lds_bytes=built.metadata.shared
        )
    assert results[0].tobytes() == results[1].tobytes()
    return results[0], built.asm["amdgcn"]


@triton.jit
def multiply(a, b, out, m: tl.constexpr, n: tl.constexpr, k: tl.constexpr, step: tl.constexpr):
    rows, columns, inner = tl.arange(0, m), tl.arange(0, n), tl.arange(0, step)
    total = tl.zeros((m, n), out.dtype.element_ty)
    for first in range(0, k, step):
        x = tl.load(a + rows[:, None] * k + (first + inner)[None, :])
        y = tl.load(b + (first + inner)[:, None] * n + columns[None, :])
        total = tl.dot(x, y, total, out_dtype=out.dtype.element_ty)
    tl.store(out + rows[:, None] * n + columns[None, :], total)


@pytest.mark.parametrize("stages", [1, 3])
@pytest.mark.parametrize(
    ("a_type", "b_type"),
    [("fp16", "fp16"), ("bf16", "bf16"), ("i8", "i8"), ("fp8e4nv", "fp8e5")],
)
def test_products(a_type, b_type, stages):
    random = np.random.default_rng(0)
    a, b = random.integers(-4, 5, (M, K)), random.integers(-4, 5, (K, N))
    out = np.zeros((M, N), np.int32 if a_type == "i8" else np.float32)
    arrays = [a.astype(DTYPES[a_type]), b.astype(DTYPES[b_type]), out]
    found, assembly = run(multiply, arrays, stages, m=M, n=N, k=K, step=STEP)
    assert "v_wmma" in assembly
    np.testing.assert_array_equal(found, a @ b)


@triton.jit
def multiply_scaled(
    a,
    b,
    a_scales,
    b_scales,
    out,
    a_type: tl.constexpr,
    b_type: tl.constexpr,
    a_k: tl.constexpr,
    b_k: tl.constexpr,
):
    rows, columns, blocks = tl.arange(0, 64)[:, None], tl.arange(0, 32), tl.arange(0, 8)[None, :]
    x = tl.load(a + rows * a_k + tl.arange(0, a_k)[None, :])
    y = tl.load(b + tl.arange(0, b_k)[:, None] * 32 + columns[None, :])
    x_scales, y_scales = (
        tl.load(a_scales + rows * 8 + blocks),
        tl.load(b_scales + columns[:, None] * 8 + blocks),
    )
    tl.store(out + rows * 32 + columns[None, :], tl.dot_scaled(x, x_scales, a_type, y, y_scales, b_type))


@pytest.mark.parametrize(
    ("a_type", "b_type"), [("e4m3", "e2m1"), ("e2m1", "e5m2"), ("e2m1", "e2m1"), ("e5m2", "e4m3")]
)
def test_scaled_products(a_type, b_type):
    random = np.random.default_rng(0)
    stored, scales, scaled = [], [], []
    for name, side in ((a_type, M), (b_type, N)):
        values, exponents = random.integers(-4, 5, (side, K)), random.integers(-2, 3, (side, K // 32))
        codes = formats.codes(values.astype(SCALED[name]))
        stored.append(codes[:, ::2] | (codes[:, 1::2] << 4) if name == "e2m1" else codes)
        scales.append((exponents + 127).astype(np.uint8))
        scaled.append(values * 2.0 ** exponents.repeat(32, axis=1))
    arrays = [stored[0], stored[1].T.copy(), *scales, np.zeros((M, N), np.float32)]
    depths = {"a_k": stored[0].shape[1], "b_k": stored[1].shape[1]}
    found, assembly = run(multiply_scaled, arrays, a_type=a_type, b_type=b_type, **depths)
    assert "v_wmma_scale" in assembly
    np.testing.assert_array_equal(found, scaled[0] @ scaled[1].T)


@triton.jit
def softmax(source, out, used: tl.constexpr):
    columns = tl.arange(0, 1024)
    x = tl.where(columns < used, tl.load(source + columns, columns < used).to(tl.float32), -float("inf"))
    powers = tl.exp(x - tl.max(x))
    tl.store(out + columns, (powers / tl.sum(powers) * 256).to(out.dtype.element_ty), columns < used)


@pytest.mark.parametrize(("source", "result"), [("fp32", "fp32"), ("fp8e5", "bf16"), ("bf16", "fp8e4nv")])
def test_softmax(source, result):
    x = np.random.default_rng(0).normal(size=1000).astype(DTYPES[source])
    found, _ = run(softmax, [x, np.zeros(1000, DTYPES[result])], used=1000)
    powers, limits = np.exp(x.astype(float)), ml_dtypes.finfo(DTYPES[result])
    tolerances = {"rtol": max(float(limits.eps), 1e-5), "atol": float(limits.smallest_subnormal)}
    np.testing.assert_allclose(found.astype(float), powers / powers.sum() * 256, **tolerances)
