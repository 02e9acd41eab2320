"""MFMA and SMFMAC. Each element of D is C plus its products, fused one at a time in the order of K."""

from collections.abc import Callable

from rocjitsu.ir.values import F16, F32, F64, I32, U32, Number, where
from rocjitsu.ir.vectors import shuffle
from rocjitsu.isa.matrix.catalog import CATALOG, ELEMENT_BITS, MatrixInstruction
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.modifiers import narrow, with_sign
from rocjitsu.isa.semantics.small_floats import from_bfloat16, small_float
from rocjitsu.isa.semantics.wave import Product, Unsupported, Wave

ACCUMULATORS: dict[str, type[Number]] = {"f32": F32, "f64": F64, "i32": I32}

# From an element in the low bits of a dword to the type that it is summed in.
_WIDEN: dict[str, Callable[[Wave, U32], Number]] = {
    "f32": lambda wave, code: code.view(F32),
    "xf32": lambda wave, code: (code & ~0x1FFF).view(F32),
    "f16": lambda wave, code: narrow(code, F16).to(F32),
    "bf16": lambda wave, code: from_bfloat16(code),
    "i8": lambda wave, code: code.view(I32).field(0, 8),
    "fp8": lambda wave, code: small_float("fp8", wave.target).decode(code),
    "bf8": lambda wave, code: small_float("bf8", wave.target).decode(code),
}

# For each value of `blgp`, the lane whose B a lane uses.
_B_LANES: list[Callable[[int], int]] = [
    lambda lane: lane,
    lambda lane: lane % 32,
    lambda lane: lane % 32 + 32,
    lambda lane: (lane + 16) % 64,
    lambda lane: lane % 16,
    lambda lane: lane % 16 + 16,
    lambda lane: lane % 16 + 32,
    lambda lane: lane % 16 + 48,
]


def _elements(wave: Wave, role: str, element: str) -> list[Number]:
    if element == "f64":
        return [wave.read(role, F64).spread(wave.lanes)]
    dwords = [dword.spread(wave.lanes) for dword in wave.read_dwords(role)]
    return [
        _WIDEN[element](wave, dword >> low) for dword in dwords for low in range(0, 32, ELEMENT_BITS[element])
    ]


def _expand_sparse(wave: Wave, stored: list[Number]) -> list[Number]:
    """The dense elements of a lane's part of A. Two bits of the index place each stored one among four."""
    index_bits = 2 * len(stored)
    chosen_set = 0 if wave.modifier("cbsz") & 3 else wave.modifier("abid") % (32 // index_bits)
    indices = wave.read("src2", U32) >> chosen_set * index_bits
    dense = []
    for first in range(0, len(stored), 2):
        places = [indices.field(2 * (first + n), 2) for n in range(2)]
        for place in range(4):
            dense.append(
                where(places[0] == place, stored[first], 0) + where(places[1] == place, stored[first + 1], 0)
            )
    return dense


def _broadcast_blocks(wave: Wave, row: MatrixInstruction, a: list[Number]) -> list[Number]:
    """`cbsz` groups the blocks, and `abid` names the one of each group whose A all of them use."""
    group, chosen = 1 << wave.modifier("cbsz"), wave.modifier("abid")
    if group == 1:
        return a
    if group > row.blocks or chosen >= group:
        raise Unsupported("with this cbsz and abid")
    lanes = [lane + (chosen - lane // row.m % group) * row.m for lane in range(wave.lanes)]
    return [shuffle(element, lanes) for element in a]


def multiply_accumulate(wave: Wave, row: MatrixInstruction) -> None:
    kind, pattern = ACCUMULATORS[row.accumulator], wave.modifier("blgp")
    a, b = _elements(wave, "src0", row.a), _elements(wave, "src1", row.b)
    negate_c = False
    if row.sparse:
        a = _expand_sparse(wave, a)
    elif kind is F64:  # here the bits of `blgp` negate A, B and C
        a, b = [with_sign(a[0], negate=bool(pattern & 1))], [with_sign(b[0], negate=bool(pattern & 2))]
        negate_c = bool(pattern & 4)
    else:
        a = _broadcast_blocks(wave, row, a)
        b = [shuffle(element, map(_B_LANES[pattern], range(wave.lanes))) for element in b]
    wave.multiply_matrices(
        Product(row._replace(sparse=False), kind, a, b, "dst" if row.sparse else "src2", negate_c)
    )


for _row in CATALOG:
    effect(_row.name, row=_row)(multiply_accumulate)
