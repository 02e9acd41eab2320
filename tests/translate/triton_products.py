"""Triton's pipelined matrix products, with a reduction of each row. It prints whether each was right."""

import torch
import triton
import triton.language as tl

ROWS, DEPTH = 200, 256


@triton.jit
def multiply(a, b, c, rows, depth, SIDE: tl.constexpr, STEP: tl.constexpr, AS_FP8: tl.constexpr):
    row = tl.program_id(0) * SIDE + tl.arange(0, SIDE)[:, None]
    column, k = tl.arange(0, SIDE)[None, :], tl.arange(0, STEP)
    sums = tl.zeros((SIDE, SIDE), tl.float32)
    for first in range(0, depth, STEP):
        x = tl.load(a + row * depth + (k + first)[None, :], mask=row < rows, other=0.0)
        y = tl.load(b + (k + first)[:, None] * SIDE + column)
        if AS_FP8:
            x, y = x.to(tl.float8e4nv), y.to(tl.float8e4nv)
        sums = tl.dot(x, y, sums)
    tl.store(c + row * SIDE + column, sums - tl.max(sums, 1)[:, None], mask=row < rows)


for dtype, side, op, as_fp8 in [
    (torch.float16, 64, 32, False),
    (torch.bfloat16, 128, 64, False),
    (torch.float32, 64, 32, False),
    (torch.float16, 64, 128, True),
]:
    a, b = (torch.randint(-3, 4, shape).to(dtype) for shape in ((ROWS, DEPTH), (DEPTH, side)))
    c = torch.zeros(ROWS, side, dtype=dtype).cuda()
    multiply[triton.cdiv(ROWS, side),](a.cuda(), b.cuda(), c, ROWS, DEPTH, side, op, as_fp8)
    exact = a.float() @ b.float()
    print(torch.equal(c.cpu(), (exact - exact.amax(1, keepdim=True)).to(dtype)))
