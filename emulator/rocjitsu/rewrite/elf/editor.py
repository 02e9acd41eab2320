"""A linked code object whose sections can be resized, added and dropped."""

from collections.abc import Iterable
from typing import Any

import msgpack

from rocjitsu.code import elf
from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.elf_file import Note, notes_in, symbols_in
from rocjitsu.code.image import image_size, stored_pointers
from rocjitsu.code.reading import BadCode, part
from rocjitsu.rewrite.elf import tables
from rocjitsu.rewrite.elf.parts import PAGE_BYTES, EditedSection, EditedSegment, EditedSymbol, round_up

MAX_ALIGNMENT = 2 << 20
_DEBUG_SECTIONS = (".debug_", ".zdebug_", ".eh_frame", ".gnu_debuglink")


class ElfEditor:
    """The parts of a linked code object, to be changed and then given to an `ElfWriter`.

    Until then, everything is known by its address in the original. What is added gets an address beyond
    those.
    """

    def __init__(self, code: CodeObject) -> None:
        self.original, self.end = code, image_size(code)
        stored_pointers(code)  # which checks the relocations
        self.header = code.elf.header
        self.sections = [EditedSection(*section) for section in code.elf.sections]
        self.section_names = self.sections[self.header.section_names]
        for section in self.sections:
            if section.original.link >= len(self.sections) or section.original.alignment > MAX_ALIGNMENT:
                raise BadCode(f"the header of its section {section.name} is damaged")
            section.link = self.sections[section.original.link] if section.original.link else None
        self.segments = self._read_segments(code.data)
        self.symbols = {
            table: self._read_symbols(table) for table in self.of_type(elf.SHT_SYMTAB, elf.SHT_DYNSYM)
        }
        if len(self.of_type(elf.SHT_DYNSYM)) != 1 or len(self.of_type(elf.SHT_DYNAMIC)) != 1:
            raise BadCode("it lacks the dynamic tables of a linked code object")
        if all(section.is_table for section in self.sections if section.is_loaded):
            raise BadCode("it holds neither code nor data")
        self.has_new_symbols = False

    def of_type(self, *types: int) -> list[EditedSection]:
        return [section for section in self.sections if section.original.type in types]

    def section_at(self, address: int) -> EditedSection:
        """The section of code or data nearest to an address, which may have an offset already added."""

        def distance(section: EditedSection) -> int:
            start, size = section.original.address, section.original.size
            return max(start - address, 0) * 2 + max(2 * (address - start - size) + 1, 0)

        return min((each for each in self.sections if each.is_loaded and not each.is_table), key=distance)

    def drop(self, unwanted: Iterable[EditedSection]) -> None:
        """Remove some sections, and the segments that are left empty."""
        dropped = set(unwanted)
        if not dropped.isdisjoint([self.section_names, *self.symbols, *self.of_type(elf.SHT_DYNAMIC)]):
            raise BadCode("its table of sections is damaged: a table passes for code or debug information")
        self.sections = [section for section in self.sections if section not in dropped]
        for segment in self.segments[:]:
            kept = [each for each in segment.sections if each not in dropped]
            if segment.sections and not kept:
                self.segments.remove(segment)
            segment.sections = kept

    def drop_debug_information(self) -> None:
        self.drop(
            section
            for section in self.sections
            if section.name.startswith(_DEBUG_SECTIONS)
            or (section.original.type == elf.SHT_RELA and not section.is_loaded)
        )

    def set_metadata(self, metadata: dict[str, Any]) -> None:
        """Replace all the metadata notes with one."""
        replacement = [Note(*elf.METADATA_NOTE, memoryview(msgpack.packb(metadata)))]
        for section in self.of_type(elf.SHT_NOTE):
            notes = list(notes_in(memoryview(section.data)))
            if len(others := [note for note in notes if note[:2] != elf.METADATA_NOTE]) < len(notes):
                section.data, replacement = tables.notes(replacement + others), []

    def free_address(self, alignment: int = PAGE_BYTES) -> int:
        return round_up(self.end, max(alignment, PAGE_BYTES))

    def add_segment(self, sections: list[EditedSection]) -> None:
        """Add a segment. Its sections' headers give their addresses, in order from `free_address` on."""
        is_writable = sections[0].original.flags & elf.SHF_WRITE
        permissions = elf.PF_R | (elf.PF_W if is_writable else 0) | (elf.PF_X if sections[0].is_code else 0)
        start = sections[0].original.address
        header = elf.SegmentHeader(elf.PT_LOAD, permissions, 0, start, start, 0, 0, PAGE_BYTES)
        last = max(index for index, each in enumerate(self.segments) if each.header.type == elf.PT_LOAD)
        self.segments.insert(last + 1, EditedSegment(header, sections))
        self.sections += sections
        self.end = sections[-1].original.address + sections[-1].size

    def add_variable(self, name: str, section_name: str, content: bytes) -> int:
        """Add a global variable in a section of its own, and give its address."""
        address, flags = self.free_address(), elf.SHF_ALLOC | elf.SHF_WRITE
        header = elf.SectionHeader(0, elf.SHT_PROGBITS, flags, address, 0, len(content), 0, 0, 8, 0)
        self.add_segment([section := EditedSection(section_name, header, content)])
        self.add_symbol(name, elf.STT_OBJECT, section, address, len(content))
        return address

    def add_symbol(self, name: str, kind: int, section: EditedSection, address: int, size: int) -> None:
        for table, symbols in self.symbols.items():
            assert table.link
            place = len(table.link.data)
            table.link.data = bytes(table.link.data) + name.encode() + b"\0"
            entry = elf.SymbolEntry(place, (elf.STB_GLOBAL << 4) | kind, elf.STV_PROTECTED, 0, address, size)
            symbols.append(EditedSymbol(entry, section))
        self.has_new_symbols = True

    def add_pointer(self, place: int, address: int) -> None:
        """Add a relocation, so that the loader stores an address of this object at a place."""
        table = (
            next((each for each in self.of_type(elf.SHT_RELA) if each.is_loaded), None)
            or self._add_relocations()
        )
        table.data = bytes(table.data) + elf.RELOCATION.pack(place, elf.R_AMDGPU_RELATIVE64, 0, address)

    def _add_relocations(self) -> EditedSection:
        """Add an empty `.rela.dyn` after the dynamic strings, and the dynamic tags that lead to it."""
        (symbols,), (dynamic,) = self.of_type(elf.SHT_DYNSYM), self.of_type(elf.SHT_DYNAMIC)
        header = elf.SectionHeader(0, elf.SHT_RELA, elf.SHF_ALLOC, 0, 0, 0, 0, 0, 8, elf.RELOCATION.size)
        self.sections.append(table := EditedSection(".rela.dyn", header, b"", symbols))
        for segment in self.segments:
            if symbols.link in segment.sections:
                segment.sections.insert(segment.sections.index(symbols.link) + 1, table)
        tags = {elf.DT_RELA: 0, elf.DT_RELASZ: 0, elf.DT_RELAENT: elf.RELOCATION.size}
        dynamic.data = b"".join(elf.DYNAMIC.pack(*tag) for tag in tags.items()) + dynamic.data
        return table

    def _read_segments(self, data: memoryview) -> list[EditedSegment]:
        """The segments with their sections. Each loaded section belongs to just one PT_LOAD."""
        table = part(
            data,
            self.header.segments_offset,
            self.header.segment_count * elf.SEGMENT.size,
            "the table of segments",
        )
        loaded = sorted(
            (each for each in self.sections if each.is_loaded), key=lambda each: each.original.address
        )
        segments, unloaded = [], set(loaded)
        for header in map(elf.SegmentHeader._make, elf.SEGMENT.iter_unpack(table)):
            extent = range(header.address, header.address + header.memory_size)
            sections = [each for each in loaded if each.original.address in extent]
            if header.alignment > MAX_ALIGNMENT:
                raise BadCode("its table of segments is damaged")
            if header.type == elf.PT_LOAD:
                sections = [each for each in sections if each in unloaded]
                unloaded -= set(sections)
            if sections or header.type != elf.PT_LOAD:
                segments.append(EditedSegment(header, sections))
        if any(section.size for section in unloaded):
            raise BadCode("it has a section that no segment loads")
        for section in unloaded:
            section.original = section.original._replace(flags=0)
        return segments

    def _read_symbols(self, table: EditedSection) -> list[EditedSymbol]:
        if table.link is None:
            raise BadCode("its symbol table is damaged")
        return [
            EditedSymbol(each, self.sections[each.section] if 0 < each.section < len(self.sections) else None)
            for each in symbols_in(table.data)
        ]
