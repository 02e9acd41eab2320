"""The fast path for small MFMAs and WMMAs: the same bits as their definition gives, unrolled and in place."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import product as combinations
from typing import NamedTuple

from rocjitsu.engine.abi.state import WorkgroupState
from rocjitsu.engine.accesses.prefetching import issue_prefetches
from rocjitsu.ir import host_floats
from rocjitsu.ir.control import count, either
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, Float, Mask, Number
from rocjitsu.ir.vectors import halves, has_mask_registers, join, shuffle
from rocjitsu.isa.instruction import Kind, Operand
from rocjitsu.isa.matrix.layouts import ElementSlot, slot_of_a, slot_of_b, slot_of_d
from rocjitsu.isa.semantics.modifiers import with_sign
from rocjitsu.isa.semantics.products import SUMS_AT_ONCE, accumulate
from rocjitsu.isa.semantics.wave import Product

_NEAR = 512  # bytes on either side of a pointer that the host reaches with short instructions
_BUFFER_BYTES = 9 << 10  # of the staging area, for each of A, B and C
_PRODUCTS_PER_LINE, _MAX_LINES = 256, 8  # how much to prefetch meanwhile

_Slots = tuple[ElementSlot, ...]


class MatrixOperands(NamedTuple):
    """Where the operands of a matrix instruction are, by role."""

    described: Mapping[str, Operand]
    register_bytes: int
    offset: Callable[[str], U32]  # in the `WaveState`
    pointer: Callable[[str], Pointer]
    uniform_addend: Callable[[], Number]  # reads `src2` if that is no VGPR

    def is_vector(self, role: str) -> bool:
        return self.described[role].kind is Kind.VGPR

    def size(self, role: str) -> int:
        return self.described[role].dwords * self.register_bytes


def multiply_in_place(product: Product, operands: MatrixOperands, workgroup: WorkgroupState) -> None:
    (_MicroKernel if has_mask_registers() else _Avx2MicroKernel)(product, operands, workgroup).emit()


class _MicroKernel:
    """Computes D in accumulator tiles, with B in the host's registers. This is the one for AVX-512.

    A tile is as many lanes of D as fit a host register, and is named by its first slot. Its lanes mostly
    share a row of D, and so one element of A.
    """

    tiles_at_once = 16  # half the registers of AVX-512

    def __init__(self, product: Product, operands: MatrixOperands, workgroup: WorkgroupState) -> None:
        self.product, self.shape, self.kind = product, product.shape, product.kind
        self.operands, self.workgroup = operands, workgroup
        self.width = current().vector_bits // self.kind.bits
        elements = combinations(range(self.shape.blocks), range(self.shape.m), range(self.shape.n))
        self._results = {slot_of_d(self.shape, *element): element for element in elements}
        self.tiles = sorted((slot for slot in self._results if slot.lane % self.width == 0), key=self.rank)
        self.can_read_a_in_place = product.a_is_src0 and operands.is_vector("src0")

    def emit(self) -> None:
        a_start, fetch_b = self.place_a(), self.place_b()
        c_start = self.place_c() if self.operands.is_vector("src2") else None
        products = self.shape.m * self.shape.n * self.shape.k
        issue_prefetches(self.workgroup, min(max(products // _PRODUCTS_PER_LINE, 1), _MAX_LINES))
        for start in range(0, len(self.tiles), self.tiles_at_once):
            batch = self.tiles[start : start + self.tiles_at_once]
            totals = [self._addend(c_start, tile) for tile in batch]
            from_a, from_b = cache(lambda slots: self._fetch_a(a_start, slots)), cache(fetch_b)
            for k, (index, tile) in combinations(range(self.shape.k), enumerate(batch)):
                a_slots, total = self.slots_of_a(tile, k), totals[index]
                b = from_b(self.slots_of_b(tile, k))
                if isinstance(total, Float) and has_mask_registers() and len(set(a_slots)) == 1:
                    element = self._element_of_a(a_start, a_slots[0])
                    totals[index] = host_floats.fma_with_element(b.view(type(total)), element, total)
                else:
                    totals[index] = accumulate(total, from_a(a_slots), b)
            for tile, total in zip(batch, totals, strict=True):
                pointers = self._pointers(self.operands.pointer("dst"), tile)
                for pointer, part in zip(pointers, halves(total) if pointers[1:] else [total], strict=True):
                    pointer.store(part)

    def rank(self, tile: ElementSlot) -> tuple[int, int]:
        """The key that orders tiles. Neighbours are computed together, so they should share their factors."""
        return tile.lane, tile.element

    def place_a(self) -> Pointer:
        """D may overlap A, so A can stay where it is only if it is read before any tile is written."""
        if self.can_read_a_in_place and len(self.tiles) <= self.tiles_at_once:
            return self.operands.pointer("src0")
        return _stage(self.workgroup.staging, self.product.a)

    def place_b(self) -> Callable[[_Slots], Number]:
        """Prepare B, and give the function that fetches a vector of its elements."""
        return lambda slots: self.pick(self.product.b, slots)

    def place_c(self) -> Pointer:
        """C may overlap D only if they are eight registers or fewer, and then a batch takes all of them."""
        return self.operands.pointer("src2")

    def load_element(self, pointer: Pointer) -> Number:
        return pointer.load(self.kind)

    def slots_of_a(self, tile: ElementSlot, k: int) -> _Slots:
        return tuple(slot_of_a(self.shape, block, i, k) for block, i, _ in self._held_by(tile))

    def slots_of_b(self, tile: ElementSlot, k: int) -> _Slots:
        return tuple(slot_of_b(self.shape, block, k, j) for block, _, j in self._held_by(tile))

    def pick(self, factor: Sequence[Number], slots: _Slots) -> Number:
        found = [self._find(factor, slot) for slot in slots]
        return shuffle(factor[found[0][0]], [position for _, position in found])

    def _find(self, factor: Sequence[Number], slot: ElementSlot) -> tuple[int, int]:
        """Which of a factor's vectors holds a slot, and where."""
        together = factor[0].lanes // self.shape.lanes
        return slot.element // together, slot.lane * together + slot.element % together

    def _held_by(self, tile: ElementSlot) -> list[tuple[int, int, int]]:
        """The block, row and column of each lane of a tile."""
        return [self._results[ElementSlot(tile.lane + n, tile.element)] for n in range(self.width)]

    def _fetch_a(self, start: Pointer, slots: _Slots) -> Number:
        if len(set(slots)) > 1:
            return self.pick(self.product.a, slots)
        return self.load_element(self._element_of_a(start, slots[0])).spread(self.width)

    def _element_of_a(self, start: Pointer, slot: ElementSlot) -> Pointer:
        vector, position = self._find(self.product.a, slot)
        return start + (vector * self.product.a[0].lanes + position) * self.kind.bits // 8

    def _pointers(self, start: Pointer, tile: ElementSlot) -> list[Pointer]:
        dwords, register_bytes = self.kind.bits // 32, self.operands.register_bytes
        return [start + (tile.element * dwords + n) * register_bytes + 4 * tile.lane for n in range(dwords)]

    def _addend(self, start: Pointer | None, tile: ElementSlot) -> Number:
        if start is None:
            addend = self.operands.uniform_addend().spread(self.width)
        else:
            parts = [pointer.load(U32, self.width) for pointer in self._pointers(start, tile)]
            addend = (join(*parts) if parts[1:] else parts[0]).view(self.kind)
        return with_sign(addend, negate=self.product.negate_addend)


class _Avx2MicroKernel(_MicroKernel):
    """The micro-kernel for AVX2, which has registers for four rows by two tiles and for little else.

    So both factors wait in memory. Their loads are volatile, or LLVM would make them early and spill them.
    """

    tiles_at_once = SUMS_AT_ONCE

    def rank(self, tile: ElementSlot) -> tuple[int, int]:
        return tile.lane // (2 * self.width), tile.element

    def place_a(self) -> Pointer:
        if self.can_read_a_in_place:
            return self._copied_if(self._overlaps_dst("src0"), "src0", self.workgroup.staging)
        return super().place_a()

    def place_b(self) -> Callable[[_Slots], Number]:
        needed = sorted({self.slots_of_b(tile, k) for tile in self.tiles for k in range(self.shape.k)})
        buffer, size = self.workgroup.staging + _BUFFER_BYTES, current().vector_bits // 8
        start = _stage(buffer, [self.pick(self.product.b, slots) for slots in needed])
        return lambda slots: (start + needed.index(slots) * size).load(self.kind, self.width, volatile=True)

    def place_c(self) -> Pointer:
        offset = self.operands.offset
        is_shifted = self._overlaps_dst("src2") & (offset("src2") != offset("dst"))
        return self._copied_if(is_shifted, "src2", self.workgroup.staging + 2 * _BUFFER_BYTES)

    def load_element(self, pointer: Pointer) -> Number:
        return pointer.load(self.kind, volatile=True)

    def _overlaps_dst(self, role: str) -> Mask:
        offset, size = self.operands.offset, self.operands.size
        last_of_dst = offset("dst") + (size("dst") - 1)
        return last_of_dst - offset(role) < size(role) + size("dst") - 1

    def _copied_if(self, needed: Mask, role: str, buffer: Pointer) -> Pointer:
        start = self.operands.pointer(role)

        def copied() -> list[Pointer]:
            for at in count(self.operands.size(role), self.operands.register_bytes):
                (buffer + at).store((start + at).load(U32, self.shape.lanes))
            return [buffer]

        return either(needed, copied, lambda: [start], likely=False)[0]


def _stage(buffer: Pointer, vectors: Sequence[Number]) -> Pointer:
    """Store vectors one after another, and give the address of the first."""
    size = vectors[0].lanes * vectors[0].bits // 8
    assert len(vectors) * size <= _BUFFER_BYTES
    start = (buffer + _NEAR).pinned() + -_NEAR
    for index, vector in enumerate(vectors):
        # Were it not volatile, LLVM would turn the loads of single elements into shuffles.
        (start + index * size).store(vector, volatile=True)
    return start
