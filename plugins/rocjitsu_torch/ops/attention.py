"""Attention in one kernel, for the calls that native/attention.cpp sends here."""

import math
from types import ModuleType
from typing import Any

from torch import Tensor
from torch.nn.attention import SDPBackend

from rocjitsu_torch import calls, settings
from rocjitsu_torch.compiler.structures import Heads
from rocjitsu_torch.handwritten import launch, scalar
from rocjitsu_torch.launching import blocks_covering
from rocjitsu_torch.ops.products import has_wide_rows
from rocjitsu_torch.ops.registry import aten, implements

_SMALLEST_TILE = 16  # of the matrix cores
_MOST_SUMS = 64 * 64


@implements(aten._scaled_dot_product_fused_attention_overrideable.default)
def attend(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None, dropout: float = 0,
    causal: bool = False, debug_mask: bool = False, *, scale: float | None = None,
) -> tuple[Any, ...]:  # fmt: skip
    query, key, value = (each if each.stride(3) == 1 else each.contiguous() for each in (query, key, value))
    (batches, heads, queries, width), (_, key_heads, keys, value_width) = query.shape, value.shape
    # With heads inside positions, as the next layer wants them.
    out = query.new_empty(batches, queries, heads, value_width).transpose(1, 2)
    by_query = out, query, None if bias is None else bias.expand(batches, heads, queries, keys)
    scale = 1 / math.sqrt(width) if scale is None else scale
    if queries == 1 and not causal:  # the heads that share their keys can share a tile
        by_query = calls.map_tensors(lambda each: each[:, :, 0].unflatten(1, (key_heads, -1)), by_query)
    _launch(key, value, scale, causal, *by_query)
    # The other results are for a backward pass, which these calls never have.
    return out, None, None, None, queries, keys, None, None, None


def _launch(
    key: Tensor, value: Tensor, scale: float, causal: bool, out: Tensor, query: Tensor, bias: Tensor | None
) -> None:
    (batches, heads, queries, width), (_, key_heads, keys, value_width) = query.shape, value.shape
    padded_value_width = max(1 << (value_width - 1).bit_length(), _SMALLEST_TILE)
    tile_queries, tile_keys = _tile(queries, padded_value_width, query.itemsize)
    launch(
        "attention", batches * heads * blocks_covering(queries, tile_queries),
        *(None if each is None else Heads(each, *each.stride()) for each in (out, query, key, value, bias)),
        scalar(scale, "fp32"), bool(causal), heads, heads // key_heads, queries, keys, ARCH=settings.ARCH,
        WIDTH=width, VALUE_WIDTH=value_width, PADDED_VALUE_WIDTH=padded_value_width, QUERIES=tile_queries,
        KEYS=tile_keys, WIDE=has_wide_rows(query) and has_wide_rows(key),
    )  # fmt: skip


def _tile(queries: int, value_width: int, itemsize: int) -> tuple[int, int]:
    """How many queries and keys a wave takes at once: as many as its registers hold."""
    if not settings.ARCH.startswith("gfx9"):  # with half the lanes, and no matrix cores for float32
        return _SMALLEST_TILE, _SMALLEST_TILE * (2 if itemsize == 2 else 1)
    most = max(_MOST_SUMS // max(value_width, 64), _SMALLEST_TILE)
    return _SMALLEST_TILE if queries <= 2 * _SMALLEST_TILE else most, 2 * _SMALLEST_TILE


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
