"""Gives an object file addresses, so that it can be checked before it is linked."""

from rocjitsu.code import elf
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.elf_file import Section, relocations_in, symbols_in
from rocjitsu.code.reading import BadCode
from rocjitsu.code.relocations import RELOCATION_TYPES

_ALIGNMENT = 256
_ELSEWHERE = 1 << 30  # how far beyond the sections the symbols of other files are put


def with_addresses(code: CodeObject) -> CodeObject:
    """An object file with its sections one after another, code first. Any other is given back as it is."""
    if code.elf.header.type != elf.ET_REL:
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
    for table in _of_type(sections, elf.SHT_SYMTAB):
        for index, symbol in enumerate(symbols_in(table.data, table.name)):
            base = addresses[symbol.section] if 0 < symbol.section < len(sections) else end + _ELSEWHERE
            values.append((base + symbol.value) % (1 << 64))
            place = table.header.offset + index * elf.SYMBOL.size
            elf.SYMBOL.pack_into(data, place, *symbol._replace(value=values[-1]))

    for table in _of_type(sections, elf.SHT_RELA):
        if table.header.info >= len(sections):
            raise BadCode(f"its {table.name} is damaged")
        patched = sections[table.header.info]
        content = data[patched.header.offset :][: len(patched.data)]
        _relocate(table, content, addresses[table.header.info], values)
    return CodeObject(data)


def _is_code(section: Section) -> bool:
    return bool(section.header.flags & elf.SHF_EXECINSTR)


def _of_type(sections: list[Section], kind: int) -> list[Section]:
    return [section for section in sections if section.header.type == kind]


def _relocate(table: Section, content: memoryview, address: int, symbols: list[int]) -> None:
    for offset, kind, symbol, addend in relocations_in(table.data, table.name):
        if symbol >= len(symbols):
            raise BadCode(f"its {table.name} is damaged")
        if kind in RELOCATION_TYPES:  # The others lead through the GOT, whose place is not known yet.
            RELOCATION_TYPES[kind].store(content, offset, symbols[symbol] + addend, address + offset)
