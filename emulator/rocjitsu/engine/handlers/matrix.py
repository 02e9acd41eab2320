"""The shortcut for small MFMAs and WMMAs: the same bits as their definition gives, unrolled and in place."""

from collections.abc import Sequence
from functools import cache
from itertools import product as combinations
from typing import TYPE_CHECKING

from rocjitsu.engine.handlers.prefetching import fetch_wishes
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, Number
from rocjitsu.ir.vectors import halves, has_mask_registers, join, shuffle
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.matrix.catalog import MatrixInstruction
from rocjitsu.isa.matrix.layouts import Slot, slot_of_a, slot_of_b, slot_of_d
from rocjitsu.isa.semantics.modifiers import with_sign
from rocjitsu.isa.semantics.products import SUMS_AT_ONCE, accumulate
from rocjitsu.isa.semantics.wave import Product

if TYPE_CHECKING:
    from rocjitsu.engine.handlers.machine import Machine

_NEAR = 512  # bytes on either side of a pointer that the host reaches with short instructions
_MOST_SUMS = 16  # half the registers of AVX-512
_PRODUCTS_PER_LINE, _MOST_LINES = 256, 8  # how much to prefetch meanwhile


def _results(shape: MatrixInstruction) -> dict[Slot, tuple[int, int, int]]:
    """The block, row and column of what each slot of D holds."""
    return {
        slot_of_d(shape, *at): at for at in combinations(range(shape.blocks), range(shape.m), range(shape.n))
    }


def _stage(start: Pointer, vectors: Sequence[Number]) -> Pointer:
    start = (start + _NEAR).pinned() + -_NEAR
    for index, vector in enumerate(vectors):
        # Were it not volatile, LLVM would turn the loads of single elements into shuffles.
        (start + index * vector.lanes * vector.bits // 8).store(vector, volatile=True)
    return start


def _find(vectors: Sequence[Number], lanes: int, slot: Slot) -> tuple[int, int]:
    """Which of a factor's vectors holds a slot, and where."""
    together = vectors[0].lanes // lanes
    return slot.element // together, slot.lane * together + slot.element % together


def _pick(vectors: Sequence[Number], lanes: int, slots: Sequence[Slot]) -> Number:
    found = [_find(vectors, lanes, slot) for slot in slots]
    return shuffle(vectors[found[0][0]], [place for _, place in found])


def multiply_in_vectors(machine: "Machine", product: Product) -> None:
    """Work on as many lanes of D as fit a host register. They mostly share a row, so one element of A."""
    shape, kind, results = product.shape, product.kind, _results(product.shape)
    width, dwords = current().vector_bits // kind.bits, kind.bits // 32
    fetch_wishes(machine.group, min(max(shape.m * shape.n * shape.k // _PRODUCTS_PER_LINE, 1), _MOST_LINES))
    firsts = sorted(slot for slot in results if slot.lane % width == 0)
    at_once = _MOST_SUMS if has_mask_registers() else SUMS_AT_ONCE
    # D may overlap A, so A can stay where it is only if it is read before any sum is written.
    is_in_place = product.a_is_src0 and machine.operands["src0"].kind is Kind.VGPR and len(firsts) <= at_once
    a_start = machine.register_pointer("src0", 0) if is_in_place else _stage(machine.group.staging, product.a)

    @cache
    def from_a(slots: tuple[Slot, ...]) -> Number:
        if len(set(slots)) == 1:
            vector, place = _find(product.a, shape.lanes, slots[0])
            return a_start.element_at(kind, vector * product.a[0].lanes + place).spread(width)
        return _pick(product.a, shape.lanes, slots)

    @cache
    def from_b(slots: tuple[Slot, ...]) -> Number:
        return _pick(product.b, shape.lanes, slots)

    def pointers(role: str, first: Slot) -> list[Pointer]:
        return [
            machine.register_pointer(role, first.element * dwords + n) + 4 * first.lane for n in range(dwords)
        ]

    def addend(first: Slot) -> Number:
        if machine.operands["src2"].kind is not Kind.VGPR:
            return machine.read("src2", kind).spread(width)
        parts = [pointer.load(U32, width) for pointer in pointers("src2", first)]
        return (join(*parts) if dwords == 2 else parts[0]).view(kind)

    # C may overlap D only if they are eight registers or fewer, and then a batch takes all of them.
    for start in range(0, len(firsts), at_once):
        batch = firsts[start : start + at_once]
        totals = [with_sign(addend(first), negate=product.negate_addend) for first in batch]
        held = [[results[Slot(first.lane + n, first.element)] for n in range(width)] for first in batch]
        from_a.cache_clear()
        for k, (index, places) in combinations(range(shape.k), enumerate(held)):
            a = from_a(tuple(slot_of_a(shape, block, i, k) for block, i, _ in places))
            b = from_b(tuple(slot_of_b(shape, block, k, j) for block, _, j in places))
            totals[index] = accumulate(totals[index], a, b)
        for first, total in zip(batch, totals, strict=True):
            for pointer, part in zip(
                pointers("dst", first), halves(total) if dwords == 2 else [total], strict=True
            ):
                pointer.store(part)
