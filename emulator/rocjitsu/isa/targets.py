"""The instruction sets that rocjitsu knows."""

from enum import IntEnum
from typing import NamedTuple


class Generation(IntEnum):
    """Targets of one generation share their encodings."""

    GFX9 = 9
    GFX11 = 11
    GFX12 = 12


class Target(NamedTuple):
    name: str
    generation: Generation
    lanes: int  # the wave size that compilers use unless told otherwise
    lds_bytes: int  # the most that one workgroup can have


GFX90A = Target("gfx90a", Generation.GFX9, lanes=64, lds_bytes=64 << 10)
GFX942 = Target("gfx942", Generation.GFX9, lanes=64, lds_bytes=64 << 10)
GFX950 = Target("gfx950", Generation.GFX9, lanes=64, lds_bytes=160 << 10)
GFX1100 = Target("gfx1100", Generation.GFX11, lanes=32, lds_bytes=64 << 10)
GFX1201 = Target("gfx1201", Generation.GFX12, lanes=32, lds_bytes=64 << 10)
GFX1250 = Target("gfx1250", Generation.GFX12, lanes=32, lds_bytes=320 << 10)

TARGETS = {target.name: target for target in (GFX90A, GFX942, GFX950, GFX1100, GFX1201, GFX1250)}


def wave_sizes(target: Target) -> tuple[int, ...]:
    return (target.lanes,) if target.generation is Generation.GFX9 or target == GFX1250 else (32, 64)
