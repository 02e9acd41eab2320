"""Waiting."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl
from triton.language import tensor


@triton.jit
def spin(ticks: tensor) -> None:
    """Waits until the real-time counter has advanced so far."""
    end = tl.extra.hip.memrealtime() + ticks
    while tl.extra.hip.memrealtime() < end:
        tl.inline_asm_elementwise("s_sleep 1", "=s", [], tl.int32, is_pure=False, pack=1)
