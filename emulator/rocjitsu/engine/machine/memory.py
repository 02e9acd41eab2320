"""How a machine reaches global memory, the LDS and scratch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import TlbEntry
from rocjitsu.engine.accesses import tlb
from rocjitsu.engine.accesses.atomics import AtomicAccess, AtomicChange
from rocjitsu.engine.accesses.lane_copies import copy_each_lane, copy_global, copy_lds
from rocjitsu.engine.accesses.patterns import ROW, ROWS
from rocjitsu.engine.accesses.regions import flat_base
from rocjitsu.engine.accesses.run_copies import load_rows, store_runs
from rocjitsu.engine.accesses.runs import Bounds, Runs
from rocjitsu.engine.accesses.staging import stage_data, stage_offsets, staged_rows
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.ir.control import either, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I64, U32, U64, UNSIGNED, Int, Mask
from rocjitsu.ir.vectors import every_lane
from rocjitsu.isa.semantics.wave import Address
from rocjitsu.isa.traits import Space


class MemoryPort(ABC):
    """The memory accesses of one instruction. `Wave` says what each method does."""

    @abstractmethod
    def load(self, address: Address, size: int, lanes: Int) -> list[U32]: ...

    @abstractmethod
    def load_uniform(self, address: U64, dwords: int) -> list[U32]: ...

    @abstractmethod
    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None: ...

    @abstractmethod
    def update(self, address: Address, kind: type[Int], lanes: Int, change: AtomicChange) -> Int: ...


class GeneralMemory(MemoryPort):
    """Makes any access.

    Lanes that follow each other in memory are read and written in place, a row at a time. Any other
    pattern goes through the staging area, by a routine that all handlers share.
    """

    def __init__(
        self,
        form: OpForm,
        frame: HandlerFrame,
        entry_of: Callable[[HandlerFrame], TlbEntry],
        fault: Callable[[], None],
    ) -> None:
        """`entry_of` chooses the instruction's TLB entry, and `fault` emits the exit after a bad access."""
        self._frame, self._wave, self._workgroup = frame, frame.wave, frame.workgroup
        self._lanes, self._fast_paths = form.config.lanes, form.config.fast_paths
        self._entry_of, self._fault = entry_of, fault

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        def staged() -> list[Pointer]:
            self._copy_lanes(address, size, lanes, writing=False)
            return staged_rows(self._workgroup, size, self._lanes)

        if not self._fast_paths:
            return load_rows(staged(), size)
        if address.space is Space.SCRATCH:
            uniform, pointers = self._scratch_dwords(address, size)
            return either(
                uniform,
                lambda: [pointer.load(U32, self._lanes) for pointer in pointers],
                lambda: load_rows(staged(), size),
            )
        # Reading in place for an inactive lane does no harm.
        rows = self._rows(address, size, writing=False)
        return load_rows(either(rows.found, rows.starts, staged, likely=True), size)

    def load_uniform(self, address: U64, dwords: int) -> list[U32]:
        entry, size = self._tlb_entry(), 4 * dwords

        def staged() -> list[Pointer]:
            self._workgroup.low_offsets.store(U32(0))
            copy, first_lane = copy_each_lane(size, False, False, self._lanes), UNSIGNED[self._lanes](1)
            wave, workgroup = self._wave.pointer, self._workgroup.pointer
            self._fault_unless(copy.call(U32, wave, workgroup, entry.pointer, address, first_lane) != 0)
            return [self._workgroup.staging]

        in_place = tlb.hits(entry, address, size, writing=False) & self._fast_paths
        (source,) = either(in_place, lambda: [tlb.host_pointer(entry, address)], staged, likely=True)
        return [(source + 4 * index).load(U32, volatile=True) for index in range(dwords)]

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        dwords = [dword.spread(self._lanes) for dword in dwords]

        def staged() -> None:
            stage_data(self._workgroup, size, dwords, self._lanes)
            self._copy_lanes(address, size, lanes, writing=True)

        if not self._fast_paths:
            staged()
        elif address.space is Space.SCRATCH:
            uniform, pointers = self._scratch_dwords(address, size)

            def directly() -> None:
                for pointer, dword in zip(pointers, dwords, strict=True):
                    pointer.store(dword)

            either(uniform & (lanes == -1), directly, staged)
        else:
            rows = self._rows(address, size, writing=True)
            in_place = rows.found & (lanes == -1)
            starts = either(in_place, rows.starts, lambda: staged_rows(self._workgroup, size, self._lanes))
            store_runs(lambda lane: starts[lane // ROW], ROW, size, dwords)
            with when(~in_place, likely=False):
                self._copy_lanes(address, size, lanes, writing=True)

    def update(self, address: Address, kind: type[Int], lanes: Int, change: AtomicChange) -> Int:
        stage_offsets(self._workgroup, address, self._lanes)
        atomic = AtomicAccess(self._frame, address, kind, lanes, change, self._fast_paths)
        if address.space is Space.LDS:
            return atomic.update_lds()
        return atomic.update_shared(self._tlb_entry(), self._fault_unless)

    def _tlb_entry(self) -> TlbEntry:
        return self._entry_of(self._frame)

    def _bounds(self, address: Address, writing: bool) -> Bounds:
        if address.space is Space.LDS:
            return Bounds(self._workgroup.lds, I64(0), self._workgroup.lds_bytes.to(I64))
        base, entry = address.base, self._tlb_entry()
        if address.high is not None:
            base += address.high[0].to(U64) << 32
        return Bounds(tlb.host_pointer(entry, base), *tlb.offset_range(entry, base, 0, writing))

    def _rows(self, address: Address, size: int, writing: bool) -> Runs:
        return Runs(ROWS, address, size, self._lanes, self._bounds(address, writing))

    def _scratch_dwords(self, address: Address, size: int) -> tuple[Mask, list[Pointer]]:
        """Whether all lanes access the same whole dwords of their scratch, and where those lie."""
        offset = address.low[0]
        is_whole = offset % 4 == 0
        is_whole &= offset.to(U64) + size <= self._workgroup.scratch_bytes.to(U64)
        is_whole &= size >= 4
        first = self._wave.scratch + offset * self._lanes
        is_uniform = is_whole & every_lane(address.low == offset)
        return is_uniform, [first + at * self._lanes for at in range(0, size, 4)]

    def _copy_lanes(self, address: Address, size: int, lanes: Int, writing: bool) -> None:
        stage_offsets(self._workgroup, address, self._lanes)
        wave, workgroup = self._wave.pointer, self._workgroup.pointer
        if self._fast_paths and address.space is Space.LDS:
            copied = copy_lds(size, writing, self._lanes).call(U32, wave, workgroup, lanes)
        else:
            copy = copy_global if self._fast_paths and address.space is Space.GLOBAL else copy_each_lane
            routine = copy(size, writing, address.high is not None, self._lanes)
            copied = routine.call(U32, wave, workgroup, self._tlb_entry().pointer, flat_base(address), lanes)
        self._fault_unless(copied != 0)

    def _fault_unless(self, succeeded: Mask) -> None:
        with when(~succeeded, likely=False):
            self._fault()
