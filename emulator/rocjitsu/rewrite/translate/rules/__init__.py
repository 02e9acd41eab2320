"""How GFX12 does what the instructions of GFX9 without an exact equivalent do, a file for each family."""

from rocjitsu.rewrite.translate.rules import (
    atomics,
    buffers,
    conversions,
    extremes,
    indexing,
    lanes,
    matrices,
    memory,
    packed,
    scalar,
    scaled_conversions,
    transposed_loads,
    vector,
)

__all__ = [
    "atomics",
    "buffers",
    "conversions",
    "extremes",
    "indexing",
    "lanes",
    "matrices",
    "memory",
    "packed",
    "scalar",
    "scaled_conversions",
    "transposed_loads",
    "vector",
]
