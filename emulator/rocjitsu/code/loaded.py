"""Names a kernel from the image that the runtime has loaded into GPU memory."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rocjitsu.code import elf
from rocjitsu.code.elf_file import symbols_in

Read = Callable[[int, int], bytes]

PAGE_BYTES = 4096
MAX_IMAGE_BYTES = 1 << 30
MAX_TABLE_BYTES = 64 << 20


class LoadedKernel(NamedTuple):
    """A kernel's name, and where its code object was loaded."""

    name: str
    image_base: int  # where the ELF header is: a PC less this is the address in a disassembly


class _DescriptorSymbol(NamedTuple):
    """Where a descriptor's symbol was found."""

    image_base: int
    symbol: int  # its address
    strings: int
    strings_bytes: int


class KernelNames:
    """Finds the names of loaded kernels.

    It reads each image's symbols once. As images come and go, it checks what it remembers at each use.
    """

    def __init__(self, read: Read) -> None:
        """`read(address, size)` gives GPU memory, and may raise anything where there is none."""
        self._read_or_raise = read
        self._symbols: dict[int, _DescriptorSymbol] = {}  # by descriptor

    def locate(self, descriptor: int, lowest: int) -> LoadedKernel | None:
        """The kernel whose descriptor is at an address, if an ELF image at or above `lowest` holds it."""
        if kernel := self._recall(descriptor, lowest):
            return kernel
        first_page = descriptor - descriptor % PAGE_BYTES
        pages = range(first_page, max(lowest, descriptor - MAX_IMAGE_BYTES) - 1, -PAGE_BYTES)
        if (base := next(filter(self._is_image, pages), None)) is not None:
            self._index(base)
        return self._recall(descriptor, lowest)

    def _read(self, address: int, size: int) -> bytes:
        try:
            return self._read_or_raise(address, size).ljust(size, b"\0")
        except Exception:  # a damaged image can point anywhere, and a name is only a courtesy
            return bytes(size)

    def _is_image(self, address: int) -> bool:
        return self._read(address, len(elf.IDENTITY)) == elf.IDENTITY

    def _recall(self, descriptor: int, lowest: int) -> LoadedKernel | None:
        """The kernel that was found at an address before, if its image is still there."""
        entry = self._symbols.get(descriptor)
        if entry is None or entry.image_base < lowest or not self._is_image(entry.image_base):
            return None
        symbol = elf.SymbolEntry(*elf.SYMBOL.unpack(self._read(entry.symbol, elf.SYMBOL.size)))
        if (
            entry.image_base + symbol.value != descriptor
            or _tables(self._read, entry.image_base)[1:] != entry[2:]
        ):
            return None
        size = min(entry.strings_bytes - symbol.name, elf.MAX_NAME_BYTES)
        name = self._read(entry.strings + symbol.name, size).partition(b"\0")[0] if size > 0 else b""
        if not name.endswith(b".kd"):
            return None
        return LoadedKernel(name.removesuffix(b".kd").decode(errors="replace"), entry.image_base)

    def _index(self, base: int) -> None:
        """Remember the descriptors' symbols of the image at an address."""
        _, strings, strings_bytes = _tables(self._read, base)
        for at, name, symbol in exported_symbols(self._read, base):
            if name.endswith(".kd"):
                self._symbols[base + symbol.value] = _DescriptorSymbol(base, at, strings, strings_bytes)


def segments(read: Read, base: int) -> list[elf.SegmentHeader]:
    """The program headers of the image at an address."""
    header = elf.Header(*elf.HEADER.unpack(read(base, elf.HEADER.size)))
    table = read(base + header.segments_offset, header.segment_count * elf.SEGMENT.size)
    return list(map(elf.SegmentHeader._make, elf.SEGMENT.iter_unpack(table)))


def exported_symbols(read: Read, base: int) -> Iterator[tuple[int, str, elf.SymbolEntry]]:
    """The address, name and entry of each dynamic symbol of the image at an address."""
    symbols, strings, strings_bytes = _tables(read, base)
    # No entry gives the table's size, but linkers put the strings after it.
    if not 0 < strings - symbols <= MAX_TABLE_BYTES or strings_bytes > MAX_TABLE_BYTES:
        return
    names = read(strings, strings_bytes)
    table = read(symbols, (strings - symbols) // elf.SYMBOL.size * elf.SYMBOL.size)
    for number, symbol in enumerate(symbols_in(table)):
        if (end := names.find(0, symbol.name, symbol.name + elf.MAX_NAME_BYTES)) > 0:
            yield (
                symbols + number * elf.SYMBOL.size,
                names[symbol.name : end].decode(errors="replace"),
                symbol,
            )


def _tables(read: Read, base: int) -> tuple[int, int, int]:
    """The addresses of an image's symbols and strings, and the size of the strings."""
    dynamic = _dynamic_entries(read, base)
    symbols, strings = dynamic.get(elf.DT_SYMTAB, 0), dynamic.get(elf.DT_STRTAB, 0)
    return base + symbols, base + strings, dynamic.get(elf.DT_STRSZ, 0)


def _dynamic_entries(read: Read, base: int) -> dict[int, int]:
    for segment in segments(read, base):
        if segment.type == elf.PT_DYNAMIC:
            count = min(segment.file_size, PAGE_BYTES) // elf.DYNAMIC.size
            return dict(elf.DYNAMIC.iter_unpack(read(base + segment.address, count * elf.DYNAMIC.size)))
    return {}
