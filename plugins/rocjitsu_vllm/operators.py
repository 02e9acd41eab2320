"""The operators of vLLM's extensions that it uses even with its custom operators switched off."""

import functools
from collections.abc import Callable
from typing import NoReturn

import torch
from torch import Tensor
from torch.nn import functional

from rocjitsu_vllm import experts, fp8

# vLLM looks these up when it builds an activation layer or imports its compiler, but need not run them.
_ONLY_LOOKED_UP = (
    "fatrelu_and_mul", "gelu_fast", "gelu_new", "gelu_quick", "mul_and_silu", "relu_squared",
    "silu_and_mul_with_clamp", "situ_and_mul",
    "fused_add_rms_norm", "fused_add_rms_norm_static_fp8_quant", "fused_qk_norm_rope", "rms_norm",
    "rms_norm_dynamic_per_token_quant", "rms_norm_static_fp8_quant", "rotary_embedding",
)  # fmt: skip
# A schema that takes the arguments of each of them, so that a call gets as far as its refusal.
_ANY_CALL = f"({', '.join(f'Any? argument{index}=None' for index in range(12))}) -> ()"


def _gated(activation: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], None]:
    def run(result: Tensor, input: Tensor) -> None:
        gate, value = input.chunk(2, dim=-1)
        result.copy_(activation(gate) * value)

    return run


def _weak_ref_tensor(input: Tensor) -> Tensor:
    """A view that does not keep its memory, so that a graph's pool can give it to the next graph too."""
    storage = input.untyped_storage()
    borrowed = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), input.device, storage.nbytes()
    )
    return input.new_empty(0).set_(borrowed, input.storage_offset(), input.shape, input.stride())


# Each operator's PyTorch form, and the arguments that it writes.
_SUPPLIED: dict[str, tuple[Callable[..., Tensor | None], tuple[str, ...]]] = {
    "_C::silu_and_mul": (_gated(functional.silu), ("result",)),
    "_C::gelu_and_mul": (_gated(functional.gelu), ("result",)),
    "_C::gelu_tanh_and_mul": (_gated(functools.partial(functional.gelu, approximate="tanh")), ("result",)),
    "_C::weak_ref_tensor": (_weak_ref_tensor, ()),
    "_C::static_scaled_fp8_quant": (fp8.static_scaled_fp8_quant, ("result",)),
    "_C::dynamic_scaled_fp8_quant": (fp8.dynamic_scaled_fp8_quant, ("result", "scale")),
    "_C::dynamic_per_token_scaled_fp8_quant": (fp8.dynamic_per_token_scaled_fp8_quant, ("result", "scale")),
    "_C::per_token_group_fp8_quant": (fp8.per_token_group_fp8_quant, ("output_q", "output_s")),
    "_C::silu_and_mul_quant": (fp8.silu_and_mul_quant, ("result",)),
    "_C::silu_and_mul_per_block_quant": (fp8.silu_and_mul_per_block_quant, ("out", "scales")),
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
        torch.library.define(f"_C::{name}", _ANY_CALL)
        torch.library.impl(f"_C::{name}", "default", functools.partial(_refuse, name))
    for name, (function, written) in _SUPPLIED.items():
        torch.library.define(name, torch.library.infer_schema(function, mutates_args=written))
        torch.library.impl(name, "default", function)


def _refuse(name: str, *arguments: object) -> NoReturn:
    raise NotImplementedError(f"vLLM's operator _C::{name} needs ROCm's own build of vLLM")
