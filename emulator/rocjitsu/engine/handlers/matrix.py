"""The shortcut for small MFMAs: the same bits as their definition gives, unrolled and in place."""

from collections.abc import Sequence
from functools import cache
from itertools import product as combinations
from typing import TYPE_CHECKING

from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, Number
from rocjitsu.ir.vectors import halves, join, shuffle
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.matrix.catalog import MatrixInstruction
from rocjitsu.isa.matrix.layouts import LANES, Slot, slot_of_a, slot_of_b, slot_of_d
from rocjitsu.isa.semantics.modifiers import with_sign
from rocjitsu.isa.semantics.products import SUMS_AT_ONCE, accumulate
from rocjitsu.isa.semantics.wave import Product

if TYPE_CHECKING:
    from rocjitsu.engine.handlers.machine import Machine


def _results(shape: MatrixInstruction) -> dict[Slot, tuple[int, int, int]]:
    """The block, row and column of what each slot of D holds."""
    return {
        slot_of_d(shape, *at): at for at in combinations(range(shape.blocks), range(shape.m), range(shape.n))
    }


def _stage(start: Pointer, elements: Sequence[Number]) -> None:
    """Store elements one after another. `_place` says where a slot is."""
    for element in elements:
        # Were it not volatile, LLVM would turn the loads of single elements into shuffles.
        start.store(element, volatile=True)
        start += LANES * element.bits // 8


def _place(slot: Slot) -> int:
    return slot.element * LANES + slot.lane


def multiply_in_vectors(machine: "Machine", product: Product) -> None:
    """Work on as many lanes of D as fit a host register. They mostly share a row, so one element of A."""
    shape, kind, results = product.shape, product.kind, _results(product.shape)
    width, dwords = current().vector_bits // kind.bits, kind.bits // 32
    staged_a = machine.group.staging
    _stage(staged_a, product.a)

    @cache
    def from_a(slots: tuple[Slot, ...]) -> Number:
        if len(set(slots)) == 1:
            return staged_a.element_at(kind, _place(slots[0])).spread(width)
        return shuffle(product.a[slots[0].element], [slot.lane for slot in slots])

    @cache
    def from_b(slots: tuple[Slot, ...]) -> Number:
        return shuffle(product.b[slots[0].element], [slot.lane for slot in slots])

    def pointers(role: str, first: Slot) -> list[Pointer]:
        return [
            machine.register_pointer(role, first.element * dwords + n) + 4 * first.lane for n in range(dwords)
        ]

    def addend(first: Slot) -> Number:
        if machine.operands["src2"].kind is not Kind.VGPR:
            return machine.read("src2", kind).spread(width)
        parts = [pointer.load(U32, width) for pointer in pointers("src2", first)]
        return (join(*parts) if dwords == 2 else parts[0]).view(kind)

    # C may overlap D only if they are four registers or fewer, and then a batch takes all four.
    firsts = sorted(slot for slot in results if slot.lane % width == 0)
    for start in range(0, len(firsts), SUMS_AT_ONCE):
        batch = firsts[start : start + SUMS_AT_ONCE]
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
