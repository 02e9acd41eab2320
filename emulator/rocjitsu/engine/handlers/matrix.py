"""The shortcut for small MFMAs and WMMAs: the same bits as their definition gives, unrolled and in place."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product as combinations
from typing import TYPE_CHECKING

from rocjitsu.engine.handlers.prefetching import fetch_wishes
from rocjitsu.engine.state import REGISTER_BYTES
from rocjitsu.ir import host_floats
from rocjitsu.ir.control import count, either
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, Float, Mask, Number
from rocjitsu.ir.vectors import halves, has_mask_registers, join, shuffle
from rocjitsu.isa.instruction import Kind
from rocjitsu.isa.matrix.layouts import Slot, slot_of_a, slot_of_b, slot_of_d
from rocjitsu.isa.semantics.modifiers import with_sign
from rocjitsu.isa.semantics.products import SUMS_AT_ONCE, accumulate
from rocjitsu.isa.semantics.wave import Product

if TYPE_CHECKING:
    from rocjitsu.engine.handlers.machine import Machine

_NEAR = 512  # bytes on either side of a pointer that the host reaches with short instructions
_ROOM = 9 << 10  # in the staging area, for each of A, B and C
_PRODUCTS_PER_LINE, _MOST_LINES = 256, 8  # how much to prefetch meanwhile

_Slots = tuple[Slot, ...]


def multiply_in_vectors(machine: "Machine", product: Product) -> None:
    (_Sums if has_mask_registers() else _CrampedSums)(machine, product).emit()


class _Sums:
    """Each is as many lanes of D as fit a host register, and is named by its first slot.

    Its lanes mostly share a row, so one element of A. B stays in the host's registers.
    """

    at_once = 16  # half the registers of AVX-512

    def __init__(self, machine: "Machine", product: Product) -> None:
        self.machine, self.product, self.shape, self.kind = machine, product, product.shape, product.kind
        self.width = current().vector_bits // self.kind.bits
        places = combinations(range(self.shape.blocks), range(self.shape.m), range(self.shape.n))
        self._results = {slot_of_d(self.shape, *place): place for place in places}
        self.firsts = sorted((slot for slot in self._results if slot.lane % self.width == 0), key=self.rank)
        self.a_is_usable_as_it_lies = product.a_is_src0 and machine.operands["src0"].kind is Kind.VGPR

    def emit(self) -> None:
        a_start, fetch_b = self.place_a(), self.place_b()
        c_start = self.place_c() if self.machine.operands["src2"].kind is Kind.VGPR else None
        products = self.shape.m * self.shape.n * self.shape.k
        fetch_wishes(self.machine.group, min(max(products // _PRODUCTS_PER_LINE, 1), _MOST_LINES))
        for start in range(0, len(self.firsts), self.at_once):
            batch = self.firsts[start : start + self.at_once]
            totals = [self._addend(c_start, first) for first in batch]
            from_a, from_b = cache(lambda slots: self._fetch_a(a_start, slots)), cache(fetch_b)
            for k, (index, first) in combinations(range(self.shape.k), enumerate(batch)):
                a_slots, total = self.slots_of_a(first, k), totals[index]
                b = from_b(self.slots_of_b(first, k))
                if isinstance(total, Float) and has_mask_registers() and len(set(a_slots)) == 1:
                    element = self._element_of_a(a_start, a_slots[0])
                    totals[index] = host_floats.fma_with_element(b.view(type(total)), element, total)
                else:
                    totals[index] = accumulate(total, from_a(a_slots), b)
            for first, total in zip(batch, totals, strict=True):
                pointers = self._pointers(self.machine.register_pointer("dst", 0), first)
                for pointer, part in zip(pointers, halves(total) if pointers[1:] else [total], strict=True):
                    pointer.store(part)

    def rank(self, first: Slot) -> tuple[int, int]:
        """Sums that are close in this order are made together, so they should share their factors."""
        return first.lane, first.element

    def place_a(self) -> Pointer:
        """D may overlap A, so A can stay where it is only if it is read before any sum is written."""
        if self.a_is_usable_as_it_lies and len(self.firsts) <= self.at_once:
            return self.machine.register_pointer("src0", 0)
        return _stage(self.machine.group.staging, self.product.a)

    def place_b(self) -> Callable[[_Slots], Number]:
        return lambda slots: self.pick(self.product.b, slots)

    def place_c(self) -> Pointer:
        """C may overlap D only if they are eight registers or fewer, and then a batch takes all of them."""
        return self.machine.register_pointer("src2", 0)

    def load_element(self, pointer: Pointer) -> Number:
        return pointer.load(self.kind)

    def slots_of_a(self, first: Slot, k: int) -> _Slots:
        return tuple(slot_of_a(self.shape, block, i, k) for block, i, _ in self._held_by(first))

    def slots_of_b(self, first: Slot, k: int) -> _Slots:
        return tuple(slot_of_b(self.shape, block, k, j) for block, _, j in self._held_by(first))

    def pick(self, factor: Sequence[Number], slots: _Slots) -> Number:
        found = [self._find(factor, slot) for slot in slots]
        return shuffle(factor[found[0][0]], [place for _, place in found])

    def _find(self, factor: Sequence[Number], slot: Slot) -> tuple[int, int]:
        """Which of a factor's vectors holds a slot, and where."""
        together = factor[0].lanes // self.shape.lanes
        return slot.element // together, slot.lane * together + slot.element % together

    def _held_by(self, first: Slot) -> list[tuple[int, int, int]]:
        """The block, row and column of each lane of a sum."""
        return [self._results[Slot(first.lane + n, first.element)] for n in range(self.width)]

    def _fetch_a(self, start: Pointer, slots: _Slots) -> Number:
        if len(set(slots)) > 1:
            return self.pick(self.product.a, slots)
        return self.load_element(self._element_of_a(start, slots[0])).spread(self.width)

    def _element_of_a(self, start: Pointer, slot: Slot) -> Pointer:
        vector, place = self._find(self.product.a, slot)
        return start + (vector * self.product.a[0].lanes + place) * self.kind.bits // 8

    def _pointers(self, start: Pointer, first: Slot) -> list[Pointer]:
        dwords = self.kind.bits // 32
        return [start + (first.element * dwords + n) * REGISTER_BYTES + 4 * first.lane for n in range(dwords)]

    def _addend(self, start: Pointer | None, first: Slot) -> Number:
        if start is None:
            addend = self.machine.read("src2", self.kind).spread(self.width)
        else:
            parts = [pointer.load(U32, self.width) for pointer in self._pointers(start, first)]
            addend = (join(*parts) if parts[1:] else parts[0]).view(self.kind)
        return with_sign(addend, negate=self.product.negate_addend)


class _CrampedSums(_Sums):
    """AVX2 has registers for four rows by two vectors, and for little else.

    So both factors wait in memory. Their loads are volatile, or LLVM would make them early and spill them.
    """

    at_once = SUMS_AT_ONCE

    def rank(self, first: Slot) -> tuple[int, int]:
        return first.lane // (2 * self.width), first.element

    def place_a(self) -> Pointer:
        if self.a_is_usable_as_it_lies:
            return self._copied_if(self._overlaps_dst("src0"), "src0", self.machine.group.staging)
        return super().place_a()

    def place_b(self) -> Callable[[_Slots], Number]:
        needed = sorted({self.slots_of_b(first, k) for first in self.firsts for k in range(self.shape.k)})
        room, size = self.machine.group.staging + _ROOM, current().vector_bits // 8
        start = _stage(room, [self.pick(self.product.b, slots) for slots in needed])
        return lambda slots: (start + needed.index(slots) * size).load(self.kind, self.width, volatile=True)

    def place_c(self) -> Pointer:
        is_shifted = self._overlaps_dst("src2") & (self.machine.field("src2") != self.machine.field("dst"))
        return self._copied_if(is_shifted, "src2", self.machine.group.staging + 2 * _ROOM)

    def load_element(self, pointer: Pointer) -> Number:
        return pointer.load(self.kind, volatile=True)

    def _bytes(self, role: str) -> int:
        return self.machine.operands[role].dwords * REGISTER_BYTES

    def _overlaps_dst(self, role: str) -> Mask:
        last_of_dst = self.machine.field("dst") + (self._bytes("dst") - 1)
        return last_of_dst - self.machine.field(role) < self._bytes(role) + self._bytes("dst") - 1

    def _copied_if(self, needed: Mask, role: str, room: Pointer) -> Pointer:
        start = self.machine.register_pointer(role, 0)

        def copied() -> list[Pointer]:
            for at in count(self._bytes(role), REGISTER_BYTES):
                (room + at).store((start + at).load(U32, self.machine.lanes))
            return [room]

        return either(needed, copied, lambda: [start], likely=False)[0]


def _stage(room: Pointer, vectors: Sequence[Number]) -> Pointer:
    size = vectors[0].lanes * vectors[0].bits // 8
    assert len(vectors) * size <= _ROOM
    start = (room + _NEAR).pinned() + -_NEAR
    for index, vector in enumerate(vectors):
        # Were it not volatile, LLVM would turn the loads of single elements into shuffles.
        (start + index * size).store(vector, volatile=True)
    return start
