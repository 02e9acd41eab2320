"""The kernels that make a convolution a matrix product.

Its input is copied to *planes*, which are indexed by channel, phase, image and place. There every tap reads
consecutive memory, from an offset of its own.
"""

# mypy: allow-untyped-decorators

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from rocjitsu_torch.compiler.kernels.arithmetic import divide
from rocjitsu_torch.compiler.structures import PlaneAxis

Axes = tuple[PlaneAxis, ...]
Strides = tuple[tensor, ...]  # of images, of channels, and of each axis


@triton.jit
def fill_planes(
    planes: tensor, source: tensor, strides: "Strides", axes: "Axes", images: tensor, channels: tensor,
    count: tensor, CHANNELS: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """Copies a block of the `count` elements that a channel has in the planes, for several channels."""
    blocks = tl.cdiv(count, BLOCK)
    element = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    rest = tl.minimum(element, count - 1)
    plane = images
    for index in tl.static_range(len(axes)):
        plane *= axes[index].length
    phase, rest = divide(rest, plane)
    offsets, inside = tl.zeros_like(rest), rest >= 0
    for index in tl.static_range(len(axes) - 1, -1, -1):
        axis = axes[index]
        rest, place = divide(rest, axis.length)
        phase, own_phase = divide(phase, axis.phases)
        wanted = place * axis.stride + own_phase * axis.dilation - axis.padding
        nearest = tl.minimum(tl.maximum(wanted, 0), axis.wide - 1)
        offsets += nearest * strides[2 + index]
        inside &= nearest == wanted
    offsets += rest * strides[0]
    first = tl.program_id(0) // blocks * CHANNELS
    for channel in range(first, tl.minimum(first + CHANNELS, channels)):
        values = tl.load(source + channel * strides[1] + offsets)
        tl.store(planes + channel * count + element, tl.where(inside, values, 0), element < count)


@triton.jit
def plane_offsets(
    tap_offsets: tensor, out_offsets: tensor, out_strides: "Strides", axes: "Axes", images: tensor,
    taps: tensor, places: tensor, mirrored: tensor, BLOCK: constexpr,
) -> None:  # fmt: skip
    """Says where each tap of each channel starts in the planes, and where each place is in the output."""
    element = tl.program_id(0).to(taps.dtype) * BLOCK + tl.arange(0, BLOCK)
    channel, image = element, element
    shifts, phase, out, inside = element * 0, element * 0, element * 0, element >= 0
    plane, phases = tl.full((), 1, taps.dtype), tl.full((), 1, taps.dtype)
    for index in tl.static_range(len(axes) - 1, -1, -1):
        axis = axes[index]
        channel, tap = divide(channel, axis.kernel)
        turn, own_phase = divide(tl.where(mirrored, axis.kernel - 1 - tap, tap), axis.phases)
        shifts += turn * axis.shift * plane
        phase += own_phase * phases
        plane *= axis.length
        phases *= axis.phases
        image, place = divide(image, axis.length)
        out += place * out_strides[2 + index]
        inside &= place < axis.narrow
    tl.store(tap_offsets + element, (channel * phases + phase) * images * plane + shifts, element < taps)
    tl.store(out_offsets + element, tl.where(inside, out + image * out_strides[0], -1), element < places)


@triton.jit
def add_shares(
    out: tensor, shares: tensor, bias: tensor, out_strides: "Strides", axes: "Axes", images: tensor,
    channels: tensor, taps: tensor, biased: tensor, CHANNELS: constexpr, BLOCK: constexpr,
) -> None:  # fmt: skip
    """The adjoint of gathering patches: each element sums the shares of the taps that read it.

    `shares` is indexed by channel, tap, image and place.
    """
    count, columns = images, images
    for index in tl.static_range(len(axes)):
        count *= axes[index].wide
        columns *= axes[index].narrow
    blocks = tl.cdiv(count, BLOCK)
    element = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)[None, :]
    channel = tl.program_id(0) // blocks * CHANNELS + tl.arange(0, CHANNELS)[:, None]
    nearest_channel = tl.minimum(channel, channels - 1)

    # Only every `phases`-th tap of an axis can reach an element, so each lane starts from its own first one.
    image, offsets, turns = tl.minimum(element, count - 1), tl.zeros_like(element), tl.full((), 1, taps.dtype)
    first_taps, first_places = (), ()
    for index in tl.static_range(len(axes) - 1, -1, -1):
        axis = axes[index]
        image, position = divide(image, axis.wide)
        offsets += position * out_strides[2 + index]
        place, remainder = divide(position + axis.padding, axis.stride)
        tap, back = tl.full(element.shape, 0, taps.dtype) + axis.kernel, tl.zeros_like(element)
        for phase in range(axis.phases):
            reaches = remainder == phase * axis.dilation % axis.stride
            tap = tl.where(reaches, phase, tap)
            back = tl.where(reaches, phase * axis.dilation // axis.stride, back)
        first_taps = _prefixed(tap, first_taps)
        first_places = _prefixed(place - back, first_places)
        turns *= tl.cdiv(axis.kernel, axis.phases)

    sums = tl.zeros((CHANNELS, BLOCK), shares.dtype.element_ty)
    if biased:
        sums += tl.load(bias + nearest_channel)
    for turn in range(turns):
        rest, row, column, inside = turn, tl.zeros_like(element), image, element >= 0
        for index in tl.static_range(len(axes)):
            axis = axes[index]
            rest, own_turn = divide(rest, tl.cdiv(axis.kernel, axis.phases))
            tap, place = (
                first_taps[index] + own_turn * axis.phases,
                first_places[index] - own_turn * axis.shift,
            )
            inside &= (tap < axis.kernel) & (place >= 0) & (place < axis.narrow)
            row, column = row * axis.kernel + tap, column * axis.narrow + place
        values = tl.load(
            shares + (nearest_channel * taps * columns + tl.where(inside, row * columns + column, 0))
        )
        sums += tl.where(inside, values, 0)
    offsets += image * out_strides[0]
    tl.store(out + (offsets + channel * out_strides[1]), sums, (element < count) & (channel < channels))


@triton.jit
def _prefixed(first: tensor, rest: "tuple[tensor, ...]") -> tuple[tensor, ...]:
    return (first,) + rest  # noqa: RUF005 (Triton has no starred expressions)
