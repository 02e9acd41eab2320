"""Damaged and hostile files are refused with BadCode, quickly and in bounded memory."""

import struct
import tracemalloc
from random import Random

import pytest
import zstandard

from rocjitsu.code.code_object import CodeObject
from rocjitsu.code.files import code_objects
from rocjitsu.code.reading import BadCode

KINDS = ["object", "bundle", "compressed", "library"]
BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"


def read_everything(data):
    return [
        (code.metadata, code.kernels, [code.lanes(function) for function in code.functions()])
        for code in code_objects(memoryview(data))
    ]


def compressed(stream, content_size, version=3):
    return struct.pack("<4sHHQQ8x", b"CCOB", version, 1, 32 + len(stream), content_size) + stream


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_files(build, kind):
    data = build(kind, "gfx942").read_bytes()
    assert read_everything(data)
    for size in [*range(24, 100), *range(100, len(data), 97), len(data) - 1]:
        with pytest.raises(BadCode, match="truncated"):
            read_everything(data[:size])


@pytest.mark.parametrize("kind", KINDS)
def test_damaged_files(build, kind):
    data = build(kind, "gfx942").read_bytes()
    random = Random(kind)
    meaningful = [offset for offset in range(len(data)) if any(data[max(offset - 7, 0) : offset + 1])]
    refused = 0
    for _ in range(1500):
        damaged = bytearray(data)
        for offset in random.sample(meaningful, random.randint(1, 6)):
            damaged[offset] = random.choice([0, 1, 0x7F, 0xFF, random.getrandbits(8)])
        try:
            read_everything(damaged)
        except BadCode:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"#!/bin/sh\n", "neither an ELF file nor an offload bundle"),
        (b"\x7fELF\x01\x01" + bytes(58), "not a 64-bit little-endian ELF file"),
        (BUNDLE + struct.pack("<Q", 0), "no compiled code for an AMD GPU"),
        (BUNDLE + struct.pack("<Q", 1 << 60), "entries, and the limit is 1,024"),
        (BUNDLE + struct.pack("<Q", 2) + struct.pack("<QQQ", 0, 80, 0) * 2, "entries of a bundle overlap"),
        (compressed(b"", 1 << 40), "and the limit is 2,147,483,648"),
        (compressed(b"", 0, version=9), "of version 9"),
        (compressed(b"not zstd", 8), "a compressed bundle is damaged"),
        (compressed(zstandard.compress(compressed(b"", 0)), 32), "where an offload bundle should start"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, cause):
    with pytest.raises(BadCode, match=cause):
        read_everything(data)


@pytest.mark.parametrize(("real_size", "stated_size"), [(64 << 20, 100), (100, 1 << 30)])
def test_a_false_size_takes_no_memory(real_size, stated_size):
    data = compressed(zstandard.compress(bytes(real_size)), stated_size)
    tracemalloc.start()
    try:
        with pytest.raises(BadCode, match="does not expand to its stated"):
            read_everything(data)
        assert tracemalloc.get_traced_memory()[1] < (8 << 20)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "filler", [b"\x91", b"\xdd", b"\x81", b"\xc1"], ids=["deep", "long", "keys", "reserved"]
)
def test_hostile_metadata(build, filler):
    data = build("object", "gfx942").read_bytes()
    (note,) = CodeObject(data).elf.notes()
    with pytest.raises(BadCode, match="not valid msgpack"):
        read_everything(data.replace(bytes(note.data), filler * len(note.data)))


def test_a_host_library_is_not_a_code_object(build):
    with pytest.raises(BadCode, match="for machine 62, not for an AMD GPU"):
        CodeObject(build("library", "gfx942").read_bytes())
