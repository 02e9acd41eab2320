"""gfx1250's buffers, whose resource has a wider base and counts its size in bytes.

See the CDNA5 manual, sections 9.4 (Buffer Addressing) and 9.6 (Buffer Resource).
"""

from collections.abc import Callable, Iterator, Sequence

from rocjitsu.ir.arrays import Array
from rocjitsu.ir.control import count, either
from rocjitsu.ir.values import I64, U32, U64, Int, Mask, where
from rocjitsu.ir.vectors import any_lane, halves, join, pack_mask, unpack_mask
from rocjitsu.isa.semantics.transfers import LaneAccess
from rocjitsu.isa.semantics.wave import Address, Wave

_SIZE_BITS = 45
_UNLIMITED = 1 << 62
_SWIZZLED_INDICES, _SWIZZLED_BYTES = 32, 16


class ByteBufferResource:
    """The four scalar registers that describe a buffer."""

    def __init__(self, wave: Wave) -> None:
        first, second, third, settings = wave.read_dwords("base")
        self.base = join(first, second).field(0, 57)
        self.records = ((join(third, settings) << 7) | (second >> 25).to(U64)).field(0, _SIZE_BITS)
        self.stride = settings.field(12, 14)
        scale = settings.field(26, 2)
        self.scaled_stride = self.stride << where(scale == 3, U32(5), scale + scale.min(1))
        self.swizzled, self.checks_stride = settings.bit(28), settings.bit(29)


class ByteBufferAccess(LaneAccess):
    """Each lane's access to a buffer. Out of range, a load gives zero and a store is dropped."""

    def __init__(self, wave: Wave) -> None:
        resource, indexed = ByteBufferResource(wave), bool(wave.modifier("idxen"))
        index = (wave.read("addr", U32) if indexed else U32(0)).to(I64)
        offset = wave.read("soffset", U32).to(I64) + wave.number("offset").to(I64)
        if wave.modifier("offen"):
            offset += wave.read("addr", U32, int(indexed)).to(I64)
        stride = resource.scaled_stride.to(I64)
        linear = index * stride + offset
        in_element = offset % _SWIZZLED_BYTES
        element = index // _SWIZZLED_INDICES * stride + offset - in_element
        swizzled = element * _SWIZZLED_INDICES + index % _SWIZZLED_INDICES * _SWIZZLED_BYTES + in_element

        bytes_left = resource.records.view(I64) - linear
        bytes_left = where(resource.checks_stride, bytes_left.min(stride - offset), bytes_left)
        is_unchecked = resource.swizzled | (resource.records == (1 << _SIZE_BITS) - 1)
        self._bytes_left = where(is_unchecked, I64(_UNLIMITED), bytes_left).spread(wave.lanes)
        place = where(resource.swizzled, swizzled, linear).spread(wave.lanes)
        super().__init__(wave, Address.far(resource.base, halves(place)))

    def load(self, size: int) -> list[U32]:
        def whole() -> list[U32]:
            return _zeroed(self._where(self._bytes_left >= size), size)

        def by_dwords() -> list[U32]:
            dwords: Array[U32] = Array(U32, size // 4, self.wave.lanes)
            for index, access in self._dwords(size):
                (dwords[index],) = _zeroed(access, 4)
            return dwords.values()

        return (
            whole()
            if self._is_never_cut(size)
            else either(self._is_cut(size), by_dwords, whole, likely=False)
        )

    def store(self, size: int, dwords: Sequence[U32]) -> None:
        def whole() -> None:
            self._where(self._bytes_left >= size).store(size, dwords)

        def by_dwords() -> None:
            data = Array.of(dwords, self.wave.lanes)
            for index, access in self._dwords(size):
                access.store(4, [data[index]])

        if self._is_never_cut(size):
            whole()
        else:
            either(self._is_cut(size), by_dwords, whole, likely=False)

    def update(self, kind: type[Int], change: Callable[[Int, U32], Int]) -> Int:
        inside = self._bytes_left >= kind.bits // 8
        return where(inside, self._where(inside).update(kind, change), 0)

    def _is_never_cut(self, size: int) -> bool:
        return size <= 8 or self.wave.assumes(lambda: ~self._is_cut(size))

    def _is_cut(self, size: int) -> Mask:
        """Whether any lane's access crosses the end of the buffer."""
        return any_lane((self._bytes_left > 0) & (self._bytes_left < size))

    def _dwords(self, size: int) -> Iterator[tuple[U32, LaneAccess]]:
        """An access that crosses the end keeps only the dwords that stop at least a dword short of it."""
        for index in count(size // 4):
            kept = self._bytes_left >= (index * 4 + 8).min(size).to(I64)
            yield index, self._where(kept, index.to(U64) * 4)

    def _where(self, chosen: Mask, position: U64 | int = 0) -> LaneAccess:
        """The access of the chosen lanes, `position` bytes further on."""
        address = self.address._replace(base=self.address.base + position)
        return LaneAccess(self.wave, address, self.lanes & pack_mask(chosen))


def _zeroed(access: LaneAccess, size: int) -> list[U32]:
    return [where(unpack_mask(access.lanes), dword, 0) for dword in access.load(size)]
