"""The parts of an ELF file, in a form that can be changed."""

from dataclasses import dataclass, field

from rocjitsu.code import elf

PAGE_BYTES = 4096
# Only a loader reads these, so they can move without anything else following.
_TABLES = (
    elf.SHT_NOTE,
    elf.SHT_DYNSYM,
    elf.SHT_HASH,
    elf.SHT_GNU_HASH,
    elf.SHT_STRTAB,
    elf.SHT_RELA,
    elf.SHT_DYNAMIC,
)


@dataclass(eq=False)
class EditedSection:
    """A section with its original header, and the bytes and the address that it has now."""

    name: str
    original: elf.SectionHeader
    data: bytes | bytearray | memoryview
    link: "EditedSection | None" = None
    address: int = 0  # these two are set by `placement.place`
    offset: int = 0

    @property
    def size(self) -> int:
        return self.original.size if self.original.type == elf.SHT_NOBITS else len(self.data)

    @property
    def is_loaded(self) -> bool:
        return bool(self.original.flags & elf.SHF_ALLOC)

    @property
    def is_code(self) -> bool:
        return bool(self.original.flags & elf.SHF_EXECINSTR)

    @property
    def is_table(self) -> bool:
        return self.original.type in _TABLES


@dataclass(eq=False)
class EditedSegment:
    """A segment and the sections that it holds."""

    header: elf.SegmentHeader
    sections: list[EditedSection] = field(default_factory=list)  # in order of address


@dataclass(eq=False)
class EditedSymbol:
    """A symbol and the section that it moves with."""

    entry: elf.SymbolEntry  # with the address that it had in the original
    section: EditedSection | None  # None if it is absolute or undefined


def round_up(value: int, multiple: int) -> int:
    return value + -value % max(multiple, 1)
