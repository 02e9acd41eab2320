"""Triton kernels with loops long enough to be pipelined and unrolled, in the shapes that autotuners try."""

import os

import pytest
import torch
import triton
import triton.language as tl

HAS_FP8 = os.environ["ROCJITSU_ARCH"] in ("gfx950", "gfx1201")


@triton.jit
def product(
    a, b, c, M, N, K: tl.constexpr, b_step, b_column, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr
):
    rows, columns = tl.program_id(0) * TM + tl.arange(0, TM), tl.program_id(1) * TN + tl.arange(0, TN)
    total = tl.zeros((TM, TN), c.dtype.element_ty)
    for first in range(0, K, TK):
        depths = first + tl.arange(0, TK)
        inside = depths < K if K % TK else tl.full((TK,), True, tl.int1)
        left = tl.load(a + rows[:, None] % M * K + depths[None, :], inside[None, :], other=0.0)
        right = tl.load(
            b + columns[None, :] % N * b_column + depths[:, None] * b_step, inside[:, None], other=0.0
        )
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    tl.store(c + rows[:, None] * N + columns[None, :], total, (rows[:, None] < M) & (columns[None, :] < N))


@pytest.mark.parametrize(
    ("dtype", "shape", "tile", "warps", "stages", "is_transposed"),
    [
        (torch.float16, (128, 128, 1024), (64, 64, 32), 4, 2, False),
        (torch.float16, (256, 128, 1024), (128, 128, 64), 8, 2, True),
        (torch.float16, (100, 70, 777), (32, 32, 32), 2, 3, False),
        (torch.float16, (16, 256, 2048), (16, 64, 128), 4, 1, True),
        (torch.bfloat16, (128, 192, 512), (128, 64, 32), 4, 3, False),
        (torch.float32, (96, 80, 512), (32, 64, 16), 4, 2, True),
        (torch.int8, (128, 128, 1024), (64, 64, 64), 4, 2, True),
        (torch.int8, (64, 128, 1000), (64, 128, 32), 4, 2, False),
        (torch.float8_e4m3fn, (128, 128, 1024), (64, 64, 64), 4, 2, True),
        (torch.float8_e5m2, (128, 128, 1024), (128, 128, 128), 8, 2, False),
    ],
    ids=str,
)
def test_products_of_small_integers_are_exact(dtype, shape, tile, warps, stages, is_transposed):
    if dtype.is_floating_point and dtype.itemsize == 1 and not HAS_FP8:
        pytest.skip("the target has no such numbers")
    m, n, k = shape
    a, b = torch.randint(-4, 5, (m, k)), torch.randint(-4, 5, (k, n))
    stored = (b.T if is_transposed else b).contiguous().to(dtype).cuda()
    c = torch.empty(m, n, device="cuda", dtype=torch.float32 if dtype.is_floating_point else torch.int32)
    grid, steps = (triton.cdiv(m, tile[0]), triton.cdiv(n, tile[1])), (1, k) if is_transposed else (n, 1)
    product[grid](a.to(dtype).cuda(), stored, c, *shape, *steps, *tile, num_warps=warps, num_stages=stages)
    assert torch.equal(c.cpu().long(), a @ b)


@triton.jit
def attention(
    q, k, v, out, LENGTH: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr
):
    rows, across = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, WIDTH)
    queries = tl.load(q + rows[:, None] * WIDTH + across[None, :])
    top, weight = tl.full((ROWS,), -float("inf"), tl.float32), tl.zeros((ROWS,), tl.float32)
    total = tl.zeros((ROWS, WIDTH), tl.float32)
    for first in range(0, LENGTH, KEYS):
        keys = first + tl.arange(0, KEYS)
        scores = tl.dot(queries, tl.load(k + keys[None, :] * WIDTH + across[:, None])) * WIDTH**-0.5
        scores = tl.where(keys[None, :] <= rows[:, None], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        shares, fading = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(v + keys[:, None] * WIDTH + across[None, :])
        total = tl.dot(shares.to(values.dtype), values, total * fading[:, None])
        top, weight = new_top, weight * fading + tl.sum(shares, 1)
    tl.store(out + rows[:, None] * WIDTH + across[None, :], total / weight[:, None])


@pytest.mark.parametrize(
    ("width", "rows", "keys", "stages"), [(64, 128, 64, 2), (128, 64, 32, 1), (32, 16, 16, 3)]
)
def test_causal_attention(width, rows, keys, stages):
    q, k, v = (torch.randn(512, width).half() for _ in range(3))
    out = torch.empty(512, width, device="cuda")
    attention[(512 // rows,)](q.cuda(), k.cuda(), v.cuda(), out, 512, width, rows, keys, num_stages=stages)
    expected = torch.nn.functional.scaled_dot_product_attention(
        *(x.float()[None] for x in (q, k, v)), is_causal=True
    )
    torch.testing.assert_close(out.cpu(), expected[0], atol=2e-3, rtol=0)


@triton.jit
def row_statistics(x, ordered, sums, bins, total, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    values = tl.load(x + at)
    tl.store(ordered + at, tl.sort(values))
    tl.store(sums + at, tl.cumsum(values, 0))
    tl.atomic_add(bins + tl.arange(0, 64), tl.histogram(values, 64))
    tl.atomic_max(total, tl.sum(values))


@pytest.mark.parametrize(("width", "warps"), [(128, 1), (1024, 8)])
def test_sorts_scans_and_histograms(width, warps):
    x = torch.randint(0, 64, (5, width), dtype=torch.int32)
    ordered, sums = (torch.empty_like(x, device="cuda") for _ in range(2))
    bins, total = (torch.zeros(size, dtype=torch.int32).cuda() for size in (64, 1))
    row_statistics[(5,)](x.cuda(), ordered, sums, bins, total, width, num_warps=warps)
    assert torch.equal(ordered.cpu(), x.sort().values) and torch.equal(sums.cpu(), x.cumsum(1).int())
    assert torch.equal(bins.cpu(), x.flatten().bincount(minlength=64).int())
    assert total.item() == x.sum(1).max()
