"""Floating-point arithmetic whose NaNs do not depend on how the code was compiled.

LLVM may give any NaN for an operation: it swaps operands, moves negations and drops a product with 1. The
host's own instructions pass on their first NaN operand, made quiet, or else give the negative quiet NaN
without a payload. So these operations are inline assembly, which LLVM schedules but cannot rewrite.
"""

from collections.abc import Iterator

from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import F16, F32, Float, FloatT, alike
from rocjitsu.ir.vectors import concatenate, has_mask_registers, split

_PRECISIONS = {32: "s", 64: "d"}


def add(a: FloatT, b: FloatT) -> FloatT:
    return _combine("vadd", a, b)


def subtract(a: FloatT, b: FloatT) -> FloatT:
    return _combine("vsub", a, b)


def multiply(a: FloatT, b: FloatT) -> FloatT:
    return _combine("vmul", a, b)


def fma(a: FloatT, b: FloatT, c: FloatT) -> FloatT:
    """`a * b + c` in f32 or f64, rounded once."""
    return _in_registers(f"vfmadd231{_suffix(a, b, c)} $2, $1, $0", "=v,v,v,0", a, b, c)


def fma_with_element(a: FloatT, element: Pointer, c: FloatT) -> FloatT:
    """`fma` of one AVX-512 register, whose second factor is one number in memory for all lanes."""
    text = f"vfmadd231{_suffix(a)} ${{2}}{{1to{a.lanes}}}, $1, $0"
    arguments = f"{a}, ptr elementtype({a.element}) {element.ir}, {c}"
    call = f'call {a.ir_type(a.lanes)} asm "{text}", "=v,v,*m,0"({arguments}) memory(argmem: read)'
    return a.emit(call, a.lanes)


def widen(a: Float, kind: type[FloatT]) -> FloatT:
    """Convert to a wider type. That makes a NaN quiet, which LLVM would forget if it were narrowed again."""
    return _in_registers("", "=v,0", a.to(kind))


def estimate_reciprocal_root(a: F32) -> F32:
    """`1 / sqrt(a)` within 2 ** -13. The last bits differ between hosts."""
    if has_mask_registers():
        return _in_registers("vrsqrt14ps $1, $0", "=v,v", a)
    rough = _in_registers("vrsqrtps $1, $0", "=v,v", a)
    return rough * (a * rough).intrinsic("fma", rough * -0.5, 1.5)


def _combine(stem: str, a: FloatT, b: FloatT) -> FloatT:
    if isinstance(a, F16):  # an f32 is so much longer that rounding twice changes nothing
        return _combine(stem, a.to(F32), b.to(F32)).to(type(a))
    # Unless it is told the encoding, even the assembler swaps operands to save a byte.
    encoding = "{evex}" if has_mask_registers() else "{vex3}"
    return _in_registers(f"{encoding} {stem}{_suffix(a, b)} $2, $1, $0", "=v,v,v", a, b)


def _suffix(*operands: Float) -> str:
    """How a mnemonic says packed or scalar, and single or double."""
    return ("p" if any(operand.lanes for operand in operands) else "s") + _PRECISIONS[operands[0].bits]


def _in_registers(text: str, constraints: str, *operands: FloatT) -> FloatT:
    """Emit an instruction once for each of the host's registers that its operands fill."""
    spread = alike(*operands)
    first = spread[0]
    width = current().vector_bits // first.bits
    if first.lanes > width:
        registers: Iterator[tuple[FloatT, ...]] = zip(
            *(split(operand, width) for operand in spread), strict=True
        )
        return concatenate([_in_registers(text, constraints, *parts) for parts in registers])
    arguments = ", ".join(map(str, spread))
    call = f'call {first.ir_type(first.lanes)} asm "{text}", "{constraints}"({arguments}) memory(none)'
    return first.emit(f"{call} nounwind willreturn", first.lanes)
