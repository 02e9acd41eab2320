"""Reads the sections, symbols, relocations and notes of an ELF file.

pyelftools could do this, but it copies what it reads, and a mapped library may be gigabytes of which little
is wanted. It also sets no limits on a damaged file, which can make it raise anything. Here every part is a
view of the file, and all damage is a BadCode that names it. pyelftools reads only DWARF, in `lines`.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from rocjitsu.code import elf
from rocjitsu.code.reading import BadCode, part, starts_with, unpack

MAX_BYTES_OF_NAMES = 256 << 20  # names can overlap, so the size of the file is no limit on them
_SYMBOL_TYPE_MASK = 0xF

Bytes = bytes | bytearray | memoryview


class Section(NamedTuple):
    """A section's name and header, and a view of its bytes."""

    name: str
    header: elf.SectionHeader
    data: memoryview


class Symbol(NamedTuple):
    """A defined symbol."""

    name: str
    type: int
    section: int  # an index into `ElfFile.sections`
    address: int
    size: int


class Note(NamedTuple):
    """An entry of a note section."""

    owner: bytes
    type: int
    data: memoryview


class _StringTable:
    """A string table, with a limit on how much is read from it."""

    def __init__(self, data: memoryview) -> None:
        self._data = bytes(data)
        self._bytes_read = 0

    def at(self, offset: int) -> str:
        end = self._data.find(b"\0", offset, offset + elf.MAX_NAME_BYTES + 1)
        if end < 0:
            raise BadCode(
                f"a name is outside its table, or longer than the limit of {elf.MAX_NAME_BYTES:,} bytes"
            )
        self._bytes_read += end - offset
        if self._bytes_read > MAX_BYTES_OF_NAMES:
            raise BadCode(f"its names come to more than the limit of {MAX_BYTES_OF_NAMES:,} bytes")
        return self._data[offset:end].decode(errors="backslashreplace")


class ElfFile:
    """The header and the sections of a 64-bit little-endian ELF file, for any machine."""

    def __init__(self, data: memoryview) -> None:
        if not starts_with(data, elf.MAGIC):
            raise BadCode("not an ELF file")
        self.header = elf.Header(*unpack(elf.HEADER, data, 0, "the ELF header"))
        if not starts_with(data, elf.IDENTITY):
            raise BadCode("not a 64-bit little-endian ELF file")
        self.sections = _sections(data, self.header)

    def symbols(self, types: tuple[int, ...]) -> Iterator[Symbol]:
        """The defined symbols of some types, from the full table or, in a stripped file, the dynamic one."""
        tables = {section.header.type: section for section in self.sections}
        table = tables.get(elf.SHT_SYMTAB) or tables.get(elf.SHT_DYNSYM)
        if table is None:
            return
        if table.header.link >= len(self.sections):
            raise BadCode("its symbol table is damaged")
        names = _StringTable(self.sections[table.header.link].data)
        for entry in symbols_in(table.data):
            kind = entry.info & _SYMBOL_TYPE_MASK
            if kind in types and 0 < entry.section < len(self.sections):
                yield Symbol(names.at(entry.name), kind, entry.section, entry.value, entry.size)

    def notes(self) -> Iterator[Note]:
        for section in self.sections:
            if section.header.type == elf.SHT_NOTE:
                yield from notes_in(section.data)


def symbols_in(data: Bytes, what: str = "symbol table") -> Iterator[elf.SymbolEntry]:
    return map(elf.SymbolEntry._make, _rows(elf.SYMBOL, data, what))


def relocations_in(data: Bytes, what: str = "table of relocations") -> Iterator[elf.RelocationEntry]:
    return map(elf.RelocationEntry._make, _rows(elf.RELOCATION, data, what))


def _rows(layout: struct.Struct, data: Bytes, what: str) -> Iterator[tuple[int, ...]]:
    if len(data) % layout.size:
        raise BadCode(f"its {what} is damaged")
    return layout.iter_unpack(data)


def notes_in(data: memoryview) -> Iterator[Note]:
    offset = 0
    while offset < len(data):
        owner_size, size, kind = unpack(elf.NOTE, data, offset, "a note's header")
        owner = part(data, offset + elf.NOTE.size, owner_size, "a note's owner")
        offset += elf.NOTE.size + _padded(owner_size)
        yield Note(bytes(owner).rstrip(b"\0"), kind, part(data, offset, size, "a note"))
        offset += _padded(size)


def _padded(size: int) -> int:
    return -(-size // 4) * 4


def _sections(data: memoryview, header: elf.Header) -> list[Section]:
    if header.section_count == 0:
        raise BadCode("an ELF file with no table of sections")
    if header.section_size != elf.SECTION.size or header.section_names >= header.section_count:
        raise BadCode("its ELF header is damaged")
    table = part(
        data, header.sections_offset, header.section_count * elf.SECTION.size, "the table of sections"
    )
    headers = [elf.SectionHeader._make(fields) for fields in elf.SECTION.iter_unpack(table)]
    contents = [
        data[:0] if each.type == elf.SHT_NOBITS else part(data, each.offset, each.size, f"section {index}")
        for index, each in enumerate(headers)
    ]
    if sum(map(len, contents)) > len(data):
        raise BadCode("its sections overlap")
    names = _StringTable(contents[header.section_names])
    return [
        Section(names.at(each.name), each, content) for each, content in zip(headers, contents, strict=True)
    ]
