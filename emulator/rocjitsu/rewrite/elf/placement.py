"""Gives sections their addresses and offsets. Data moves only if it must, and then by whole pages."""

from rocjitsu.code import elf
from rocjitsu.rewrite.elf.parts import PAGE_BYTES, EditedSection, EditedSegment, round_up


def place(sections: list[EditedSection], segments: list[EditedSegment]) -> int:
    """Place the sections and update the segments' headers. Gives the offset of the table of sections."""
    headers_end = elf.HEADER.size + len(segments) * elf.SEGMENT.size
    loads = [segment for segment in segments if segment.header.type == elf.PT_LOAD]
    _assign_addresses(loads, headers_end)
    offset = headers_end
    for segment in loads:
        first = segment.sections[0].address
        start = offset + (first - offset) % max(segment.header.alignment, 1)
        for section in segment.sections:
            section.offset = start + section.address - first
            if section.original.type != elf.SHT_NOBITS:
                offset = section.offset + section.size
    for section in sections[1:]:
        if not section.is_loaded:
            section.offset = round_up(offset, section.original.alignment)
            offset = section.offset + len(section.data)
    for segment in segments:
        segment.header = _header(segment, headers_end)
    return round_up(offset, 8)


def _assign_addresses(loads: list[EditedSegment], end: int) -> None:
    """Pack the loader's tables from `end` on, and shift other sections only where they would overlap."""
    unit = max(PAGE_BYTES, *(section.original.alignment for load in loads for section in load.sections))
    shift = 0
    for segment in loads:
        # Segments that differ in their permissions cannot share a page.
        follows = _has_headers(segment)
        end = end if follows else round_up(end, PAGE_BYTES)
        for section in segment.sections:
            if section.is_table and follows:
                section.address = round_up(end, section.original.alignment)
            else:
                shift += round_up(max(end - (section.original.address + shift), 0), unit)
                section.address = section.original.address + shift
            end, follows = section.address + section.size, True


def _has_headers(segment: EditedSegment) -> bool:
    """Whether a segment starts with the ELF header and the table of segments."""
    return segment.header.type == elf.PT_LOAD and segment.header.offset == segment.header.address == 0


def _header(segment: EditedSegment, headers_end: int) -> elf.SegmentHeader:
    """A segment's header, from the places that its sections have now."""
    header, sections = segment.header, segment.sections
    if header.type == elf.PT_PHDR:
        return header._replace(
            file_size=headers_end - elf.HEADER.size, memory_size=headers_end - elf.HEADER.size
        )
    if not sections:
        return header
    offset, address = (0, 0) if _has_headers(segment) else (sections[0].offset, sections[0].address)
    stored = [each.offset + each.size for each in sections if each.original.type != elf.SHT_NOBITS]
    return header._replace(
        offset=offset,
        address=address,
        physical_address=address,
        file_size=max(stored, default=offset) - offset,
        memory_size=sections[-1].address + sections[-1].size - address,
    )
