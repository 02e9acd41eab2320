"""Clang's offload bundles, which hold one piece of code for each processor and may be compressed.

Clang's "Clang Offload Bundler" page gives the layout.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import zstandard

from rocjitsu.code import elf
from rocjitsu.code.reading import BadCode, Reader, part, starts_with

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
_LIST_BYTES = 256 << 10  # more than any list of entries, and than a block of zstd
_NOT_PADDING = re.compile(rb"[^\0]")


class BundleEntry(NamedTuple):
    """The code that a bundle holds for one processor."""

    identifier: str  # such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+"
    data: memoryview

    @property
    def is_code_object(self) -> bool:
        """False for the host's entry, and for bitcode and SPIR-V that have yet to be compiled."""
        return "amdgcn" in self.identifier and starts_with(self.data, elf.MAGIC)


def is_bundle(data: memoryview) -> bool:
    return starts_with(data, _MAGIC) or starts_with(data, _COMPRESSED_MAGIC)


def bundles(data: memoryview) -> Iterator[list[BundleEntry]]:
    """The entries of each bundle in some data. A linker joins several bundles, with zeros between them."""
    while start := _NOT_PADDING.search(data):
        data = data[start.start() :]
        if starts_with(data, _COMPRESSED_MAGIC):
            content, size = _decompress(data)
            entries, _ = _read_bundle(content)
        else:
            entries, size = _read_bundle(data)
        yield entries
        data = data[size:]


def bundle_of(entries: list[BundleEntry]) -> bytes:
    """An uncompressed bundle of some entries. They and its end are aligned to pages, as HIP wants."""
    names = [entry.identifier.encode() for entry in entries]
    head, body = _MAGIC + _COUNT.pack(len(entries)), bytearray()
    start = len(head) + sum(_ENTRY.size + len(name) for name in names)
    start += -start % _ALIGNMENT
    for name, entry in zip(names, entries, strict=True):
        head += _ENTRY.pack(start + len(body), len(entry.data), len(name)) + name
        body += entry.data
        body += bytes(-len(body) % _ALIGNMENT)
    return head.ljust(start, b"\0") + body


def identifiers(read: Reader) -> list[str]:
    """The identifiers of a bundle's entries, for which only its start is read."""
    if read(0, len(_COMPRESSED_MAGIC), "a bundle's header") == _COMPRESSED_MAGIC:
        method, start, end, _ = _compression(read)
        stream = read(start, min(end - start, _LIST_BYTES), "a compressed bundle")
        read = partial(part, _expand(method, stream, _LIST_BYTES, "a compressed bundle"))
    return [identifier for identifier, _, _ in _list_entries(read)[0]]


def expand_zstd(stream: memoryview, size: int, what: str) -> memoryview:
    return _expand_exactly(_ZSTD, stream, size, what)


def _list_entries(read: Reader) -> tuple[list[tuple[str, int, int]], int]:
    """The identifier, offset and size of each entry of a plain bundle, and where that list ends."""
    (count,) = _COUNT.unpack(read(len(_MAGIC), _COUNT.size, "a bundle's header"))
    if count > MAX_ENTRIES:
        raise BadCode(f"a bundle has {count:,} entries, and the limit is {MAX_ENTRIES:,}")
    listed = []
    position = len(_MAGIC) + _COUNT.size
    for _ in range(count):
        offset, size, name_size = _ENTRY.unpack(read(position, _ENTRY.size, "a bundle's list of entries"))
        if name_size > elf.MAX_NAME_BYTES:
            raise BadCode(f"truncated or damaged: a bundle's entry has a name of {name_size:,} bytes")
        name = read(position + _ENTRY.size, name_size, "the name of a bundle's entry")
        listed.append((bytes(name).decode(errors="backslashreplace"), offset, size))
        position += _ENTRY.size + name_size
    return listed, position


def _read_bundle(data: memoryview) -> tuple[list[BundleEntry], int]:
    """A plain bundle's entries, and its size."""
    if not starts_with(data, _MAGIC):
        raise BadCode("damaged: where an offload bundle should start, there is something else")
    listed, end_of_list = _list_entries(partial(part, data))
    entries = [
        BundleEntry(name, part(data, offset, size, "a bundle's entry")) for name, offset, size in listed
    ]
    end = max([end_of_list, *(offset + size for _, offset, size in listed)])
    if sum(len(entry.data) for entry in entries) > end:
        raise BadCode("damaged: the entries of a bundle overlap")
    return entries, end


def _compression(read: Reader) -> tuple[int, int, int, int]:
    """A compressed bundle's method, where its stream starts and ends, and the size of its content."""
    version, method = _COMPRESSION.unpack(read(0, _COMPRESSION.size, "a compressed bundle's header"))
    if version not in _COMPRESSED_SIZES or method not in (_ZLIB, _ZSTD):
        raise BadCode(f"a compressed bundle of version {version} and method {method}, which is not supported")
    sizes = _COMPRESSED_SIZES[version]
    end, content_size = sizes.unpack(read(_COMPRESSION.size, sizes.size, "a compressed bundle's header"))
    return method, _COMPRESSION.size + sizes.size, end, content_size


def _decompress(data: memoryview) -> tuple[memoryview, int]:
    """A compressed bundle's content, and its own size."""
    method, start, end, content_size = _compression(partial(part, data))
    stream = part(data, 0, end, "a compressed bundle")[start:]
    return _expand_exactly(method, stream, content_size, "a compressed bundle"), end


def _expand_exactly(method: int, stream: memoryview, size: int, what: str) -> memoryview:
    if size > MAX_UNCOMPRESSED_BYTES:
        raise BadCode(f"{what} expands to {size:,} bytes, and the limit is {MAX_UNCOMPRESSED_BYTES:,}")
    content = _expand(method, stream, size + 1, what)
    if len(content) != size:
        raise BadCode(f"{what} is damaged: it does not expand to its stated {size:,} bytes")
    return content


def _expand(method: int, stream: memoryview, most: int, what: str) -> memoryview:
    expand = _expand_zlib if method == _ZLIB else _expand_zstd
    try:
        return memoryview(expand(stream, most))
    except (zlib.error, zstandard.ZstdError) as error:
        raise BadCode(f"{what} is damaged: {error}") from None


def _expand_zlib(stream: memoryview, most: int) -> bytes | bytearray:
    return zlib.decompressobj().decompress(stream, most)


def _expand_zstd(stream: memoryview, most: int) -> bytes | bytearray:
    """Expand in chunks, so that memory follows what the stream holds rather than what a header claims."""
    content = bytearray()
    with zstandard.ZstdDecompressor(max_window_size=MAX_UNCOMPRESSED_BYTES).stream_reader(stream) as reader:
        while len(content) < most and (chunk := reader.read(_CHUNK_BYTES)):
            content += chunk
    return content
