"""Selects the elements that a stable sort would put at certain places of a row, without sorting."""

# mypy: allow-untyped-decorators

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language import constexpr, tensor

from rocjitsu_torch.compiler.kernels import tiles


@gluon.jit
def select_top(
    values: tensor, places: tensor, source: tensor, rows: tensor, length: tensor, count: tensor,
    largest: tensor, ARCH: constexpr, ROWS: constexpr, GROUPS: constexpr,
) -> None:  # fmt: skip
    """A tournament. Elements are dealt to groups in turn, and each group enters its best one.

    After each round only the winner's group is searched again. Of equal elements the first wins.
    """
    SPAN: constexpr = tiles.lanes_of(ARCH) // ROWS
    LAYOUT: constexpr = gl.BlockedLayout([1, 1], [ROWS, SPAN], [1, 1], [1, 0])
    row = gl.program_id(0).to(rows.dtype) * ROWS + tiles.down(ROWS, LAYOUT)
    start = gl.minimum(row, rows - 1) * length
    group, member = tiles.across(GROUPS, LAYOUT).to(length.dtype), tiles.across(SPAN, LAYOUT).to(length.dtype)

    # A group that has nothing to enter has the lowest key, and a place past the end.
    best_keys = _key(tiles.load(source, start + gl.minimum(group, length - 1)), largest)
    best_places = gl.broadcast(group, best_keys)[0]
    lowest: constexpr = -(1 << (best_keys.dtype.primitive_bitwidth - 1))
    best_keys = gl.where(group < length, best_keys, lowest)
    for first in range(GROUPS, length, GROUPS):
        place = first + group
        key = _key(tiles.load(source, start + gl.minimum(place, length - 1)), largest)
        better = (key > best_keys) & (place < length)
        best_keys, best_places = gl.where(better, key, best_keys), gl.where(better, place, best_places)

    for rank in range(count):
        won_key, won_place = _winner(best_keys, best_places, length)
        tiles.store(places, row * count + rank, won_place, row < rows)
        tiles.store(values, row * count + rank, tiles.load(source, start + won_place), row < rows)
        won_group = won_place & (GROUPS - 1)
        next_keys = gl.full((ROWS, SPAN), lowest, best_keys.dtype, LAYOUT)
        next_places = gl.zeros((ROWS, SPAN), length.dtype, LAYOUT) + length
        for first in range(0, length, GROUPS * SPAN):
            place = first + won_group + member * GROUPS
            key = _key(tiles.load(source, start + gl.minimum(place, length - 1)), largest)
            is_left = (place < length) & ((key < won_key) | ((key == won_key) & (place > won_place)))
            better = is_left & ((key > next_keys) | (next_places == length))
            next_keys, next_places = gl.where(better, key, next_keys), gl.where(better, place, next_places)
        next_key, next_place = _winner(next_keys, next_places, length)
        best_keys = gl.where(group == won_group, next_key, best_keys)
        best_places = gl.where(group == won_group, next_place, best_places)


@gluon.jit
def select_rank(
    values: tensor, places: tensor, source: tensor, ranks: tensor, length: tensor, place_bits: tensor,
    ARCH: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """Finds the element of a row that so many others come before: bit by bit its key, and then its place."""
    row = gl.program_id(0).to(length.dtype)
    source += row * length
    rank = gl.load(ranks + row)
    integer: constexpr = gl.int64 if source.dtype.element_ty.primitive_bitwidth == 64 else gl.int32
    bits: constexpr = integer.primitive_bitwidth
    key, place = gl.to_tensor(1).to(integer) << (bits - 1), length * 0
    for bit in range(bits - 1, -1, -1):
        trial = key ^ (gl.to_tensor(1).to(integer) << bit)
        key = gl.where(_count_before(source, length, trial, place, ARCH, BLOCK) <= rank, trial, key)
    for bit in range(place_bits - 1, -1, -1):
        later = place + (gl.to_tensor(1).to(length.dtype) << bit)
        place = gl.where(_count_before(source, length, key, later, ARCH, BLOCK) <= rank, later, place)
    gl.store(values + row, gl.load(source + place))
    gl.store(places + row, place)


@gluon.jit
def _count_before(
    row: tensor, length: tensor, key: tensor, place: tensor, ARCH: constexpr, BLOCK: constexpr
) -> tensor:
    """The number of elements that have a lower key, or that key at an earlier place."""
    LAYOUT: constexpr = gl.BlockedLayout([1], [tiles.lanes_of(ARCH)], [1], [0])
    counts = gl.zeros((BLOCK,), length.dtype, LAYOUT)
    for first in range(0, length, BLOCK):
        own_place = first + gl.arange(0, BLOCK, LAYOUT)
        own_key = _key(tiles.load(row, gl.minimum(own_place, length - 1)), gl.to_tensor(True))
        is_before = (own_key < key) | ((own_key == key) & (own_place < place))
        counts += (is_before & (own_place < length)).to(counts.dtype)
    return gl.sum(counts, 0)


@gluon.jit
def _winner(keys: tensor, places: tensor, length: tensor) -> tuple[tensor, tensor]:
    key = gl.max(keys, 1, keep_dims=True)
    return key, gl.min(gl.where(keys == key, places, length), 1, keep_dims=True)


@gluon.jit
def _key(value: tensor, largest: tensor) -> tensor:
    """An integer that is greater for what comes first. NaNs are above all numbers, and zeros are equal."""
    bits: constexpr = 64 if value.dtype.primitive_bitwidth == 64 else 32
    integer: constexpr = gl.int64 if bits == 64 else gl.int32
    if value.dtype.is_floating():
        highest: constexpr = (1 << (bits - 1)) - 1
        pattern = value.to(gl.float64 if bits == 64 else gl.float32).to(integer, bitcast=True)
        key = gl.where(value != value, highest, gl.where(pattern < 0, -(pattern & highest), pattern))
    else:
        key = value.to(integer)
    return key ^ (largest.to(integer) - 1)
