"""Operations that look across the lanes of a value."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce

from rocjitsu.ir.function import current
from rocjitsu.ir.values import (
    I32,
    U8,
    U16,
    U32,
    U64,
    UNSIGNED,
    Int,
    IntT,
    Mask,
    V,
    Value,
    alike,
    call,
    call_for_effect,
    where,
)


def has_mask_registers() -> bool:
    """Whether the code is for AVX-512, and not for AVX2."""
    return current().vector_bits == 512


def clear_upper_halves() -> None:
    """Emit `vzeroupper`, without which ordinary code is slow on some hosts after generated code."""
    call_for_effect("llvm.x86.avx.vzeroupper")


def opaque(register: V) -> V:
    """The same value in one of the host's registers. LLVM cannot merge its making with its use."""
    bank = "r" if isinstance(register, Int) and not register.lanes else "v"
    ir_type = register.ir_type(register.lanes)
    return register.emit(f'call {ir_type} asm "", "={bank},0"({register}) memory(none)', register.lanes)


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
    """Cut a value into parts of so many lanes."""
    return [shuffle(value, range(first, first + lanes)) for first in range(0, value.lanes, lanes)]


def interleave(values: Sequence[V]) -> V:
    """Lane 0 of each value, then lane 1 of each, and so on."""
    lanes = values[0].lanes
    if len(values) == 4 and values[0].bits == 32 and not has_mask_registers():
        eights = zip(*(split(value, 8) for value in values), strict=True)
        rows: list[V] = []
        for a, b, c, d in (map(opaque, _transpose_fours(parts)) for parts in eights):
            (first, third), (second, fourth) = _matching_halves(a, b), _matching_halves(c, d)
            rows += [first, second, third, fourth]
        return concatenate(rows)
    order = [index * lanes + lane for lane in range(lanes) for index in range(len(values))]
    return shuffle(concatenate(values), order)


def deinterleave(value: V, ways: int) -> list[V]:
    """The inverse of `interleave`."""
    if ways != 4 or value.bits != 32:
        return [shuffle(value, range(first, value.lanes, ways)) for first in range(ways)]
    # Wide loads are common enough to spell out the shuffles: left to itself, LLVM finds far more.
    rows = split(value, current().vector_bits // 32)
    fours = [rows[first : first + 4] for first in range(0, len(rows), 4)]
    if has_mask_registers():
        separated = [_unzip(_unzip(four)) for four in fours]
    else:
        separated = [
            _transpose_fours(_matching_halves(a, c) + _matching_halves(b, d)) for a, b, c, d in fours
        ]
    return [concatenate(parts) for parts in zip(*separated, strict=True)]


def _unzip(rows: Sequence[V]) -> list[V]:
    """The even lanes of four rows, then their odd lanes."""
    a, b, c, d = rows
    lanes = 2 * a.lanes
    return [shuffle(low, range(first, lanes, 2), high) for first in (0, 1) for low, high in ((a, b), (c, d))]


def _transpose_fours(rows: Sequence[V]) -> list[V]:
    """Transpose the two 4 x 4 matrices that lie side by side in four rows of eight lanes."""
    a, b, c, d = rows
    singles = ((0, 8, 1, 9, 4, 12, 5, 13), (2, 10, 3, 11, 6, 14, 7, 15))
    doubles = ((0, 1, 8, 9, 4, 5, 12, 13), (2, 3, 10, 11, 6, 7, 14, 15))
    zipped = [(shuffle(a, order, b), shuffle(c, order, d)) for order in singles]
    return [shuffle(upper, order, lower) for upper, lower in zipped for order in doubles]


def _matching_halves(a: V, b: V) -> list[V]:
    """The low halves of two rows of eight lanes, and then their high halves."""
    return [shuffle(a, [*range(first, first + 4), *range(first + 8, first + 12)], b) for first in (0, 4)]


def regroup(value: Value, kind: type[V]) -> V:
    """The same bits, divided into lanes of another size."""
    lanes = max(value.lanes, 1) * value.bits // kind.bits
    return kind.emit(f"bitcast {value} to {kind.ir_type(lanes)}", lanes)


def join(low: U32, high: U32) -> U64:
    """The 64-bit value with these halves. `halves` gives them back without emitting anything."""
    low, high = alike(low, high)
    whole = regroup(interleave([low, high]), U64) if low.lanes else low.to(U64) | (high.to(U64) << 32)
    current().joined[whole.ir] = (low.ir, high.ir)
    return whole


def halves(value: Value) -> list[U32]:
    """The low and high dword of a 64-bit value."""
    if value.ir in current().joined:
        return [U32(half, value.lanes) for half in current().joined[value.ir]]
    if value.lanes:
        return deinterleave(regroup(value, U32), 2)
    whole = value.view(U64)
    return [whole.to(U32), (whole >> 32).to(U32)]


def pack_mask(mask: Mask) -> Int:
    """The integer that has one bit for each lane of a mask."""
    kind = UNSIGNED[mask.lanes]
    if has_mask_registers() or mask.lanes < 32:
        return kind.emit(f"bitcast {mask} to {kind.element}")
    # Left to itself, LLVM often takes the bits out one by one.
    words = [_signs(part) for part in split(mask.cast("sext", U32), 32)]
    return join(*words) if mask.lanes == 64 else words[0]


def _signs(lanes: U32) -> U32:
    """The sign bits of 32 lanes. Narrowing treats each half of a register apart, which the shuffle undoes."""
    a, b, c, d = split(lanes, 8)
    shorts = [call("llvm.x86.avx2.packssdw", U16, 16, *pair) for pair in ((a, b), (c, d))]
    fours = regroup(call("llvm.x86.avx2.packsswb", U8, 32, *shorts), U32)
    return call("llvm.x86.avx2.pmovmskb", U32, 0, regroup(shuffle(fours, (0, 4, 1, 5, 2, 6, 3, 7)), U8))


def unpack_mask(bits: Int) -> Mask:
    """The inverse of `pack_mask`."""
    if has_mask_registers():
        return regroup(bits, Mask)
    # Without mask registers LLVM's own expansion is slow, so move each bit into the sign of its lane.
    words = halves(bits) if bits.bits == 64 else [bits.to(U32)]
    distances = U32.each(31 - lane for lane in range(min(bits.bits, 32)))
    return concatenate([word << distances for word in words]).view(I32) < 0


def any_lane(mask: Mask) -> Mask:
    if _is_slow_to_reduce(mask):
        return ~all_zero(mask.cast("sext", U32))
    return call(f"llvm.vector.reduce.or.{mask.suffix}", Mask, 0, mask) if mask.lanes else mask


def every_lane(mask: Mask) -> Mask:
    if _is_slow_to_reduce(mask):
        common = reduce(operator.and_, split(mask.cast("sext", U32), 8))
        return _test("c", common, U32(-1).spread(8))
    return call(f"llvm.vector.reduce.and.{mask.suffix}", Mask, 0, mask) if mask.lanes else mask


def all_zero(*values: U32) -> Mask:
    """Whether every lane is zero in values that fill whole registers of the host."""
    parts = [part for value in values for part in split(value, current().vector_bits // 32)]
    if not has_mask_registers():
        union = reduce(operator.or_, parts)
        return _test("z", union, union)
    # Left to itself, LLVM would compare each register and then join the masks.
    return every_lane(reduce(lambda union, part: opaque(union | part), parts) == 0)


def _is_slow_to_reduce(value: Value) -> bool:
    """Whether LLVM would first narrow the lanes and put them in order, as it does for AVX2."""
    return value.lanes in (16, 32, 64) and not has_mask_registers()


def _test(flag: str, a: U32, b: U32) -> Mask:
    """The zero ("z") or carry ("c") flag that `vptest` sets."""
    return call(f"llvm.x86.avx.ptest{flag}.256", U32, 0, regroup(a, U64), regroup(b, U64)) != 0


def lowest(value: IntT) -> IntT:
    """The minimum over the lanes."""
    return call(f"llvm.vector.reduce.{value.sign}min.{value.suffix}", type(value), 0, value)


def highest(value: IntT) -> IntT:
    """The maximum over the lanes."""
    return call(f"llvm.vector.reduce.{value.sign}max.{value.suffix}", type(value), 0, value)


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
        in_upper_half = (index & (middle * width)) != 0
        return where(in_upper_half, look_up(index, tables[middle:]), look_up(index, tables[:middle]))

    return concatenate([look_up(index, tables) for index in split(source.spread(value.lanes), width)])


def pick_bytes(value: U32, choices: U32) -> U32:
    """Each byte of `choices` picks a byte of the same lane's dword by its number, or zero by its top bit."""
    bits = current().vector_bits
    symbol = "llvm.x86.avx512.pshuf.b.512" if has_mask_registers() else "llvm.x86.avx2.pshuf.b"
    choices += U32.each(0x0404_0404 * (lane % 4) for lane in range(value.lanes))
    parts = zip(split(regroup(value, U8), bits // 8), split(regroup(choices, U8), bits // 8), strict=True)
    return regroup(concatenate([call(symbol, U8, bits // 8, *part) for part in parts]), U32)
