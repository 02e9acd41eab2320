"""Operations that look across the lanes of a value."""

from collections.abc import Iterable, Sequence

from rocjitsu.ir.function import current
from rocjitsu.ir.values import (
    I32,
    U32,
    U64,
    UNSIGNED,
    Int,
    Mask,
    V,
    Value,
    alike,
    call,
    call_for_effect,
    where,
)


def has_mask_registers() -> bool:
    return current().vector_bits == 512


def clear_upper_halves() -> None:
    """Ordinary code is slow on some hosts unless this precedes it. Generated code does not need it."""
    call_for_effect("llvm.x86.avx.vzeroupper")


def shuffle(value: V, lanes: Iterable[int], second: V | None = None) -> V:
    """The listed lanes of a value. Numbers past its end go on into `second`."""
    order = U32.each(lanes)
    return value.emit(f"shufflevector {value}, {value if second is None else second}, {order}", order.lanes)


def concatenate(parts: Sequence[V]) -> V:
    """The lanes of equally long values, one after the other. A uniform value counts as one lane."""
    if len(parts) == 1:
        return parts[0].spread(1)
    middle = (len(parts) + 1) // 2
    head, tail = concatenate(parts[:middle]), concatenate(parts[middle:])
    padded = tail if tail.lanes == head.lanes else shuffle(tail, [n % tail.lanes for n in range(head.lanes)])
    return shuffle(head, range(head.lanes + tail.lanes), padded)


def split(value: V, lanes: int) -> list[V]:
    return [shuffle(value, range(first, first + lanes)) for first in range(0, value.lanes, lanes)]


def interleave(values: Sequence[V]) -> V:
    """Lane 0 of each value, then lane 1 of each, and so on."""
    lanes = values[0].lanes
    order = [index * lanes + lane for lane in range(lanes) for index in range(len(values))]
    return shuffle(concatenate(values), order)


def deinterleave(value: V, ways: int) -> list[V]:
    if ways == 4 and value.bits == 32 and has_mask_registers():
        # Two rounds of picking every other lane. LLVM would merge plain shuffles into half as many again.
        rows = split(value.view(U32), 16)
        for _ in range(2):
            picks = [U32.each(range(first, 32, 2)) for first in range(2)]
            rows = [_pick(*rows[at : at + 2], pick) for pick in picks for at in range(0, len(rows), 2)]
        quarter = len(rows) // 4
        return [concatenate(rows[way * quarter : (way + 1) * quarter]).view(type(value)) for way in range(4)]
    return [shuffle(value, range(first, value.lanes, ways)) for first in range(ways)]


def _pick(low: U32, high: U32, lanes: U32) -> U32:
    return call("llvm.x86.avx512.vpermi2var.d.512", U32, 16, low, lanes, high)


def regroup(value: Value, kind: type[V]) -> V:
    """The same bits, divided into lanes of another size."""
    lanes = max(value.lanes, 1) * value.bits // kind.bits
    return kind.emit(f"bitcast {value} to {kind.ir_type(lanes)}", lanes)


def join(low: U32, high: U32) -> U64:
    low, high = alike(low, high)
    return regroup(interleave([low, high]), U64) if low.lanes else low.to(U64) | high.to(U64) << 32


def halves(value: Value) -> list[U32]:
    """The low and high dword of a 64-bit value."""
    if value.lanes:
        return deinterleave(regroup(value, U32), 2)
    whole = value.view(U64)
    return [whole.to(U32), (whole >> 32).to(U32)]


def pack_mask(mask: Mask) -> Int:
    """One bit for each lane."""
    kind = UNSIGNED[mask.lanes]
    return kind.emit(f"bitcast {mask} to {kind.element}")


def unpack_mask(bits: Int) -> Mask:
    if has_mask_registers():
        return regroup(bits, Mask)
    # Without mask registers LLVM's own expansion is slow, so move each bit into the sign of its lane.
    words = halves(bits) if bits.bits == 64 else [bits.to(U32)]
    distances = U32.each(31 - lane for lane in range(min(bits.bits, 32)))
    return concatenate([word << distances for word in words]).view(I32) < 0


def any_lane(mask: Mask) -> Mask:
    return call(f"llvm.vector.reduce.or.{mask.suffix}", Mask, 0, mask) if mask.lanes else mask


def every_lane(mask: Mask) -> Mask:
    return call(f"llvm.vector.reduce.and.{mask.suffix}", Mask, 0, mask) if mask.lanes else mask


def permute(value: U32, source: U32) -> U32:
    """Give each lane the value of the lane that `source` names, modulo the number of lanes."""
    if has_mask_registers():
        symbol, width, tables_at_once = "llvm.x86.avx512.vpermi2var.d.512", 16, 2
    else:
        symbol, width, tables_at_once = "llvm.x86.avx2.permd", 8, 1
    tables = split(value, width)

    def look_up(index: U32, tables: list[U32]) -> U32:
        if len(tables) == tables_at_once:
            return call(symbol, U32, width, tables[0], index, *tables[1:])
        middle = len(tables) // 2
        in_upper_half = index & middle * width != 0
        return where(in_upper_half, look_up(index, tables[middle:]), look_up(index, tables[:middle]))

    return concatenate([look_up(index, tables) for index in split(source.spread(value.lanes), width)])
