"""Clang's offload bundles, which hold one piece of code for each processor and may be compressed."""

import re
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from rocjitsu.code import elf
from rocjitsu.code.reading import BadCode, part, starts_with, unpack

MAX_ENTRIES = 1024
MAX_UNCOMPRESSED_BYTES = 2 << 30

_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
_ALIGNMENT = 4096
_COUNT = struct.Struct("<Q")
_ENTRY = struct.Struct("<QQQ")  # offset, size, and the size of the identifier that follows

_COMPRESSED_MAGIC = b"CCOB"
_COMPRESSION = struct.Struct("<4xHH")  # version and method
# By version: the size of the whole and of its content, and then a hash that identifies it.
_COMPRESSED_SIZES = {2: struct.Struct("<II8x"), 3: struct.Struct("<QQ8x")}
_ZLIB, _ZSTD = 0, 1
_CHUNK_BYTES = 1 << 20
_NOT_PADDING = re.compile(rb"[^\0]")


class Entry(NamedTuple):
    identifier: str  # such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+"
    data: memoryview

    @property
    def is_code_object(self) -> bool:
        """The other entries are the host's, or bitcode and SPIR-V that have yet to be compiled."""
        return "amdgcn" in self.identifier and starts_with(self.data, elf.MAGIC)


def is_bundle(data: memoryview) -> bool:
    return starts_with(data, _MAGIC) or starts_with(data, _COMPRESSED_MAGIC)


def bundles(data: memoryview) -> Iterator[list[Entry]]:
    """One bundle, or the run of them with zeros between that a linker makes."""
    while start := _NOT_PADDING.search(data):
        data = data[start.start() :]
        if starts_with(data, _COMPRESSED_MAGIC):
            content, size = _decompress(data)
            entries, _ = _read_bundle(content)
        else:
            entries, size = _read_bundle(data)
        yield entries
        data = data[size:]


def bundle_of(entries: list[Entry]) -> bytes:
    """A plain bundle. Its entries and its end are aligned to pages, as HIP wants."""
    names = [entry.identifier.encode() for entry in entries]
    head, body = _MAGIC + _COUNT.pack(len(entries)), bytearray()
    start = len(head) + sum(_ENTRY.size + len(name) for name in names)
    start += -start % _ALIGNMENT
    for name, entry in zip(names, entries, strict=True):
        head += _ENTRY.pack(start + len(body), len(entry.data), len(name)) + name
        body += entry.data
        body += bytes(-len(body) % _ALIGNMENT)
    return head.ljust(start, b"\0") + body


def _read_bundle(data: memoryview) -> tuple[list[Entry], int]:
    """A plain bundle's entries, and its size."""
    if not starts_with(data, _MAGIC):
        raise BadCode("damaged: where an offload bundle should start, there is something else")
    (count,) = unpack(_COUNT, data, len(_MAGIC), "a bundle's header")
    if count > MAX_ENTRIES:
        raise BadCode(f"a bundle has {count:,} entries, and the limit is {MAX_ENTRIES:,}")
    entries = []
    position = end = len(_MAGIC) + _COUNT.size
    for _ in range(count):
        offset, size, identifier_size = unpack(_ENTRY, data, position, "a bundle's list of entries")
        name = part(data, position + _ENTRY.size, identifier_size, "the name of a bundle's entry")
        identifier = bytes(name).decode(errors="backslashreplace")
        position += _ENTRY.size + identifier_size
        entries.append(Entry(identifier, part(data, offset, size, "a bundle's entry")))
        end = max(end, position, offset + size)
    if sum(len(entry.data) for entry in entries) > end:
        raise BadCode("damaged: the entries of a bundle overlap")
    return entries, end


def _decompress(data: memoryview) -> tuple[memoryview, int]:
    """A compressed bundle's content, and its own size."""
    version, method = unpack(_COMPRESSION, data, 0, "a compressed bundle's header")
    if version not in _COMPRESSED_SIZES or method not in (_ZLIB, _ZSTD):
        raise BadCode(f"a compressed bundle of version {version} and method {method}, which is not supported")
    sizes = _COMPRESSED_SIZES[version]
    size, content_size = unpack(sizes, data, _COMPRESSION.size, "a compressed bundle's header")
    if content_size > MAX_UNCOMPRESSED_BYTES:
        raise BadCode(
            f"a bundle expands to {content_size:,} bytes, and the limit is {MAX_UNCOMPRESSED_BYTES:,}"
        )
    stream = part(data, 0, size, "a compressed bundle")[_COMPRESSION.size + sizes.size :]
    expand = _expand_zlib if method == _ZLIB else _expand_zstd
    try:
        content = expand(stream, content_size + 1)
    except (zlib.error, zstandard.ZstdError) as error:
        raise BadCode(f"a compressed bundle is damaged: {error}") from None
    if len(content) != content_size:
        raise BadCode(
            f"a compressed bundle is damaged: it does not expand to its stated {content_size:,} bytes"
        )
    return memoryview(content), size


def _expand_zlib(stream: memoryview, most: int) -> bytes | bytearray:
    return zlib.decompressobj().decompress(stream, most)


def _expand_zstd(stream: memoryview, most: int) -> bytes | bytearray:
    """In chunks, so that memory follows what the stream holds rather than what a header claims."""
    content = bytearray()
    with zstandard.ZstdDecompressor(max_window_size=MAX_UNCOMPRESSED_BYTES).stream_reader(stream) as reader:
        while len(content) < most and (chunk := reader.read(_CHUNK_BYTES)):
            content += chunk
    return content
