"""BUFFER instructions: memory through a resource that gives its base, size and layout."""

from collections.abc import Callable, Sequence

from rocjitsu.ir.control import count, either
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import I64, U32, U64, Int, Mask, Value, where
from rocjitsu.ir.vectors import join, pack_mask, unpack_mask
from rocjitsu.isa.semantics.transfers import Access, define_vector_memory
from rocjitsu.isa.semantics.wave import Address, Space, Wave

_SWIZZLE_ELEMENT = 4


class Resource:
    """The four scalar registers that describe a buffer."""

    def __init__(self, wave: Wave) -> None:
        low, high, self.records, self.settings = wave.read_dwords("base")
        self.base = join(low, high.field(0, 16))
        self.stride = high.field(16, 14)
        self.swizzled = high.bit(31)
        self.data_format = self.settings.field(15, 4)
        self.index_stride_bits = self.settings.field(21, 2) + 3
        self.adds_lane = self.settings.bit(23)


class BufferAccess(Access):
    """Out of range, a load gives zero and a store is dropped. Each dword is checked by itself."""

    def __init__(self, wave: Wave) -> None:
        self.resource = resource = Resource(wave)
        self._indexed = bool(wave.modifier("idxen"))
        self._index = wave.read("addr", U32) if self._indexed else U32(0)
        self._offset = wave.read("addr", U32, int(self._indexed)) if wave.modifier("offen") else U32(0)
        self._immediate = wave.number("offset").view(U32)
        self._scalar_offset = wave.read("soffset", U32).to(U64)
        self._raw = ~(resource.swizzled | resource.adds_lane | self._indexed)
        start = self._scalar_offset + self._immediate.to(U64)
        self._room = resource.records.to(I64) - start.view(I64)
        super().__init__(wave, Address(Space.GLOBAL, resource.base + start, self._offset))

    def load(self, size: int) -> list[U32]:
        if size <= 4:
            return self._zeroed(self._element(U32(0)), size)

        def by_dwords() -> list[U32]:
            dwords = [Variable(U32(0).spread(self.wave.lanes)) for _ in range(size // 4)]
            for position in count(size, step=4):
                (loaded,) = self._zeroed(self._element(position), 4)
                for index, dword in enumerate(dwords):
                    dword.value = where(position == 4 * index, loaded, dword.value)
            return [dword.value for dword in dwords]

        whole, is_whole = self._whole(size)
        return either(is_whole, lambda: self._zeroed(whole, size), by_dwords, likely=True)

    def store(self, size: int, dwords: Sequence[U32]) -> None:
        if size <= 4:
            self._element(U32(0)).store(size, dwords)
            return

        def by_dwords() -> None:
            for position in count(size, step=4):
                chosen = dwords[0]
                for index, dword in enumerate(dwords):
                    chosen = where(position == 4 * index, dword, chosen)
                self._element(position).store(4, [chosen])

        whole, is_whole = self._whole(size)
        either(is_whole, lambda: whole.store(size, dwords), by_dwords, likely=True)

    def update(self, kind: type[Int], change: Callable[[Int, U32], Int]) -> Int:
        first, last = self._element(U32(0)), self._element(U32(kind.bits // 8 - 4))
        old = Access(self.wave, first.address, last.lanes).update(kind, change)
        return where(unpack_mask(last.lanes), old, 0)

    def in_range(self, position: int) -> Int:
        """The active lanes that may access the byte at `position`."""
        return self._element(U32(position)).lanes

    def _zeroed(self, access: Access, size: int) -> list[U32]:
        return [where(unpack_mask(access.lanes), dword, 0) for dword in access.load(size)]

    def _below_limit(self, position: U32) -> Int:
        room = (self._room - position.to(I64)).max(0).to(U32)
        return pack_mask((self._offset < room).spread(self.wave.lanes)) & self.lanes

    def _whole(self, size: int) -> tuple[Access, Mask]:
        """The access in one piece, and whether that is right: no lane may lie across the buffer's end."""
        inside = self._below_limit(U32(0))
        return Access(self.wave, self.address, inside), self._raw & (
            inside == self._below_limit(U32(size - 4))
        )

    def _element(self, position: U32) -> Access:
        """The dword that lies `position` bytes into each lane's access."""

        def raw() -> list[Value]:
            base = self.address.base + position.to(U64)
            return [base, self._offset.spread(self.wave.lanes), self._below_limit(position)]

        base, offsets, lanes = either(self._raw, raw, lambda: self._structured(position), likely=True)
        address = Address(Space.GLOBAL, base.view(U64), offsets.view(U32))
        return Access(self.wave, address, lanes.view(self.wave.mask_type))

    def _structured(self, position: U32) -> list[Value]:
        resource = self.resource
        index = self._index + where(resource.adds_lane, self.wave.lane, 0)
        offset = self._offset + self._immediate + position
        # A scratch buffer lends its data format to the stride.
        stride = resource.stride | where(resource.adds_lane, resource.data_format << 14, 0)
        group = index >> resource.index_stride_bits
        in_group = index - (group << resource.index_stride_bits)
        element = group * stride + offset // _SWIZZLE_ELEMENT * _SWIZZLE_ELEMENT
        swizzled = (
            (element << resource.index_stride_bits) + in_group * _SWIZZLE_ELEMENT + offset % _SWIZZLE_ELEMENT
        )
        by_index = pack_mask(index < resource.records) & self.lanes
        checked = where(Mask(self._indexed) & (stride != 0), by_index, self._below_limit(position))
        return [
            resource.base + self._scalar_offset,
            where(resource.swizzled, swizzled, index * stride + offset),
            where(resource.adds_lane & (not self._indexed), self.lanes, checked),
        ]


define_vector_memory("buffer", BufferAccess)
