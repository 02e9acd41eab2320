"""The bounds of a loaded code object's writable variables.

The linker leaves no room between them, and an address does not say which one it was meant for. So they are
one range, and the rest of their pages is its red zone.
"""

from typing import NamedTuple

from rocjitsu.code import elf
from rocjitsu.code.loaded import PAGE_BYTES, exported_symbols, segments
from rocjitsu.memory.address_space import AddressSpace, BadAddress

# Clang ends each compilation unit with a byte of this name, which no code uses.
_UNIT_MARKER = "__hip_cuid_"


class Variables(NamedTuple):
    """The addresses of a code object's variables, and of the pages that they have to themselves."""

    start: int = 0
    end: int = 0
    pages: range = range(0)
    first: str | None = None  # The names of those at the two ends, if they are exported.
    last: str | None = None


def variables_of(space: AddressSpace, origin: int) -> Variables:
    """The variables of the code object that is loaded at an address. None are known of bare code."""
    try:
        if origin % PAGE_BYTES or space.read(origin, len(elf.IDENTITY)) != elf.IDENTITY:
            return Variables()
        loaded = [each for each in segments(space.read, origin) if each.type == elf.PT_LOAD]
        if len(loaded) < 2 or not loaded[-1].flags & elf.PF_W:
            return Variables()
        *_, before, data = loaded
        start, end = data.address, data.address + data.memory_size
        pages = range(origin + start - start % PAGE_BYTES, origin + end + -end % PAGE_BYTES)
        # The first writable segment has the dynamic section, and no variables.
        if origin + before.address + before.memory_size > pages.start or not before.flags & elf.PF_W:
            return Variables()
        symbols = [(name, symbol) for _, name, symbol in exported_symbols(space.read, origin) if symbol.size]
    except BadAddress:
        return Variables()
    by_end = {symbol.value + symbol.size: (name, symbol.value) for name, symbol in symbols}
    while end in by_end and by_end[end][0].startswith(_UNIT_MARKER):
        end = by_end[end][1]
    first = next((name for name, symbol in symbols if symbol.value == start), None)
    last = by_end[end][0] if end in by_end else None
    # A widened access to the first variable starts at its dword.
    return Variables(origin + start - start % 4, origin + end, pages, first, last)
