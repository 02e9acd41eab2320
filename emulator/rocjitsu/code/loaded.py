"""Names a kernel from the image that the runtime has loaded into GPU memory."""

from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.code import elf

Read = Callable[[int, int], bytes]

PAGE_BYTES = 4096
MAX_IMAGE_BYTES = 1 << 30
MAX_TABLE_BYTES = 64 << 20
_VALUE_IN_SYMBOL = 8  # the offset of st_value


class LoadedKernel(NamedTuple):
    name: str
    image_base: int  # where the ELF header is: a PC less this is the address in a disassembly


def locate_kernel(read: Read, descriptor: int, lowest: int) -> LoadedKernel | None:
    """Finds the kernel whose descriptor is at an address, if an ELF image at or above `lowest` holds it.

    `read(address, size)` gives GPU memory, and may raise anything where there is none.
    """

    def read_or_zeros(address: int, size: int) -> bytes:
        try:
            return read(address, size).ljust(size, b"\0")
        except Exception:  # a damaged image can point anywhere, and a name is only a courtesy
            return bytes(size)

    lowest = max(lowest, descriptor - MAX_IMAGE_BYTES)
    for base in range(descriptor - descriptor % PAGE_BYTES, lowest - 1, -PAGE_BYTES):
        if read_or_zeros(base, len(elf.IDENTITY)) == elf.IDENTITY:
            name = _descriptor_name(read_or_zeros, base, descriptor - base)
            return None if name is None else LoadedKernel(name, base)
    return None


def _descriptor_name(read: Read, base: int, value: int) -> str | None:
    dynamic = _dynamic_entries(read, base)
    symbols, strings = dynamic.get(elf.DT_SYMTAB, 0), dynamic.get(elf.DT_STRTAB, 0)
    if not 0 < strings - symbols <= MAX_TABLE_BYTES:
        return None
    # No entry gives the table's size, but linkers put the strings after it.
    table = read(base + symbols, strings - symbols)
    wanted = value.to_bytes(8, "little")
    position = -1
    while (position := table.find(wanted, position + 1)) >= 0:
        start = position - _VALUE_IN_SYMBOL
        if start % elf.SYMBOL.size == 0 and start + elf.SYMBOL.size <= len(table):
            symbol = elf.SymbolEntry(*elf.SYMBOL.unpack_from(table, start))
            size = min(dynamic.get(elf.DT_STRSZ, 0) - symbol.name, elf.MAX_NAME_BYTES)
            name = read(base + strings + symbol.name, size).partition(b"\0")[0] if size > 0 else b""
            if name.endswith(b".kd"):
                return name.removesuffix(b".kd").decode(errors="replace")
    return None


def _dynamic_entries(read: Read, base: int) -> dict[int, int]:
    header = elf.Header(*elf.HEADER.unpack(read(base, elf.HEADER.size)))
    segments = read(base + header.segments_offset, header.segment_count * elf.SEGMENT.size)
    for segment in map(elf.SegmentHeader._make, elf.SEGMENT.iter_unpack(segments)):
        if segment.type == elf.PT_DYNAMIC:
            count = min(segment.file_size, PAGE_BYTES) // elf.DYNAMIC.size
            return dict(elf.DYNAMIC.iter_unpack(read(base + segment.address, count * elf.DYNAMIC.size)))
    return {}
