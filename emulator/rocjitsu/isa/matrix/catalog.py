"""One row for each matrix instruction. Each computes D = A @ B + C for every one of its blocks."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from rocjitsu.isa.targets import GFX90A, GFX942, GFX950, Target

ELEMENT_BITS = {
    "f64": 64,
    "f32": 32,
    "xf32": 32,
    "i32": 32,
    "f16": 16,
    "bf16": 16,
    "i8": 8,
    "fp8": 8,
    "bf8": 8,
}


class MatrixInstruction(NamedTuple):
    name: str
    targets: tuple[Target, ...]
    m: int
    n: int
    k: int
    blocks: int
    a: str
    b: str
    accumulator: str
    sparse: bool = False  # A holds two of every four elements along K, and an index says which


# The sides, the K and the blocks of the dense instructions, by the type of A and B.
_FOUR_PER_LANE = [(32, 4, 2), (16, 4, 4), (4, 4, 16), (32, 8, 1), (16, 16, 1)]
_EIGHT_PER_LANE = [(32, 16, 1), (16, 32, 1)]
_SINGLE = [(32, 1, 2), (16, 1, 4), (4, 1, 16), (32, 2, 1), (16, 4, 1)]
_DOUBLE = [(16, 4, 1), (4, 4, 4)]
_SMALL_FLOAT_PAIRS = [f"{a}_{b}" for a, b in product(("bf8", "fp8"), repeat=2)]

_CDNA2 = {
    "f32": _SINGLE,
    "f64": _DOUBLE,
    "f16": _FOUR_PER_LANE,
    "i8": _FOUR_PER_LANE,
    "bf16_1k": _FOUR_PER_LANE,
    "bf16": [(32, 2, 2), (16, 2, 4), (4, 2, 16), (32, 4, 1), (16, 8, 1)],
}
_CDNA3 = {
    "f32": _SINGLE,
    "f64": _DOUBLE,
    "f16": _FOUR_PER_LANE,
    "bf16": _FOUR_PER_LANE,
    "i8": _FOUR_PER_LANE[:3] + _EIGHT_PER_LANE,
} | dict.fromkeys(_SMALL_FLOAT_PAIRS, _EIGHT_PER_LANE)
_CDNA3_SPARSE = dict.fromkeys(("f16", "bf16"), _EIGHT_PER_LANE) | {
    types: [(32, 32, 1), (16, 64, 1)] for types in ("i8", *_SMALL_FLOAT_PAIRS)
}


def _rows(
    template: str,
    targets: tuple[Target, ...],
    shapes: dict[str, list[tuple[int, int, int]]],
    sparse: bool = False,
) -> Iterator[MatrixInstruction]:
    for types, sizes in shapes.items():
        inputs = [part for part in types.split("_") if part in ELEMENT_BITS]
        accumulator = {"f64": "f64", "i8": "i32"}.get(inputs[0], "f32")
        for side, k, blocks in sizes:
            name = template.format(
                d=accumulator, shape=f"{side}x{side}x{k}", blocks=f"_{blocks}b" * (blocks > 1), types=types
            )
            yield MatrixInstruction(
                name, targets, side, side, k, blocks, inputs[0], inputs[-1], accumulator, sparse
            )


CATALOG = (
    *_rows("v_mfma_{d}_{shape}{types}", (GFX90A,), _CDNA2),
    *_rows("v_mfma_{d}_{shape}{blocks}_{types}", (GFX942, GFX950), _CDNA3),
    *_rows("v_mfma_{d}_{shape}_{types}", (GFX942,), {"xf32": [(32, 4, 1), (16, 8, 1)]}),
    *_rows("v_smfmac_{d}_{shape}_{types}", (GFX942, GFX950), _CDNA3_SPARSE, sparse=True),
)
