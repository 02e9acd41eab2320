"""SMEM instructions: memory for the wave as a whole. They ignore the two low bits of an address."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rocjitsu.ir.control import either
from rocjitsu.ir.values import I64, U32, U64, Mask, where
from rocjitsu.isa.semantics import transfers
from rocjitsu.isa.semantics.atomics import MEMORY_ATOMICS, Atomic
from rocjitsu.isa.semantics.buffers import Resource
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.transfers import Access
from rocjitsu.isa.semantics.wave import Address, Space, Wave


class Place(NamedTuple):
    address: U64
    room: I64 | None = None  # the bytes left in the buffer, if there is one

    def has(self, position: int) -> Mask:
        return Mask(True) if self.room is None else self.room > position

    def access(self, wave: Wave, position: int) -> Access:
        """A dword as the access of lane 0, if it is in range."""
        lanes = self.has(position).to(wave.mask_type)
        return Access(wave, Address(Space.GLOBAL, self.address + position, U32(0)), lanes)


def _offset(wave: Wave) -> I64:
    offset = wave.number("offset").to(I64)
    return offset + wave.read("soffset", U32).to(I64) if "soffset" in wave.operands else offset


def by_address(wave: Wave) -> Place:
    return Place(wave.read("base", U64) + _offset(wave).view(U64) & ~3)


def in_buffer(wave: Wave) -> Place:
    resource, offset = Resource(wave), _offset(wave)
    size = resource.records.to(I64) * resource.stride.max(1).to(I64)
    return Place(resource.base + offset.view(U64) & ~3, size - offset)


def load(wave: Wave, addressing: Callable[[Wave], Place]) -> None:
    place, dwords = addressing(wave), wave.operands["dst"].dwords

    def whole() -> list[U32]:
        return wave.load_uniform(place.address, dwords)

    def dword_or_zero(position: int) -> U32:
        return either(
            place.has(position), lambda: wave.load_uniform(place.address + position, 1), lambda: [U32(0)]
        )[0]

    def partly() -> list[U32]:
        return [dword_or_zero(4 * index) for index in range(dwords)]

    wave.write_dwords(
        "dst", whole() if place.room is None else either(place.has(4 * dwords - 4), whole, partly)
    )


def store(wave: Wave, addressing: Callable[[Wave], Place]) -> None:
    place = addressing(wave)
    for index, dword in enumerate(wave.read_dwords("data")):
        place.access(wave, 4 * index).store(4, [dword])


def update(wave: Wave, addressing: Callable[[Wave], Place], atomic: Atomic) -> None:
    place = addressing(wave)
    old = transfers.update(wave, place.access(wave, 0), atomic, transfers.atomic_operands(wave, atomic))
    if "dst" in wave.operands:
        wave.write("dst", where(place.has(0), old[0], 0))


for _prefix, _addressing in (("s", by_address), ("s_buffer", in_buffer)):
    _common: dict[str, Any] = {"numbers": ("offset",), "addressing": _addressing}
    for _size in ("dword", "dwordx2", "dwordx4", "dwordx8", "dwordx16"):
        effect(f"{_prefix}_load_{_size}", **_common)(load)
        effect(f"{_prefix}_store_{_size}", **_common)(store)
    for _name, _atomic in MEMORY_ATOMICS.items():
        effect(f"{_prefix}_atomic_{_name}", atomic=_atomic, **_common)(update)
