"""Matrices as NumPy arrays, and the registers that hold them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from rocjitsu.isa.features import MatrixCores, Target
from rocjitsu.isa.matrix.catalog import ELEMENT_BITS, MatrixInstruction
from rocjitsu.isa.matrix.layouts import ElementSlot, slot_of_a, slot_of_b, slot_of_d, slot_of_scale

_DTYPES: dict[str, Any] = {
    "f64": np.float64,
    "f32": np.float32,
    "xf32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m3": np.float32,
    "i32": np.int32,
    "i8": np.int8,
    "u8": np.uint8,
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    "u2": ml_dtypes.uint2,
}
_FNUZ_DTYPES = _DTYPES | {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
_XF32_BITS = 0xFFFF_E000
_RDNA3_INPUT_LANES = 16
# ml_dtypes has no E5M3, so these are the numbers of its codes. The last code, which is a NaN, has none.
_E5M3 = np.array(
    [(code if code < 8 else code % 8 + 8) * 2.0 ** (max(code // 8, 1) - 18) for code in range(255)],
    np.float32,
)


class OperandLayout(NamedTuple):
    """Where one operand's elements lie. `lane` and `bit` have the shape (blocks, rows, columns)."""

    element: str
    dtype: np.dtype[Any]
    bits: int
    lane: NDArray[np.intp]
    bit: NDArray[np.intp]  # the lowest of the element, counted through a lane's registers
    lanes: int
    copies: int = 1  # how many times the same lanes are repeated across the wave

    @property
    def registers(self) -> int:
        return -(int(self.bit.max() + self.bits) // -32)

    def pack(self, matrix: ArrayLike) -> NDArray[np.uint32]:
        """The operand's registers, by register and lane. Floats are rounded to the element type."""
        elements = self._elements(np.asarray(matrix))
        codes = elements.view(f"u{self.dtype.itemsize}").astype(np.uint64)
        if self.element == "e5m3":
            codes = np.searchsorted(_E5M3, elements).astype(np.uint64)
        elif self.element == "xf32":
            codes &= _XF32_BITS
        stream = np.zeros((self.lanes // self.copies, 32 * self.registers), np.uint8)
        stream[self._places()] = (codes[..., None] >> np.arange(self.bits, dtype=np.uint64)) & 1
        return np.tile(np.packbits(stream, axis=1, bitorder="little").view(np.uint32).T, self.copies)

    def unpack(self, fragment: ArrayLike) -> NDArray[Any]:
        """The matrix in some registers. It has an axis for the blocks only if there are several."""
        registers = np.asarray(fragment)
        if registers.dtype != np.uint32 or registers.shape != (self.registers, self.lanes):
            wanted, given = f"uint32 {self.registers, self.lanes}", f"{registers.dtype} {registers.shape}"
            raise ValueError(f"the registers must be {wanted}, not {given}")
        stream = np.unpackbits(np.ascontiguousarray(registers.T).view(np.uint8), axis=1, bitorder="little")
        weighted = stream[self._places()].astype(np.uint64) << np.arange(self.bits, dtype=np.uint64)
        codes = weighted.sum(axis=-1).astype(f"u{self.dtype.itemsize}")
        is_e5m3 = self.element == "e5m3"
        blocks: NDArray[Any] = (
            np.append(_E5M3, np.float32("nan"))[codes] if is_e5m3 else codes.view(self.dtype)
        )
        return blocks if len(blocks) > 1 else blocks.reshape(blocks.shape[1:])

    def _places(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        return self.lane[..., None], self.bit[..., None] + np.arange(self.bits)

    def _elements(self, matrix: NDArray[Any]) -> NDArray[Any]:
        shape = self.lane.shape
        if matrix.shape != shape and (1, *matrix.shape) != shape:
            wanted = shape[1:] if shape[0] == 1 else shape
            raise ValueError(f"the matrix must have the shape {wanted}, not {matrix.shape}")
        numbers = matrix.astype(np.float64).reshape(shape)
        with np.errstate(all="ignore"):
            elements = numbers.astype(self.dtype)
        if self.element == "e5m3":
            lost = ~np.isin(numbers, _E5M3)
        elif self.element[0] in "iue":  # integers and scales are never rounded
            lost = (elements.astype(np.float64) != numbers) | ((numbers < 0) & (self.element == "e4m3"))
        else:
            largest = float(ml_dtypes.finfo(self.dtype).max)  # type: ignore[no-untyped-call]
            too_large = np.isfinite(numbers) & (abs(numbers) > largest)
            lost = too_large | (np.isfinite(elements.astype(np.float64)) != np.isfinite(numbers))
        if lost.any():
            raise ValueError(f"{self.element} cannot hold {numbers[lost][0]:g}")
        return elements


def layouts(row: MatrixInstruction, target: Target) -> dict[str, OperandLayout]:
    """The layout of each operand, by name."""
    is_rdna3 = target.matrix_cores is MatrixCores.WMMA_256B

    def layout(
        element: str,
        bits: int,
        sides: tuple[int, int],
        slot: Callable[..., ElementSlot],
        stride: int = 0,
        copies: int = 1,
    ) -> OperandLayout:
        shape = (row.blocks, *sides)
        lane, place = np.array([slot(row, *at) for at in np.ndindex(shape)]).T.reshape(2, *shape)
        dtype = np.dtype((_FNUZ_DTYPES if target.has_fnuz_fp8 else _DTYPES)[element])
        return OperandLayout(element, dtype, bits, lane, place * (stride or bits), row.lanes, copies)

    copies = row.lanes // _RDNA3_INPUT_LANES if is_rdna3 else 1

    def sums(element: str) -> OperandLayout:
        return layout(element, ELEMENT_BITS[element], (row.m, row.n), slot_of_d, stride=32 if is_rdna3 else 0)

    found = {
        "a": layout(row.a, ELEMENT_BITS[row.a], (row.m, row.stored_k), slot_of_a, copies=copies),
        "b": layout(row.b, ELEMENT_BITS[row.b], (row.k, row.n), slot_of_b, copies=copies),
        "c": sums(row.accumulator),
        "d": sums(row.result),
    }
    if row.sparse:
        found["index"] = layout("u2", 2, (row.m, row.stored_k), slot_of_a)
    if scales := row.scales:
        groups = row.k // scales.block
        found["a_scale"] = layout(
            scales.a, 8, (row.m, groups), lambda _, __, i, k: slot_of_scale(row, row.m, i, k)
        )
        found["b_scale"] = layout(
            scales.b, 8, (groups, row.n), lambda _, __, k, j: slot_of_scale(row, row.n, j, k)
        )
    return found
