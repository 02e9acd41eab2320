"""The Triton kernels for what Inductor leaves to libraries. Sizes are run-time arguments throughout."""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl
from triton.language import constexpr, tensor


@triton.jit
def _finish_product(out: tensor, mask: tensor, product: tensor, alpha: tensor, beta: tensor) -> None:
    """out = alpha * product + beta * out, where a beta of zero ignores even a NaN in `out`."""
    result = product * alpha.to(product.dtype)
    if beta != 0:
        result += tl.load(out, mask).to(product.dtype) * beta.to(product.dtype)
    tl.store(out, result, mask)


@triton.jit
def matrix_product(
    out: tensor, a: tensor, b: tensor, alpha: tensor, beta: tensor, rows: tensor, columns: tensor,
    depth: tensor, a_batch_stride: tensor, a_row_stride: tensor, a_depth_stride: tensor,
    b_batch_stride: tensor, b_depth_stride: tensor, b_column_stride: tensor, ROWS: constexpr,
    COLUMNS: constexpr, DEPTH: constexpr, ACCUMULATOR: constexpr,
) -> None:  # fmt: skip
    """One tile of a contiguous `out`, on the matrix cores."""
    across, down = tl.cdiv(columns, COLUMNS), tl.cdiv(rows, ROWS)
    tile = tl.program_id(0)
    batch = (tile // (across * down)).to(tl.int64)
    row = tile // across % down * ROWS + tl.arange(0, ROWS)[:, None]
    column = tile % across * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    a += batch * a_batch_stride
    b += batch * b_batch_stride
    total = tl.zeros((ROWS, COLUMNS), tl.dtype(ACCUMULATOR))
    for start in range(0, depth, DEPTH):
        k = start + tl.arange(0, DEPTH)
        a_offsets = row * a_row_stride + k[None, :] * a_depth_stride
        b_offsets = k[:, None] * b_depth_stride + column * b_column_stride
        left = tl.load(a + a_offsets, (row < rows) & (k[None, :] < depth), other=0)
        right = tl.load(b + b_offsets, (k[:, None] < depth) & (column < columns), other=0)
        total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)
    out += batch * rows * columns + (row * columns + column)
    _finish_product(out, (row < rows) & (column < columns), total, alpha, beta)


@triton.jit
def vector_product(
    out: tensor, a: tensor, b: tensor, alpha: tensor, beta: tensor, rows: tensor, columns: tensor,
    depth: tensor, a_batch_stride: tensor, a_row_stride: tensor, a_depth_stride: tensor,
    b_batch_stride: tensor, b_depth_stride: tensor, b_column_stride: tensor, COLUMNS: constexpr,
    DEPTH: constexpr, ACCUMULATOR: constexpr,
) -> None:  # fmt: skip
    """Part of one row of a contiguous `out`, by plain multiplications, for any type of number."""
    across = tl.cdiv(columns, COLUMNS)
    out_row = (tl.program_id(0) // across).to(tl.int64)
    batch = tl.program_id(0) // across // rows
    column = tl.program_id(0) % across * COLUMNS + tl.arange(0, COLUMNS)
    a += batch.to(tl.int64) * a_batch_stride + (out_row - batch * rows) * a_row_stride
    b += batch.to(tl.int64) * b_batch_stride
    total = tl.zeros((DEPTH, COLUMNS), tl.dtype(ACCUMULATOR))
    for start in range(0, depth, DEPTH):
        k = start + tl.arange(0, DEPTH)[:, None]
        left = tl.load(a + k * a_depth_stride, k < depth, other=0)
        b_offsets = k * b_depth_stride + column[None, :] * b_column_stride
        right = tl.load(b + b_offsets, (k < depth) & (column[None, :] < columns), other=0)
        total += left.to(total.dtype) * right.to(total.dtype)
    _finish_product(out + out_row * columns + column, column < columns, tl.sum(total, 0), alpha, beta)


@triton.jit
def _less(a: tensor, b: tensor) -> tensor:
    """Compares with NaN above every number, as PyTorch sorts."""
    return (a < b) | ((a == a) & (b != b))


@triton.jit
def merge_runs(
    merged_keys: tensor, merged_places: tensor, keys: tensor, places: tensor, count: tensor, length: tensor,
    level: tensor, descending: tensor, BLOCK: constexpr,
) -> None:  # fmt: skip
    """One pass of a stable merge sort of rows of `length`, whose runs of 2**level keys are in order.

    Each key finds by bisection how many keys of the neighbouring run go before it.
    """
    element = tl.program_id(0).to(count.dtype) * BLOCK + tl.arange(0, BLOCK)
    inside = element < count
    position = element % length
    row = element - position
    width = tl.full((), 1, count.dtype) << level
    in_second_run = (position & width) != 0
    other_run = (position ^ width) & -width
    key = tl.load(keys + element, inside)
    ahead = tl.zeros_like(position)
    for bit in range(level + 1):
        trial = ahead + (width >> bit)
        exists = inside & (trial <= width) & (other_run + trial <= length)
        other = tl.load(keys + (row + other_run + trial - 1), exists)
        smaller, larger = _less(other, key), _less(key, other)
        before, after = tl.where(descending, larger, smaller), tl.where(descending, smaller, larger)
        ahead = tl.where(exists & tl.where(in_second_run, ~after, before), trial, ahead)
    target = row + (position & ~width) + ahead
    place = position.to(tl.int64) if level == 0 else tl.load(places + element, inside)
    tl.store(merged_keys + target, key, inside)
    tl.store(merged_places + target, place, inside)


@triton.jit
def philox(
    out: tensor, count: tensor, seed: tensor, offset: tensor, NORMAL: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """Random 63-bit integers, or floats that are uniform in [0, 1) or normal, as the type of `out` says."""
    element = tl.program_id(0).to(count.dtype) * BLOCK + tl.arange(0, BLOCK)
    if seed.dtype.is_ptr():  # in a graph, to the seed and the offset that this replay starts from
        offset += tl.load(seed + 1).to(tl.uint64)
        key = tl.load(seed).to(tl.uint64)
    else:
        key = seed
    words = tl.randint4x(key, offset + element.to(tl.uint64))
    dtype: constexpr = out.dtype.element_ty
    if dtype.is_int():
        value = _join(words[0], words[1]) >> 1
    elif NORMAL:
        radius = tl.sqrt(-2 * tl.log(1 - _fraction(words[0], words[1], dtype)))
        value = radius * tl.cos(tl.full((), 6.283185307179586, dtype) * _fraction(words[2], words[3], dtype))
    else:
        value = _fraction(words[0], words[1], dtype)
    tl.store(out + element, value, element < count)


@triton.jit
def spin(ticks: tensor) -> None:
    """Waits until the real-time counter has advanced so far."""
    end = tl.extra.hip.memrealtime() + ticks
    while tl.extra.hip.memrealtime() < end:
        tl.inline_asm_elementwise("s_sleep 1", "=s", [], tl.int32, is_pure=False, pack=1)


@triton.jit
def _join(high: tensor, low: tensor) -> tensor:
    return (high.to(tl.uint32).to(tl.uint64) << 32) | low.to(tl.uint32).to(tl.uint64)


@triton.jit
def _fraction(high: tensor, low: tensor, dtype: constexpr) -> tensor:
    digits: constexpr = dtype.fp_mantissa_width + 1
    return (_join(high, low) >> (64 - digits)).to(dtype) * (1.0 / (1 << digits))


@triton.jit
def attention(
    out: tensor, query: tensor, key: tensor, value: tensor, bias: tensor, scale: tensor, causal: tensor,
    heads: tensor, heads_per_key: tensor, queries: tensor, keys: tensor, out_batch_stride: tensor,
    out_head_stride: tensor, out_stride: tensor, query_batch_stride: tensor, query_head_stride: tensor,
    query_stride: tensor, key_batch_stride: tensor, key_head_stride: tensor, key_stride: tensor,
    value_batch_stride: tensor, value_head_stride: tensor, value_stride: tensor, bias_batch_stride: tensor,
    bias_head_stride: tensor, bias_stride: tensor, bias_key_stride: tensor, BIASED: constexpr,
    WIDTH: constexpr, VALUE_WIDTH: constexpr, PADDED_WIDTH: constexpr, PADDED_VALUE_WIDTH: constexpr,
    QUERIES: constexpr, KEYS: constexpr,
) -> None:  # fmt: skip
    """Attention for a tile of one head's queries, with an online softmax."""
    tiles = tl.cdiv(queries, QUERIES)
    first_row = tl.program_id(0) % tiles * QUERIES
    head, batch = tl.program_id(0) // tiles % heads, tl.program_id(0) // tiles // heads
    out += batch * out_batch_stride + head * out_head_stride
    query += batch * query_batch_stride + head * query_head_stride
    bias += batch * bias_batch_stride + head * bias_head_stride
    key += batch * key_batch_stride + head // heads_per_key * key_head_stride
    value += batch * value_batch_stride + head // heads_per_key * value_head_stride

    row = first_row + tl.arange(0, QUERIES)[:, None]
    feature, value_feature = tl.arange(0, PADDED_WIDTH), tl.arange(0, PADDED_VALUE_WIDTH)[None, :]
    q = tl.load(
        query + row * query_stride + feature[None, :], (row < queries) & (feature[None, :] < WIDTH), other=0
    )
    row_max = tl.full((QUERIES, 1), float("-inf"), tl.float32)
    row_sum = tl.zeros((QUERIES, 1), tl.float32)
    total = tl.zeros((QUERIES, PADDED_VALUE_WIDTH), tl.float32)
    for start in range(0, tl.where(causal, tl.minimum(keys, first_row + QUERIES), keys), KEYS):
        place = start + tl.arange(0, KEYS)
        across, down = place[None, :], place[:, None]
        k = tl.load(
            key + across * key_stride + feature[:, None],
            (across < keys) & (feature[:, None] < WIDTH),
            other=0,
        )
        scores = tl.dot(q, k, input_precision="ieee") * scale
        if BIASED:
            scores += tl.load(
                bias + row * bias_stride + across * bias_key_stride,
                (row < queries) & (across < keys),
                other=0,
            )
        scores = tl.where((across < keys) & ((across <= row) | ~causal), scores, float("-inf"))
        new_max = tl.maximum(row_max, tl.max(scores, 1, keep_dims=True))
        shift = tl.where(new_max == float("-inf"), 0, new_max)
        probabilities, correction = tl.exp(scores - shift), tl.exp(row_max - shift)
        v = tl.load(
            value + down * value_stride + value_feature,
            (down < keys) & (value_feature < VALUE_WIDTH),
            other=0,
        )
        total = tl.dot(probabilities.to(v.dtype), v, total * correction, input_precision="ieee")
        row_sum = row_sum * correction + tl.sum(probabilities, 1, keep_dims=True)
        row_max = new_max
    result = total / tl.where(row_sum == 0, 1, row_sum)  # a query that sees no key gives zeros
    tl.store(out + row * out_stride + value_feature, result, (row < queries) & (value_feature < VALUE_WIDTH))


@triton.jit
def reduce_segments(
    out: tensor, values: tensor, bounds: tensor, count: tensor, include_out: tensor, HOW: constexpr,
    BLOCK: constexpr,
) -> None:  # fmt: skip
    """Folds values[bounds[i]:bounds[i + 1]] into out[i], in order."""
    element = tl.program_id(0).to(count.dtype) * BLOCK + tl.arange(0, BLOCK)
    inside = element < count
    start = tl.load(bounds + element, inside, other=0)
    length = tl.load(bounds + element + 1, inside, other=0) - start
    total = tl.load(out + element, inside)
    for step in range(tl.max(length).to(tl.int32)):
        value = tl.load(values + start + step, step < length)
        if HOW == "amax":
            folded = tl.where(_less(total, value), value, total)
        elif HOW == "amin":
            folded = tl.where((value < total) | (value != value), value, total)
        else:
            folded = total * value if HOW == "prod" else total + value
        total = tl.where(step < length, tl.where(include_out | (step > 0), folded, value), total)
    tl.store(out + element, total, inside)
