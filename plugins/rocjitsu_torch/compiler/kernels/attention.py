"""Attention in one kernel."""

# mypy: allow-untyped-decorators

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language import constexpr, tensor

from rocjitsu_torch.compiler.kernels import tiles
from rocjitsu_torch.compiler.structures import Heads

_LOG2_E = constexpr(1.4426950408889634)
_NOTHING = constexpr(float("-inf"))


@gluon.jit
def attention(
    out: Heads, query: Heads, key: Heads, value: Heads, bias: "Heads | None", scale: tensor, causal: tensor,
    heads: tensor, heads_per_key: tensor, queries: tensor, keys: tensor, ARCH: constexpr, WIDTH: constexpr,
    VALUE_WIDTH: constexpr, PADDED_VALUE_WIDTH: constexpr, QUERIES: constexpr, KEYS: constexpr,
    WIDE: constexpr,
) -> None:  # fmt: skip
    """Attention for a tile of one head's queries, with an online softmax.

    Tiles have a column for each query. The scores then lie in the lanes as the second product wants them.
    """
    dtype: constexpr = query.start.dtype.element_ty
    SUMS: constexpr = tiles.sums_layout(ARCH, dtype, 8)
    KEY: constexpr = tiles.factor_layout(0, SUMS, tiles.widest_load(dtype))
    QUERY: constexpr = tiles.factor_layout(1, SUMS, tiles.widest_load(dtype))
    VALUE: constexpr = tiles.factor_layout(0, SUMS, 4)
    WEIGHT: constexpr = tiles.factor_layout(1, SUMS, 4)

    across = gl.cdiv(queries, QUERIES)
    left = gl.program_id(0) % across * QUERIES
    batch, head = gl.program_id(0) // across // heads, gl.program_id(0) // across % heads
    own_query = left + tiles.across(QUERIES, SUMS)
    q, q_lines = _head(query, batch, head), gl.minimum(left + tiles.across(QUERIES, QUERY), queries - 1)
    k, k_lines = _head(key, batch, head // heads_per_key), gl.minimum(tiles.down(KEYS, KEY), keys - 1)
    v, v_lines = _head(value, batch, head // heads_per_key), gl.minimum(tiles.across(KEYS, VALUE), keys - 1)
    v_offsets = v_lines * value.row_stride + gl.minimum(
        tiles.down(PADDED_VALUE_WIDTH, VALUE), VALUE_WIDTH - 1
    )

    highest = gl.full((1, QUERIES), _NOTHING, gl.float32, SUMS)
    divisor = gl.zeros((1, QUERIES), gl.float32, SUMS)
    total = gl.zeros((PADDED_VALUE_WIDTH, QUERIES), gl.float32, SUMS)
    for first in range(0, gl.where(causal, gl.minimum(keys, left + QUERIES), keys), KEYS):
        top = tiles.moved_inside(first, KEYS, keys)
        own_key = top + tiles.down(KEYS, SUMS)
        scores = scale * tiles.add_products(
            gl.zeros((KEYS, QUERIES), gl.float32, SUMS), WIDTH,
            k + top * key.row_stride, k_lines * key.row_stride, 1, WIDE,
            q, q_lines * query.row_stride, 1, WIDE, None,
        )  # fmt: skip
        if bias is not None:
            offsets = gl.minimum(own_query, queries - 1) * bias.row_stride
            scores += tiles.load(
                _head(bias, batch, head), offsets + gl.minimum(own_key, keys - 1) * bias.stride
            )
        if (first + KEYS > keys) | (causal & (first + KEYS > left)):
            is_seen = (own_key >= first) & (own_key < keys) & ((own_key <= own_query) | ~causal)
            scores = gl.where(is_seen, scores, _NOTHING)
        new_highest = gl.maximum(highest, gl.max(scores, 0, keep_dims=True))
        shift = gl.where(new_highest == _NOTHING, 0, new_highest)
        weights, correction = gl.exp2((scores - shift) * _LOG2_E), gl.exp2((highest - shift) * _LOG2_E)
        highest, divisor = new_highest, divisor * correction + gl.sum(weights, 0, keep_dims=True)

        values = tiles.load(v + top * value.row_stride, v_offsets)
        if first + KEYS > keys:  # an infinity that is read twice would meet a weight of zero
            place = top + tiles.across(KEYS, VALUE)
            values = gl.where((place >= first) & (place < keys), values, 0)
        total = tiles.multiply(values, gl.convert_layout(weights.to(dtype), WEIGHT), total * correction)

    total /= gl.where(divisor == 0, 1, divisor)  # a query that sees no key gives zeros
    feature = tiles.down(PADDED_VALUE_WIDTH, SUMS)
    is_inside = (own_query < queries) & (feature < VALUE_WIDTH)
    tiles.store(_head(out, batch, head), own_query * out.row_stride + feature, total, is_inside)


@gluon.jit
def _head(heads: Heads, batch: tensor, head: tensor) -> tensor:
    return heads.start + batch * heads.batch_stride + head * heads.head_stride
