"""The memory accesses of a handler.

Lanes that follow each other in memory are read and written in place, a row at a time. Any other
pattern goes through the staging area, by a routine that all handlers share.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rocjitsu.engine.handlers import regions
from rocjitsu.engine.handlers.lane_copies import copy_each_lane, copy_global, copy_lds
from rocjitsu.engine.handlers.requests import ask
from rocjitsu.engine.handlers.run_copies import load_rows, store_runs
from rocjitsu.engine.handlers.runs import Reach, Runs
from rocjitsu.engine.patterns import ROW, ROWS
from rocjitsu.engine.state import GroupState, Request, WaveState, Window
from rocjitsu.ir.control import either, forever, set_bits, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import I64, U32, U64, UNSIGNED, Int, Mask
from rocjitsu.ir.vectors import every_lane, join
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE
from rocjitsu.isa.semantics.wave import Address, Space

APERTURES = {Space.GLOBAL: 0, Space.LDS: LDS_APERTURE, Space.SCRATCH: SCRATCH_APERTURE}


@dataclass
class MemoryPort:
    state: WaveState
    group: GroupState
    window: Callable[[], Pointer]
    fault: Callable[[], None]
    lanes: int
    fast_paths: bool

    def load(self, address: Address, size: int, chosen: Int) -> list[U32]:
        def staged() -> list[Pointer]:
            self._copy_lanes(address, size, chosen, writing=False)
            return self._staged_rows(size)

        def from_rows(pointers: list[Pointer]) -> list[U32]:
            return load_rows(pointers, size)

        if not self.fast_paths:
            return from_rows(staged())
        if address.space is Space.SCRATCH:
            uniform, pointers = self._scratch_dwords(address, size)
            return either(
                uniform, lambda: [p.load(U32, self.lanes) for p in pointers], lambda: from_rows(staged())
            )
        # Reading in place for an inactive lane does no harm.
        rows = self._rows(address, size, writing=False)
        return from_rows(either(rows.found, rows.starts, staged, likely=True))

    def store(self, address: Address, size: int, chosen: Int, dwords: Sequence[U32]) -> None:
        dwords = [dword.spread(self.lanes) for dword in dwords]

        def staged() -> None:
            self.stage(size, dwords)
            self._copy_lanes(address, size, chosen, writing=True)

        if not self.fast_paths:
            staged()
        elif address.space is Space.SCRATCH:
            uniform, pointers = self._scratch_dwords(address, size)

            def directly() -> None:
                for pointer, dword in zip(pointers, dwords, strict=True):
                    pointer.store(dword)

            either(uniform & (chosen == -1), directly, staged)
        else:
            rows = self._rows(address, size, writing=True)
            in_place = rows.found & (chosen == -1)
            starts = either(in_place, rows.starts, lambda: self._staged_rows(size))
            store_runs(lambda lane: starts[lane // ROW], ROW, size, dwords)
            with when(~in_place, likely=False):
                self._copy_lanes(address, size, chosen, writing=True)

    def load_uniform(self, address: U64, dwords: int) -> list[U32]:
        window, size = Window(self.window()), 4 * dwords

        def staged() -> list[Pointer]:
            self.group.low.store(U32(0))
            copy = copy_each_lane(size, False, False, self.lanes)
            first_lane = UNSIGNED[self.lanes](1)
            self._check(
                copy.call(U32, self.state.pointer, self.group.pointer, window.pointer, address, first_lane)
                != 0
            )
            return [self.group.staging]

        in_place = regions.holds(window, address, size, writing=False) & self.fast_paths
        (source,) = either(in_place, lambda: [regions.host_pointer(window, address)], staged, likely=True)
        return [(source + 4 * index).load(U32, volatile=True) for index in range(dwords)]

    def update(
        self, address: Address, kind: type[Int], chosen: Int, change: Callable[[Int, U32], Int]
    ) -> Int:
        size = kind.bits // 8
        self.spill(address)
        for lane in set_bits(chosen):
            low = self.group.low.element_at(U32, lane)
            if address.space is Space.LDS:
                old = self._update_lds(low, kind, lane, change)
            else:
                offset = (
                    low.to(U64) if address.high is None else join(low, self.group.high.element_at(U32, lane))
                )
                where_to = address.base + APERTURES[address.space] + offset
                old = self._update_shared(where_to, kind, lane, change)
            (self.group.staging + lane * size).store(old)
        return self.group.staging.load(kind, self.lanes)

    def _update_lds(self, offset: U32, kind: type[Int], lane: U32, change: Callable[[Int, U32], Int]) -> Int:
        # One thread runs all the waves that share an LDS, so a plain read and write is atomic.
        def inside() -> list[Int]:
            old = (self.group.lds + offset).load(kind)
            (self.group.lds + offset).store(change(old, lane))
            return [old]

        fits = offset.to(U64) + kind.bits // 8 <= self.group.lds_bytes.to(U64)
        return either(fits, inside, lambda: [kind(0)], likely=True)[0]

    def _update_shared(
        self, address: U64, kind: type[Int], lane: U32, change: Callable[[Int, U32], Int]
    ) -> Int:
        size, window = kind.bits // 8, Window(self.window())
        with when(address % size != 0, likely=False):
            self._check(ask(self.group, Request.MISALIGNED, address, size, lane))

        def locate() -> list[Pointer]:
            routine = regions.locate_for_update(size, self.lanes)
            return [
                routine.call(Pointer, self.state.pointer, self.group.pointer, window.pointer, address, lane)
            ]

        known = regions.holds(window, address, size, writing=True)
        (pointer,) = either(known, lambda: [regions.host_pointer(window, address)], locate, likely=True)
        seen = Variable(
            either(pointer.is_null(), lambda: [kind(0)], lambda: [pointer.load(kind, volatile=True)])[0]
        )
        with forever() as loop:
            expected = seen.value
            desired = change(expected, lane)

            def remotely() -> list[Int]:
                self.group.addresses.store(address)
                self._check(ask(self.group, Request.COMPARE_AND_SWAP, expected, desired, size, lane))
                return [self.group.answer.to(kind)]

            (seen.value,) = either(
                pointer.is_null(),
                remotely,
                lambda: [pointer.compare_and_swap(expected, desired)],
                likely=False,
            )
            loop.stop_if(seen.value == expected)
        return seen.value

    def reach(self, address: Address, writing: bool) -> Reach:
        if address.space is Space.LDS:
            return Reach(self.group.lds, I64(0), self.group.lds_bytes.to(I64))
        base, window = address.base, Window(self.window())
        if address.high is not None:
            base += address.high[0].to(U64) << 32
        return Reach(regions.host_pointer(window, base), *regions.offset_range(window, base, 0, writing))

    def _rows(self, address: Address, size: int, writing: bool) -> Runs:
        return Runs(ROWS, address, size, self.lanes, self.reach(address, writing))

    def _scratch_dwords(self, address: Address, size: int) -> tuple[Mask, list[Pointer]]:
        """Whether all lanes access the same whole dwords of their scratch, and where those lie."""
        offset = address.low[0]
        whole = (offset % 4 == 0) & (offset.to(U64) + size <= self.group.scratch_bytes.to(U64)) & (size >= 4)
        first = self.state.scratch + offset * self.lanes
        return whole & every_lane(address.low == offset), [
            first + at * self.lanes for at in range(0, size, 4)
        ]

    def _staged_rows(self, size: int) -> list[Pointer]:
        return [self.group.staging + first * size for first in range(0, self.lanes, ROW)]

    def stage(self, size: int, dwords: Sequence[U32]) -> None:
        store_runs(
            lambda _: self.group.staging, self.lanes, size, [dword.spread(self.lanes) for dword in dwords]
        )

    def staged(self, size: int) -> list[U32]:
        return load_rows(self._staged_rows(size), size)

    def spill(self, address: Address) -> None:
        self.group.low.store(address.low.spread(self.lanes))
        if address.high is not None:
            self.group.high.store(address.high.spread(self.lanes))

    def _copy_lanes(self, address: Address, size: int, chosen: Int, writing: bool) -> None:
        self.spill(address)
        state, group = self.state.pointer, self.group.pointer
        if self.fast_paths and address.space is Space.LDS:
            copied = copy_lds(size, writing, self.lanes).call(U32, state, group, chosen)
        else:
            copy = copy_global if self.fast_paths and address.space is Space.GLOBAL else copy_each_lane
            routine = copy(size, writing, address.high is not None, self.lanes)
            copied = routine.call(
                U32, state, group, self.window(), address.base + APERTURES[address.space], chosen
            )
        self._check(copied != 0)

    def _check(self, succeeded: Mask) -> None:
        with when(~succeeded, likely=False):
            self.fault()
