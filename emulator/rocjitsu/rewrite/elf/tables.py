"""The bytes of notes and of the tables that find a symbol by its name."""

import struct
from collections.abc import Iterable, Sequence

from rocjitsu.code import elf
from rocjitsu.code.elf_file import Note
from rocjitsu.rewrite.elf.parts import round_up


def notes(each: Iterable[Note]) -> bytes:
    data = b""
    for owner, kind, content in each:
        data += elf.NOTE.pack(len(owner) + 1, len(content), kind)
        data += owner.ljust(round_up(len(owner) + 1, 4), b"\0") + bytes(content) + bytes(-len(content) % 4)
    return data


def hash_table(names: Sequence[bytes]) -> bytes:
    """A System V `.hash` section."""
    buckets, chains = [0] * len(names), [0] * len(names)
    for index, name in enumerate(names[1:], start=1):
        bucket = _hash(name) % len(buckets)
        chains[index], buckets[bucket] = buckets[bucket], index
    return _dwords([len(buckets), len(chains), *buckets, *chains])


def gnu_hash_table(names: Sequence[bytes], first: int) -> bytes:
    """A `.gnu.hash` section. One bucket, and a filter that passes all, let the symbols keep their order."""
    chain = [_gnu_hash(name) & ~1 for name in names[first:]]
    chain[-1] |= 1
    return _dwords([1, first, 1, 0]) + b"\xff" * 8 + _dwords([first, *chain])


def _hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ ((value >> 24) & 0xF0)) & 0x0FFF_FFFF
    return value


def _gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFF_FFFF
    return value


def _dwords(values: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(values)}I", *values)
