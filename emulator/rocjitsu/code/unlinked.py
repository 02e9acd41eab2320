"""Gives an object file addresses, so that it can be checked before it is linked."""

from collections.abc import Callable

from rocjitsu.code import elf
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.elf_file import Section
from rocjitsu.code.reading import BadCode, part

_RELOCATABLE = 1
_ALIGNMENT = 256
_ELSEWHERE = 1 << 30  # how far beyond the sections the symbols of other files are put
# Each relocation's size, and its value for an address and a place. The others lead through the loader's
# table, which is as unknown here as what they hold already.
_RELOCATIONS: dict[int, tuple[int, Callable[[int, int], int]]] = {
    1: (4, lambda address, place: address),  # ABS32_LO
    2: (4, lambda address, place: address >> 32),  # ABS32_HI
    3: (8, lambda address, place: address),  # ABS64
    4: (4, lambda address, place: address - place),  # REL32
    5: (8, lambda address, place: address - place),  # REL64
    6: (4, lambda address, place: address),  # ABS32
    10: (4, lambda address, place: address - place),  # REL32_LO
    11: (4, lambda address, place: address - place >> 32),  # REL32_HI
    14: (2, lambda address, place: (address - place - 4) // 4),  # REL16
}


def with_addresses(code: CodeObject) -> CodeObject:
    """An object file with its sections one after another, code first. Any other is given back as it is."""
    if code.elf.header.type != _RELOCATABLE:
        return code
    data, sections = memoryview(bytearray(code.data)), code.elf.sections
    addresses, end = [0] * len(sections), 0
    for index, (_, header, content) in sorted(enumerate(sections), key=lambda each: not _is_code(each[1])):
        if header.flags & elf.SHF_ALLOC:
            addresses[index] = end
            place = code.elf.header.sections_offset + index * elf.SECTION.size
            elf.SECTION.pack_into(data, place, *header._replace(address=end))
            end += -(-len(content) // _ALIGNMENT) * _ALIGNMENT

    values: list[int] = []
    for table in _tables(sections, elf.SHT_SYMTAB, elf.SYMBOL.size):
        for index, symbol in enumerate(map(elf.SymbolEntry._make, elf.SYMBOL.iter_unpack(table.data))):
            base = addresses[symbol.section] if 0 < symbol.section < len(sections) else end + _ELSEWHERE
            values.append((base + symbol.value) % (1 << 64))
            place = table.header.offset + index * elf.SYMBOL.size
            elf.SYMBOL.pack_into(data, place, *symbol._replace(value=values[-1]))

    for table in _tables(sections, elf.SHT_RELA, elf.RELOCATION.size):
        if table.header.info >= len(sections):
            raise BadCode(f"its {table.name} is damaged")
        patched = sections[table.header.info]
        content = data[patched.header.offset :][: len(patched.data)]
        _relocate(table, content, addresses[table.header.info], values)
    return CodeObject(data)


def _is_code(section: Section) -> bool:
    return bool(section.header.flags & elf.SHF_EXECINSTR)


def _tables(sections: list[Section], kind: int, row_bytes: int) -> list[Section]:
    tables = [section for section in sections if section.header.type == kind]
    for table in tables:
        if len(table.data) % row_bytes:
            raise BadCode(f"its {table.name} is damaged")
    return tables


def _relocate(table: Section, content: memoryview, address: int, symbols: list[int]) -> None:
    for offset, kind, symbol, addend in elf.RELOCATION.iter_unpack(table.data):
        if symbol >= len(symbols):
            raise BadCode(f"its {table.name} is damaged")
        if kind in _RELOCATIONS:
            size, compute = _RELOCATIONS[kind]
            value = compute(symbols[symbol] + addend, address + offset) % (1 << 8 * size)
            part(content, offset, size, "a relocation")[:] = value.to_bytes(size, "little")
