"""Attention in one kernel, for the calls that native/attention.cpp sends here."""

import math
from types import ModuleType
from typing import Any

from torch import Tensor
from torch.nn.attention import SDPBackend

from rocjitsu_torch.handwritten import launch, offset_type, pointer, scalar
from rocjitsu_torch.launching import blocks_covering
from rocjitsu_torch.ops.registry import aten, implements

_SMALLEST_TILE = 16  # of the matrix cores


@implements(aten._scaled_dot_product_fused_attention_overrideable.default)
def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None, dropout: float = 0,
    causal: bool = False, debug_mask: bool = False, *, scale: float | None = None,
) -> tuple[Any, ...]:  # fmt: skip
    query, key, value = (each if each.stride(3) == 1 else each.contiguous() for each in (query, key, value))
    (batches, heads, queries, width), (_, key_heads, keys, value_width) = query.shape, value.shape
    # With heads inside positions, as the next layer wants them.
    out = query.new_empty(batches, queries, heads, value_width).transpose(1, 2)
    mask = query if bias is None else bias.expand(batches, heads, queries, keys)
    strides = [stride for each in (out, query, key, value, mask) for stride in each.stride()[:3]]
    integer = offset_type(out, query, key, value, mask)
    integers = [heads, heads // key_heads, queries, keys, *strides, mask.stride(3)]
    tile_rows = _SMALLEST_TILE if queries <= 32 else 64
    launch(
        "attention", batches * heads * blocks_covering(queries, tile_rows),
        *map(pointer, (out, query, key, value, mask)),
        scalar(1 / math.sqrt(width) if scale is None else scale, "fp32"), scalar(causal, "i1"),
        *(scalar(number, integer) for number in integers),
        BIASED=bias is not None, WIDTH=width, VALUE_WIDTH=value_width,
        PADDED_WIDTH=_tile_for(width), PADDED_VALUE_WIDTH=_tile_for(value_width), QUERIES=tile_rows, KEYS=32,
    )  # fmt: skip
    # The other results are for a backward pass, which these calls never have.
    return out, None, None, None, queries, keys, None, None, None


@implements(aten._fused_sdp_choice.default)
def choice_for_tracing(*arguments: Any, **keywords: Any) -> int:
    return int(SDPBackend.MATH.value)


def count_flops_in(flop_counter: ModuleType) -> None:
    """`FlopCounterMode` knows the cost of attention only under the names of the other backends."""
    formulas = flop_counter.flop_registry
    formulas.setdefault(
        aten._scaled_dot_product_fused_attention_overrideable,
        formulas[aten._scaled_dot_product_efficient_attention],
    )


def _tile_for(width: int) -> int:
    return max(1 << (width - 1).bit_length(), _SMALLEST_TILE)
