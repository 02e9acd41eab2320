"""The operators of vLLM's extensions that it cannot do without."""

import functools

import torch

# vLLM's activation layers look these up when they are built, even if they will run in their PyTorch form.
_ONLY_LOOKED_UP = (
    "fatrelu_and_mul", "gelu_and_mul", "gelu_fast", "gelu_new", "gelu_quick", "gelu_tanh_and_mul", "mul_and_silu",
    "relu_squared", "silu_and_mul", "silu_and_mul_with_clamp", "situ_and_mul",
)  # fmt: skip


@functools.cache
def define() -> None:
    for name in _ONLY_LOOKED_UP:
        torch.library.define(f"_C::{name}", "(Tensor(a!) out, Tensor input) -> ()")
