"""The operators of vLLM's extensions that it uses even with its custom operators switched off."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from rocjitsu_vllm import experts

# vLLM's activation layers look these up when they are built, and then run in their PyTorch form.
_ONLY_LOOKED_UP = (
    "fatrelu_and_mul", "gelu_fast", "gelu_new", "gelu_quick", "mul_and_silu", "relu_squared",
    "silu_and_mul_with_clamp", "situ_and_mul",
)  # fmt: skip


def _gated(activation: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], None]:
    def run(out: Tensor, gate_and_value: Tensor) -> None:
        gate, value = gate_and_value.chunk(2, dim=-1)
        out.copy_(activation(gate) * value)

    return run


# Each operator's PyTorch form, and the arguments that it writes.
_SUPPLIED: dict[str, tuple[Callable[..., None], tuple[str, ...]]] = {
    "_C::silu_and_mul": (_gated(functional.silu), ("out",)),
    "_C::gelu_and_mul": (_gated(functional.gelu), ("out",)),
    "_C::gelu_tanh_and_mul": (_gated(functools.partial(functional.gelu, approximate="tanh")), ("out",)),
    "_moe_C::topk_softmax": (experts.topk_softmax, ("weights", "experts", "rows")),
    "_moe_C::topk_sigmoid": (experts.topk_sigmoid, ("weights", "experts", "rows")),
    "_moe_C::moe_align_block_size": (
        experts.moe_align_block_size,
        ("sorted_routes", "block_experts", "padded_total", "kept_routes"),
    ),
    "_moe_C::moe_sum": (experts.moe_sum, ("out",)),
}


@functools.cache
def define() -> None:
    for name in _ONLY_LOOKED_UP:
        torch.library.define(f"_C::{name}", "(Tensor(a!) out, Tensor input) -> ()")
    for name, (function, written) in _SUPPLIED.items():
        torch.library.define(name, torch.library.infer_schema(function, mutates_args=written))
        torch.library.impl(name, "default", function)
