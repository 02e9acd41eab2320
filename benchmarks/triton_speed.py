"""Times three Triton kernels, checks their results, and prints the seconds of each as JSON.

Run it on the emulator, or with TRITON_INTERPRET=1 on Triton's own interpreter.
"""

import json
import os
import time
from collections.abc import Callable

import torch
import triton
import triton.language as tl

IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE = "cpu" if IS_INTERPRETED else "cuda"
ROUNDS = 2 if IS_INTERPRETED else 6


@triton.jit  # type: ignore[untyped-decorator]
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + tl.load(y + at))


@triton.jit  # type: ignore[untyped-decorator]
def softmax_kernel(x: tl.tensor, out: tl.tensor, WIDTH: tl.constexpr) -> None:
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at)
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0))


@triton.jit  # type: ignore[untyped-decorator]
def product_kernel(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, SIDE: tl.constexpr, TILE: tl.constexpr
) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for step in tl.range(0, SIDE // TILE):
        depths = step * TILE + tl.arange(0, TILE)
        left = tl.load(a + rows[:, None] * SIDE + depths[None, :])
        right = tl.load(b + depths[:, None] * SIDE + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(out + rows[:, None] * SIDE + columns[None, :], total)


def timed(launch: Callable[..., object], expected: torch.Tensor, *inputs: torch.Tensor) -> float:
    """The best time of a launch that takes the inputs and then its output."""
    operands = [tensor.to(DEVICE) for tensor in (*inputs, torch.empty_like(expected))]
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        launch(*operands)
        if not IS_INTERPRETED:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    torch.testing.assert_close(operands[-1].cpu(), expected)
    return min(times)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rows, width, side, tile = 2048, 1024, 512, 64
    x, y = torch.randn(2, rows, width)
    a, b = torch.randint(-4, 5, (2, side, side)).half()
    tiles = (side // tile, side // tile)
    seconds = {
        "add": timed(lambda *tensors: add_kernel[rows,](*tensors, width), x + y, x, y),
        "softmax": timed(lambda *tensors: softmax_kernel[rows,](*tensors, width), x.softmax(1), x),
        "f16_product": timed(
            lambda *tensors: product_kernel[tiles](*tensors, side, tile), a.float() @ b.float(), a, b
        ),
    }
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
