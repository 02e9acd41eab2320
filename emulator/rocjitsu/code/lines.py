"""The source lines that a code object's debug information gives for its instructions."""

import bisect
import io
import posixpath
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

MAX_ROWS = 2_000_000


class _LineRow(NamedTuple):
    """The source line of the instructions from a PC up to the next row's."""

    pc: int
    is_start: bool  # so that a sequence which begins where another ends comes after it
    source: str | None


class LineTable:
    """A code object's DWARF line table, which is read at the first look-up."""

    def __init__(self, code_object: bytes | memoryview) -> None:
        self._data = code_object

    def at(self, pc: int) -> str | None:
        """`file:line`, or None if the code object does not say."""
        index = bisect.bisect_right(self._rows, pc, key=lambda row: row.pc)
        return self._rows[index - 1].source if index else None

    @cached_property
    def _rows(self) -> list[_LineRow]:
        rows: list[_LineRow] = []
        try:
            for row in _read(bytes(self._data)):
                if len(rows) == MAX_ROWS:
                    return []
                rows.append(row)
        except Exception:  # a damaged file can make the reader raise anything, and a line is only a courtesy
            return []
        return sorted(rows, key=lambda row: row[:2])


def _read(data: bytes) -> Iterator[_LineRow]:
    if b".debug_line" not in data:
        return
    from elftools.elf.elffile import ELFFile

    reader: Any = ELFFile
    dwarf = reader(io.BytesIO(data)).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    for unit in dwarf.iter_CUs():
        if program := dwarf.line_program_for_CU(unit):
            files, source = _files(program.header), None
            for state in filter(None, (entry.state for entry in program.get_entries())):
                if state.end_sequence:
                    source = None
                elif state.line:  # line 0 is what the compiler merged or made up; the one before is closest
                    source = f"{files[state.file]}:{state.line}"
                yield _LineRow(state.address, not state.end_sequence, source)


def _files(header: Any) -> dict[int, str]:
    """The path of each file number. DWARF 5 counts files and folders from 0, and earlier versions from 1."""
    first = 0 if header.version >= 5 else 1
    folders = [b""] * first + list(header.include_directory)
    paths = (posixpath.join(folders[file.dir_index], file.name) for file in header.file_entry)
    return {
        index: posixpath.normpath(path.decode(errors="replace")) for index, path in enumerate(paths, first)
    }
