"""Packs compiled functions side by side in executable memory.

LLVM's own loader would start each on a new page, where they all compete for the same cache sets,
and a run with a warm cache would have to load LLVM only for that.
"""

import ctypes
import marshal
import mmap
import struct
from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.ir.function import ENTRY_SYMBOL

_ALIGNMENT = 64
_ARENA_BYTES = 1 << 30  # reserved, not used: 32-bit displacements reach across it
_SECTION, _SYMBOL, _RELOCATION = (
    struct.Struct("<IIQQQQIIQQ"),
    struct.Struct("<IBBHQQ"),
    struct.Struct("<QIIq"),
)
_DISPLACEMENT = struct.Struct("<i")
_PROGRAM_BITS, _SYMBOL_TABLE, _RELOCATIONS, _ALLOCATED = 1, 2, 4, 2
_PC_RELATIVE = {2, 4}  # R_X86_64_PC32 and R_X86_64_PLT32


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class Image(NamedTuple):
    """A function and its constants. It runs at any aligned address once its calls are filled in."""

    code: bytes
    entry: int
    calls: list[tuple[int, str, int]]  # the place of a displacement, its symbol, and what to add

    def serialize(self) -> bytes:
        return marshal.dumps(tuple(self))

    @classmethod
    def deserialize(cls, data: bytes) -> "Image":
        return cls(*marshal.loads(data))

    @classmethod
    def from_object(cls, elf: bytes) -> "Image":
        (table,), (count,) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<H", elf, 0x3C)
        sections = [_Section(*_SECTION.unpack_from(elf, table + n * _SECTION.size)) for n in range(count)]
        contents = [elf[section.offset : section.offset + section.size] for section in sections]

        code, starts = bytearray(), {}
        for index, section in enumerate(sections):
            if section.type == _PROGRAM_BITS and section.flags & _ALLOCATED:
                code += bytes(-len(code) % max(section.alignment, 1))
                starts[index] = len(code)
                code += contents[index]

        symbol_table = next(index for index, section in enumerate(sections) if section.type == _SYMBOL_TABLE)
        names = contents[sections[symbol_table].link]
        symbols = [
            (names[name : names.index(0, name)].decode(), starts[home] + value if home in starts else None)
            for name, _, _, home, value, _ in _SYMBOL.iter_unpack(contents[symbol_table])
        ]

        calls = []
        for section, content in zip(sections, contents, strict=True):
            if section.type != _RELOCATIONS or section.info not in starts:
                continue
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(content):
                place, (name, definition) = starts[section.info] + offset, symbols[symbol]
                if kind not in _PC_RELATIVE:
                    raise NotImplementedError(f"relocation {kind} against {name!r}")
                if definition is None:
                    calls.append((place, name, addend))
                else:
                    _DISPLACEMENT.pack_into(code, place, definition + addend - place)
        return cls(bytes(code), dict(symbols)[ENTRY_SYMBOL] or 0, calls)


class Arena:
    def __init__(self) -> None:
        protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        self._memory = reserve(_ARENA_BYTES, protection)
        self._base = address_of(self._memory)
        self._used = 0

    def load(self, image: Image, resolve: Callable[[str], int]) -> int:
        """Give the address of the image's function."""
        targets = [resolve(symbol) for _, symbol, _ in image.calls]
        start = self._used + -self._used % _ALIGNMENT
        self._used = start + len(image.code)
        self._memory[start : self._used] = image.code
        for (place, _, addend), target in zip(image.calls, targets, strict=True):
            _DISPLACEMENT.pack_into(
                self._memory, start + place, target + addend - (self._base + start + place)
            )
        return self._base + start + image.entry


def reserve(size: int, protection: int = mmap.PROT_READ | mmap.PROT_WRITE) -> mmap.mmap:
    """Zeroed memory that costs nothing until it is touched."""
    no_reserve = 0x4000
    return mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve, protection)


def address_of(memory: mmap.mmap | bytearray) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))
