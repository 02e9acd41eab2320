"""The structures of a 64-bit little-endian ELF file."""

import struct
from typing import NamedTuple

MAGIC = b"\x7fELF"
IDENTITY = MAGIC + b"\x02\x01"  # 64-bit and little-endian
EM_AMDGPU = 224
PT_DYNAMIC = 2
DT_STRTAB = 5
DT_SYMTAB = 6
DT_STRSZ = 10
SHT_PROGBITS = 1
SHT_SYMTAB = 2
SHT_RELA = 4
SHT_NOTE = 7
SHT_NOBITS = 8
SHT_DYNSYM = 11
SHF_ALLOC = 2
SHF_EXECINSTR = 4
STT_OBJECT = 1
STT_FUNC = 2
R_AMDGPU_RELATIVE64 = 13

MAX_NAME_BYTES = 64 << 10  # our limit; the format has none

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
DYNAMIC = struct.Struct("<qQ")
NOTE = struct.Struct("<III")
RELOCATION = struct.Struct("<QIIq")  # its place, type, symbol and addend


class Header(NamedTuple):
    identity: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    header_size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    section_names: int


class SegmentHeader(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    alignment: int


class SectionHeader(NamedTuple):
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


class SymbolEntry(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int
