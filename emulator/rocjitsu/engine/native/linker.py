"""Packs compiled functions side by side in executable memory.

LLVM's own loader would start each on a new page, where they all compete for the same cache sets,
and a run with a warm cache would have to load LLVM only for that.
"""

import marshal
import mmap
import struct
import threading
from collections.abc import Callable
from typing import NamedTuple

from rocjitsu.code import elf
from rocjitsu.code.elf_file import ElfFile, relocations_in, symbols_in
from rocjitsu.ir.function import ENTRY_SYMBOL
from rocjitsu.memory.host import address_of, reserve

_ALIGNMENT = 64
_ARENA_BYTES = 1 << 30  # reserved, not used: 32-bit displacements reach across it
_DISPLACEMENT = struct.Struct("<i")
_PC_RELATIVE = {2, 4}  # R_X86_64_PC32 and R_X86_64_PLT32


class Image(NamedTuple):
    """A function and its constants. It runs at any aligned address once its calls are filled in."""

    code: bytes
    entry: int
    calls: list[tuple[int, str, int]]  # the place of a displacement, its symbol, and what to add

    def serialize(self) -> bytes:
        return marshal.dumps(tuple(self))

    @classmethod
    def deserialize(cls, data: bytes) -> "Image":
        return cls(*marshal.loads(data))

    @classmethod
    def from_object(cls, data: bytes) -> "Image":
        """Join the sections of an ELF object file, and apply the relocations among them."""
        sections = ElfFile(memoryview(data)).sections
        code, starts = bytearray(), {}
        for index, (_, header, content) in enumerate(sections):
            if header.type == elf.SHT_PROGBITS and header.flags & elf.SHF_ALLOC:
                code += bytes(-len(code) % max(header.alignment, 1))
                starts[index] = len(code)
                code += content

        table = next(section for section in sections if section.header.type == elf.SHT_SYMTAB)
        names = bytes(sections[table.header.link].data)
        symbols = [
            (
                names[entry.name : names.index(0, entry.name)].decode(),
                starts[entry.section] + entry.value if entry.section in starts else None,
            )
            for entry in symbols_in(table.data)
        ]

        calls = []
        for _, header, content in sections:
            if header.type != elf.SHT_RELA or header.info not in starts:
                continue
            for offset, kind, symbol, addend in relocations_in(content):
                place, (name, definition) = starts[header.info] + offset, symbols[symbol]
                if kind not in _PC_RELATIVE:
                    raise NotImplementedError(f"relocation {kind} against {name!r}")
                if definition is None:
                    calls.append((place, name, addend))
                else:
                    _DISPLACEMENT.pack_into(code, place, definition + addend - place)
        return cls(bytes(code), dict(symbols)[ENTRY_SYMBOL] or 0, calls)


class Arena:
    """Executable memory that is only ever added to."""

    def __init__(self) -> None:
        protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        self._memory = reserve(_ARENA_BYTES, protection)
        self._base = address_of(self._memory)
        self._used = 0
        self._lock = threading.Lock()

    @property
    def share_used(self) -> float:
        return self._used / len(self._memory)

    def load(self, image: Image, resolve: Callable[[str], int]) -> int:
        """Place an image, and give the address of its function. `resolve` finds those that it calls."""
        targets = [resolve(symbol) for _, symbol, _ in image.calls]
        with self._lock:
            start = self._used + -self._used % _ALIGNMENT
            self._used = start + len(image.code)
        self._memory[start : start + len(image.code)] = image.code
        for (place, _, addend), target in zip(image.calls, targets, strict=True):
            _DISPLACEMENT.pack_into(
                self._memory, start + place, target + addend - (self._base + start + place)
            )
        return self._base + start + image.entry
