"""Finds a loaded code object's debug information, the way a debugger does.

The runtime keeps a list like the dynamic linker's, and gives the driver its address: `_amdgpu_r_debug` in
ROCr's `loader/executable.cpp`. Each entry has a URI for the file or memory that its code object came from.
"""

import os
import struct
from functools import lru_cache
from urllib.parse import parse_qs, unquote, urlsplit

from rocjitsu.code.lines import Frames, LineTable
from rocjitsu.driver.client.channel import Channel
from rocjitsu.memory.shared_memory import PAGE_BYTES

MAX_CODE_OBJECT_BYTES = 256 << 20
_MAX_ENTRIES = 100_000
_FIRST_ENTRY = struct.Struct("<8xQ")
_ENTRY = struct.Struct("<QQ8xQ")  # where it is loaded, its URI, and the next entry


class SourceLineReader:
    """Maps the PCs of one process to source lines. It reads nothing until there is a finding."""

    def __init__(self, process: Channel, r_debug: int) -> None:
        self._process, self._r_debug = process, r_debug
        self._table = lru_cache(maxsize=16)(self._read_table)

    def __call__(self, origin: int, pc: int) -> Frames:
        """The frames at a PC in the code object that is loaded at `origin`, if they are known."""
        try:
            uri = self._uri(origin)
            return self._table(origin, uri).frames_at(pc) if uri else ()
        except (OSError, ValueError, KeyError, OverflowError):  # the application may have damaged the list
            return ()

    def _uri(self, origin: int) -> str | None:
        (entry,) = _FIRST_ENTRY.unpack(self._process.read(self._r_debug, _FIRST_ENTRY.size))
        for _ in range(_MAX_ENTRIES):
            if not entry:
                break
            address, name, entry = _ENTRY.unpack(self._process.read(entry, _ENTRY.size))
            if address == origin:
                return self._string(name)
        return None

    def _string(self, address: int) -> str:
        text = self._process.read(address, PAGE_BYTES - address % PAGE_BYTES)
        if b"\0" not in text:
            text += self._process.read(address + len(text), PAGE_BYTES)
        return os.fsdecode(text.partition(b"\0")[0])

    def _read_table(self, _origin: int, uri: str) -> LineTable:
        parts = urlsplit(uri)
        numbers = {name: int(value, 0) for name, (value, *_) in parse_qs(parts.fragment).items()}
        offset, size = numbers.get("offset", 0), numbers.get("size", MAX_CODE_OBJECT_BYTES)
        if not 0 < size <= MAX_CODE_OBJECT_BYTES:
            return LineTable(b"")
        if parts.scheme == "memory":
            return LineTable(self._process.read(offset, numbers["size"]))
        path = f"/proc/{self._process.pid}/root{unquote(parts.path, errors='surrogateescape')}"
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            file.seek(offset)
            return LineTable(file.read(size))
