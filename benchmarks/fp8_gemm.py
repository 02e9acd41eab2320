"""Times a Triton FP8 product of 1024 cubed in tiles of 64 by 64, and prints the seconds. It needs gfx950."""

import time

import torch
import triton
import triton.language as tl

SIDE, TILE = 1024, 64
ROUNDS = 5


@triton.jit  # type: ignore[untyped-decorator]
def product(a: tl.tensor, b: tl.tensor, c: tl.tensor, SIDE: tl.constexpr, TILE: tl.constexpr) -> None:
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, SIDE, TILE):
        depths = first + tl.arange(0, TILE)
        left = tl.load(a + rows[:, None] * SIDE + depths[None, :])
        right = tl.load(b + columns[None, :] * SIDE + depths[:, None])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * SIDE + columns[None, :], total)


def main() -> None:
    a, b = (torch.randint(-4, 5, (SIDE, SIDE)).to(torch.float8_e4m3fn) for _ in range(2))
    operands = a.cuda(), b.cuda(), torch.empty(SIDE, SIDE, device="cuda")
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        product[SIDE // TILE, SIDE // TILE](*operands, SIDE, TILE)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    if not torch.equal(operands[2].cpu(), a.float() @ b.float().T):
        raise SystemExit("the product is wrong")
    print(min(times))


if __name__ == "__main__":
    main()
