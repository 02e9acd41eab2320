"""Matrix products in which each block of K has a scale for each row of A and column of B.

See the CDNA4 manual, chapter 7 (Matrix Arithmetic Instructions), and the CDNA5 manual, section 7.12.6 (WMMA
Operations with Block-Scale).
"""

from collections.abc import Callable
from itertools import product

from rocjitsu.ir import host_floats
from rocjitsu.ir.arrays import Array
from rocjitsu.ir.values import F32, F64, U32, Number, where
from rocjitsu.ir.vectors import shuffle
from rocjitsu.isa.features import MatrixCores
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.matrix.catalog import MatrixInstruction, Scales
from rocjitsu.isa.matrix.layouts import ElementSlot, slot_of_d, slot_of_scale
from rocjitsu.isa.semantics.products import add_products
from rocjitsu.isa.semantics.small_floats import decode, scale_factor
from rocjitsu.isa.semantics.wave import Unsupported, Wave

_ROW = 16
_DECODE: dict[str, Callable[[Wave, U32], F32]] = {
    "e8m0": lambda wave, code: scale_factor(code),
    "e5m3": lambda wave, code: decode("e5m3", wave.target, code),
    "e4m3": lambda wave, code: abs(decode("fp8", wave.target, code)),
}


def _scales_on_gfx950(wave: Wave, index: int) -> list[F32]:
    role = f"src{3 + index}"
    if wave.operands[role].kind is Kind.VGPR:
        byte = (2 if wave.flag("op_sel_hi", index) else 0) + (1 if wave.flag("op_sel", index) else 0)
        return [scale_factor(wave.read(role, U32).field(8 * byte, 8))]
    if wave.operands[role].kind is Kind.INLINE:
        return [scale_factor(wave.read(role, F32).exponent.view(U32))]
    raise Unsupported("with a scale that is neither a vector register nor a float constant")


def _scales_on_gfx1250(wave: Wave, index: int, element: str, side: int) -> list[F32]:
    """The scales that a WMMA operand holds. A scalar has one for everything, and the constant 0 none."""
    role = f"src{3 + index}"
    kind, bytes_held = wave.operands[role].kind, 4 * wave.operands[role].dwords
    if kind is not Kind.VGPR:
        code = wave.read(role, U32)
        scale = where((code == 0) & (kind is not Kind.SGPR), F32(1), _DECODE[element](wave, code & 0xFF))
        return [scale] * bytes_held
    dwords = wave.read_dwords(role)
    if side == _ROW and wave.modifier(("matrix_a_scale", "matrix_b_scale")[index]):
        dwords = [shuffle(dword, [lane ^ _ROW for lane in range(wave.lanes)]) for dword in dwords]
    return [_DECODE[element](wave, dwords[byte // 4].field(8 * byte % 32, 8)) for byte in range(bytes_held)]


def _scales(wave: Wave, row: MatrixInstruction, scales: Scales, index: int) -> Callable[[int, int], F64]:
    """A function from a block of K and an element of D to its scale, of A (`index` 0) or B (1)."""
    side, element = ((row.m, scales.a), (row.n, scales.b))[index]
    if wave.target.matrix_cores is MatrixCores.WMMA_GFX1250:
        held = _scales_on_gfx1250(wave, index, element, side)
    else:
        held = _scales_on_gfx950(wave, index)
    wide = [scale.spread(wave.lanes).to(F64) for scale in held]
    in_d = {slot_of_d(row, 0, *place): place[index] for place in product(range(row.m), range(row.n))}

    def for_element(block: int, element: int) -> F64:
        slots = [
            slot_of_scale(row, side, in_d[ElementSlot(lane, element)], block) for lane in range(wave.lanes)
        ]
        return shuffle(wide[slots[0].element], [slot.lane for slot in slots])

    return for_element


def add_scaled_products(
    wave: Wave, row: MatrixInstruction, a: Array[Number], b: Array[Number], d: Array[Number]
) -> None:
    """Add the scaled products to D.

    Each block of K is summed by itself, so that only the scaled sum has to be in the range of an f32.
    """
    steps = (row.scales or Scales()).block
    scales = [_scales(wave, row, row.scales, index) for index in range(2)] if row.scales else []
    for block in range(row.k // steps):
        sums: Array[Number] = Array.of([F32(0)] * d.rows, wave.lanes)
        add_products(row, a, b, sums, range(block * steps, (block + 1) * steps))
        for element in range(d.rows):
            # Every NaN among the scales is the same one, so their order does not matter.
            scale = scales[0](block, element) * scales[1](block, element) if scales else F64(1)
            d[element] = host_floats.fma(sums[element].to(F64), scale, d[element].to(F64)).to(F32)
