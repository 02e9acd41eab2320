"""The accesses of a trace. Each has the one way that its profile suggests, behind guards."""

from collections.abc import Sequence
from copy import copy
from functools import partial, reduce

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import MAX_LDS_BYTES
from rocjitsu.engine.accesses import tlb
from rocjitsu.engine.accesses.patterns import ROW, SCATTERED, Pattern
from rocjitsu.engine.accesses.prefetching import prefetch_ahead
from rocjitsu.engine.accesses.run_copies import (
    load_runs,
    pattern_for_storing,
    reorders_lanes,
    store_chosen_to_rows,
    store_runs,
    store_to_runs,
)
from rocjitsu.engine.accesses.runs import FEW_RUNS, Bounds, MaskedRuns, Runs
from rocjitsu.engine.machine.memory import GeneralMemory
from rocjitsu.engine.traces.transaction import Transaction
from rocjitsu.engine.traces.tree import Masking, Step
from rocjitsu.ir.bit_logic import is_full
from rocjitsu.ir.control import set_bits
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, I64, U32, U64, UNSIGNED, Int, where
from rocjitsu.ir.vectors import all_zero, concatenate, every_lane, has_mask_registers, opaque, unpack_mask
from rocjitsu.isa.semantics.wave import Address
from rocjitsu.isa.traits import Space


class TransactionMemory(GeneralMemory):
    """Loads at once, and stores when the transaction commits."""

    def __init__(self, step: Step, frame: HandlerFrame, transaction: Transaction) -> None:
        super().__init__(step.form, frame, tlb.assigned_entry, transaction.miss)
        self._transaction, self._guard = transaction, transaction.guard
        self._pattern, self._masking = step.form.pattern or SCATTERED, step.masking
        self._is_postponed = step.has_postponed_loads

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        self._transaction.is_fresh, lanes = False, self._expected(lanes)
        if address.space is Space.SCRATCH:
            return self._load_scratch(address, size, lanes)
        runs = self._runs(address, size, lanes, self._pattern, writing=False)
        dwords = _load(runs, size, is_shared=address.space is Space.GLOBAL)
        if self._is_postponed:
            self._transaction.registers.may_postpone(dwords, partial(_load_again, runs, size))
        return dwords

    def load_uniform(self, address: U64, dwords: int) -> list[U32]:
        self._transaction.is_fresh, entry = False, self._tlb_entry()
        self._guard(tlb.hits(entry, address, 4 * dwords, writing=False))
        source = tlb.host_pointer(entry, address)
        return [(source + 4 * index).load(U32, volatile=True) for index in range(dwords)]

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        self._transaction.is_fresh, lanes = False, self._expected(lanes)
        if address.space is Space.SCRATCH:
            self._store_scratch(address, size, lanes, dwords)
            return
        pattern = self._storable_pattern(size, is_full(lanes))
        runs = self._runs(address, size, lanes, pattern, writing=True)
        if pattern == SCATTERED:
            self._transaction.defer(partial(_scatter, runs, size, dwords, lanes))
        elif not is_full(lanes):
            self._transaction.defer(lambda: store_chosen_to_rows(runs, size, dwords, unpack_mask(lanes)))
        else:
            if reorders_lanes(pattern):
                self._guard(runs.lie_apart())
            self._transaction.defer(partial(store_to_runs, runs, size, dwords))

    def _expected(self, lanes: Int) -> Int:
        """The lanes that take part, as a constant if they are expected to be all."""
        if is_full(lanes) or self._masking is Masking.NONE:
            self._guard(lanes == -1)
            return type(lanes)(-1)
        return lanes

    def _storable_pattern(self, size: int, has_all_lanes: bool) -> Pattern:
        if has_all_lanes:
            return pattern_for_storing(self._pattern, size)
        neighbours = self._pattern.among_neighbours()
        has_masked_store = size >= 4 or has_mask_registers()
        return neighbours if neighbours.length >= ROW and has_masked_store else SCATTERED

    def _runs(self, address: Address, size: int, lanes: Int, pattern: Pattern, writing: bool) -> Runs:
        is_regular = is_full(lanes) or self._masking is Masking.IN_PATTERN
        if is_regular and address.space is Space.LDS and len(pattern.leaders(self._lanes)) <= FEW_RUNS:
            runs = self._lds_runs(address, size, pattern)
        elif is_regular:
            runs = Runs(pattern, address, size, self._lanes, self._bounds(address, writing))
        else:
            address = self._with_one_high_half(address, lanes)
            bounds = self._bounds(address, writing)
            if len(pattern.leaders(self._lanes)) <= FEW_RUNS:
                runs = MaskedRuns(pattern, address, size, lanes, bounds, spare=self._workgroup.staging)
            else:
                runs = self._runs_of_single_lanes(address, size, lanes, bounds)
        self._guarded(runs)
        if address.space is Space.GLOBAL:
            prefetch_ahead(self._wave, self._workgroup, self._tlb_entry(), runs, writing)
        return runs

    def _lds_runs(self, address: Address, size: int, pattern: Pattern) -> Runs:
        """An unrolled loop has many accesses that differ only in their constant offsets."""
        own, shared = address.terms or (address.low, U32(0))
        extent = shared.view(I32).to(I64) + pattern.span(size)
        runs = Runs(
            pattern, address, size, self._lanes, Bounds(self._workgroup.lds, I64(0), extent + MAX_LDS_BYTES)
        )
        last = reduce(I64.max, (runs.offsets[leader].to(I64) for leader in runs.leaders))
        self._transaction.guard_lds(f"{own.ir} {runs.leaders}", last, extent)
        return runs

    def _guarded(self, runs: Runs) -> Runs:
        self._guard(runs.found)
        runs.keep_offsets_at(Pointer.to_stack(4 * self._lanes))
        return runs

    def _with_one_high_half(self, address: Address, lanes: Int) -> Address:
        if address.high is None:
            return address
        # With no lane to go by, any address in the entry's region will do.
        high = address.high[lanes.trailing_zeros() % self._lanes]
        self._guard(all_zero(where(unpack_mask(lanes), address.high ^ high, 0)))
        return address._replace(high=where(lanes != 0, high, (self._tlb_entry().start >> 32).to(U32)))

    def _runs_of_single_lanes(self, address: Address, size: int, lanes: Int, bounds: Bounds) -> Runs:
        """A run for each lane. Those that take no part are sent to the lowest offset that is in bounds."""
        offsets = where(unpack_mask(lanes), address.low, bounds.start.to(U32))
        return Runs(SCATTERED, address._replace(low=offsets, terms=None), size, self._lanes, bounds)

    # Scratch interleaves the lanes dword by dword.

    def _is_uniform(self, size: int) -> bool:
        """Whether all lanes are expected to access the same whole dwords."""
        return size >= 4 and 1 << len(self._pattern.ignored) == self._lanes

    def _load_scratch(self, address: Address, size: int, lanes: Int) -> list[U32]:
        if self._is_uniform(size):
            return [row.load(U32, self._lanes) for row in self._scratch_rows(address, size, lanes)]
        places = self._scratch_places(address, size, lanes)
        return [dword for runs in places for dword in _load(runs, min(size, 4), is_shared=False)]

    def _store_scratch(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        def blend(row: Pointer, dword: U32) -> None:
            dword = dword.spread(self._lanes)
            row.store(
                dword if is_full(lanes) else where(unpack_mask(lanes), dword, row.load(U32, self._lanes))
            )

        if self._is_uniform(size):
            for row, dword in zip(self._scratch_rows(address, size, lanes), dwords, strict=True):
                self._transaction.defer(partial(blend, row, dword))
        else:
            for runs, dword in zip(self._scratch_places(address, size, lanes), dwords, strict=True):
                self._transaction.defer(partial(_scatter, runs, min(size, 4), [dword], lanes))

    def _scratch_rows(self, address: Address, size: int, lanes: Int) -> list[Pointer]:
        """Where whole dwords lie that every lane has at the same offset."""
        offset = address.low[lanes.trailing_zeros() % self._lanes]
        is_uniform, rows = self._scratch_dwords(address._replace(low=offset), size)
        self._guard(is_uniform & every_lane((address.low == offset) | ~unpack_mask(lanes)))
        return rows

    def _scratch_places(self, address: Address, size: int, lanes: Int) -> list[Runs]:
        """The runs of each dword of an aligned access."""
        offsets, piece = where(unpack_mask(lanes), address.low, 0), min(size, 4)
        limit = self._workgroup.scratch_bytes
        self._guard(every_lane((offsets % piece == 0) & (offsets <= limit - size)) & (limit >= size))
        places = (offsets & ~3) * self._lanes + U32.each(range(0, 4 * self._lanes, 4)) + offsets % 4
        interleaved = address._replace(low=places, terms=None)
        everywhere = [
            Bounds(self._wave.scratch + at * self._lanes, I64(0), I64(1 << 32)) for at in range(0, size, 4)
        ]
        return [self._guarded(Runs(SCATTERED, interleaved, piece, self._lanes, each)) for each in everywhere]


def _load(runs: Runs, size: int, is_shared: bool) -> list[U32]:
    return [concatenate(parts) for parts in zip(*load_runs(runs, size, is_shared), strict=True)]


def _load_again(runs: Runs, size: int) -> list[U32]:
    """Load from the LDS, in a way that LLVM cannot merge with the first load."""
    again = copy(runs)
    again.origin += opaque(I64(0))
    return _load(again, size, is_shared=False)


def _scatter(runs: Runs, size: int, dwords: Sequence[U32], chosen: Int) -> None:
    """Store lane after lane, in a loop."""
    staged = Pointer.to_stack(size * chosen.bits)
    store_runs(lambda _: staged, chosen.bits, size, [dword.spread(chosen.bits) for dword in dwords])
    for lane in set_bits(chosen):
        source = staged + lane * size
        data = source.load(UNSIGNED[8 * size]) if size <= 8 else source.load(U32, size // 4)
        runs.start_of_lane(lane).store(data, volatile=True)
