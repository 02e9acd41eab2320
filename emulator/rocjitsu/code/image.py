"""Lays a code object out in memory, as a loader would."""

from collections.abc import Iterator

from rocjitsu.code import elf
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.elf_file import Section, relocations_in
from rocjitsu.code.reading import BadCode, part, unpack
from rocjitsu.code.relocations import RELOCATION_TYPES

MAX_IMAGE_BYTES = 4 << 30


def _loaded_sections(code: CodeObject) -> list[Section]:
    return [section for section in code.elf.sections if section.header.flags & elf.SHF_ALLOC]


def image_size(code: CodeObject) -> int:
    if code.elf.header.type != elf.ET_DYN:
        raise BadCode("an object file that is not linked yet; link it with ld.lld -shared")
    size = max(
        (section.header.address + section.header.size for section in _loaded_sections(code)), default=0
    )
    if not 0 < size <= MAX_IMAGE_BYTES:
        raise BadCode(f"it takes {size:,} bytes of memory, and the limit is {MAX_IMAGE_BYTES:,}")
    return size


def lay_out(code: CodeObject, image: memoryview, base: int) -> None:
    """Fill `image_size` zeroed bytes, for the GPU to find at `base`."""
    sections, header = _loaded_sections(code), code.elf.header
    headers = code.data[: header.segments_offset + header.segment_count * elf.SEGMENT.size]
    if all(len(headers) <= section.header.address for section in sections):
        image[: len(headers)] = headers
    for section in sections:
        part(image, section.header.address, len(section.data), section.name)[:] = section.data
    for place, kind, address in relocations(code):
        if kind not in RELOCATION_TYPES or not RELOCATION_TYPES[kind].is_dynamic:
            raise BadCode(f"its relocations of type {kind} are not supported")
        if address is None:
            raise BadCode("it uses a symbol that it does not define")
        RELOCATION_TYPES[kind].store(image, place, base + address, base + place)


def stored_pointers(code: CodeObject) -> dict[int, int]:
    """The addresses within the object that a loader stores in it, by their places."""
    return {place: address for place, _, address in relocations(code) if address is not None}


def relocations(code: CodeObject) -> Iterator[tuple[int, int, int | None]]:
    """The place, type and address of each dynamic relocation. An undefined symbol has no address."""
    for table in _loaded_sections(code):
        if table.header.type != elf.SHT_RELA:
            continue
        if table.header.link >= len(code.elf.sections):
            raise BadCode("its table of relocations is damaged")
        symbols = code.elf.sections[table.header.link].data
        for place, kind, index, addend in relocations_in(table.data):
            if kind == elf.R_AMDGPU_RELATIVE64:
                yield place, kind, addend
            else:
                symbol = elf.SymbolEntry(*unpack(elf.SYMBOL, symbols, index * elf.SYMBOL.size, "a symbol"))
                yield place, kind, symbol.value + addend if symbol.section else None
