"""Bounds-checked reading of files that may be damaged."""

import struct
from collections.abc import Callable
from typing import Any

# Takes an offset, a size, and what is there for a message to name.
Reader = Callable[[int, int, str], memoryview]


class BadCode(ValueError):
    """A file is not GPU code that can be used. The message says why."""


def part(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    """A slice of some data. If it is out of bounds, BadCode names `what` should have been there."""
    if offset < 0 or offset + size > len(data):
        raise BadCode(f"truncated or damaged: {what} would end at byte {offset + size:,} of {len(data):,}")
    return data[offset : offset + size]


def unpack(layout: struct.Struct, data: memoryview, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(part(data, offset, layout.size, what))


def starts_with(data: memoryview, magic: bytes) -> bool:
    return data[: len(magic)] == magic
