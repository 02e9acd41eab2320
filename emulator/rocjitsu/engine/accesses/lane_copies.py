"""Routines that copy each lane's bytes between its address and the staging area, where lanes lie in a row.

A routine takes a base, and the lanes' offsets from where `staging.stage_offsets` put them. The offsets of a
`far` access have high halves. It gives 0 after a fault, and else 1.
"""

from collections.abc import Callable

from rocjitsu.engine.abi.requests import Request, ask
from rocjitsu.engine.abi.state import TlbEntry, WaveState, WorkgroupState
from rocjitsu.engine.accesses import regions, tlb
from rocjitsu.engine.accesses.patterns import ROW
from rocjitsu.engine.accesses.prefetching import CACHE_LINE, stride_since_last
from rocjitsu.engine.accesses.staging import staged_offset
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.control import count, either, leave, parameter, set_bits, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U8, U32, U64, UNSIGNED, Int, Mask, Value
from rocjitsu.ir.vectors import concatenate, every_lane, shuffle, unpack_mask
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE


def _load_bytes(pointer: Pointer, size: int) -> Value:
    return pointer.load(UNSIGNED[8 * size]) if size in (1, 2, 4, 8) else pointer.load(U32, size // 4)


def _row_leaders(offsets: U32) -> U32:
    """For each lane, the offset of the first lane in its row."""
    return shuffle(offsets, [lane - lane % ROW for lane in range(offsets.lanes)])


def _copy(memory: Pointer, staged: Pointer, size: int, writing: bool) -> None:
    source, destination = (staged, memory) if writing else (memory, staged)
    destination.store(_load_bytes(source, size))


def _lane_pointer(workgroup: WorkgroupState, origin: Pointer, lane: int) -> Pointer:
    return origin + (workgroup.low_offsets + 4 * lane).load(U32, volatile=True)


def _copy_all_lanes(workgroup: WorkgroupState, origin: Pointer, size: int, writing: bool, lanes: int) -> None:
    def lane_by_lane() -> None:
        if writing or size == 12:
            for lane in range(lanes):
                _copy(_lane_pointer(workgroup, origin, lane), workgroup.staging + lane * size, size, writing)
        else:
            _gather(workgroup, origin, size, lanes)

    def line_by_line() -> None:
        for first in range(0, lanes, together):
            _copy(
                _lane_pointer(workgroup, origin, first), workgroup.staging + first * size, CACHE_LINE, writing
            )

    if size not in (8, 16):
        lane_by_lane()
        return
    # Wide accesses often fill a cache line with fewer lanes than a row.
    offsets, together = workgroup.low_offsets.load(U32, lanes), CACHE_LINE // size
    leaders = shuffle(offsets, [lane - lane % together for lane in range(lanes)])
    fill_lines = every_lane(offsets - leaders == U32.each(lane % together * size for lane in range(lanes)))
    either(fill_lines, line_by_line, lane_by_lane)


def _gather(workgroup: WorkgroupState, origin: Pointer, size: int, lanes: int) -> None:
    def stage(source: Callable[[int], Value]) -> None:
        # The handler will load whole vectors, which is quick only if they were stored whole.
        together = min(CACHE_LINE // size, ROW)
        for first in range(0, lanes, together):
            (workgroup.staging + first * size).store(
                concatenate([source(first + n) for n in range(together)])
            )

    def broadcast() -> None:
        leaders = [
            _load_bytes(_lane_pointer(workgroup, origin, first), size) for first in range(0, lanes, ROW)
        ]
        stage(lambda lane: leaders[lane // ROW])

    offsets = workgroup.low_offsets.load(U32, lanes)
    either(
        every_lane(offsets == _row_leaders(offsets)),
        broadcast,
        lambda: stage(lambda lane: _load_bytes(_lane_pointer(workgroup, origin, lane), size)),
    )


def _copy_within(workgroup: WorkgroupState, origin: Pointer, chosen: Int, size: int, writing: bool) -> None:
    def some() -> None:
        for lane in set_bits(chosen):
            _copy(
                origin + workgroup.low_offsets.element_at(U32, lane),
                workgroup.staging + lane * size,
                size,
                writing,
            )

    either(chosen == -1, lambda: _copy_all_lanes(workgroup, origin, size, writing, chosen.bits), some)


@routine
def copy_lds(size: int, writing: bool, lanes: int) -> None:
    """The fast path for the LDS, which serves if all lanes lie inside it."""
    wave, workgroup, chosen = (
        parameter(Pointer),
        WorkgroupState(parameter(Pointer)),
        parameter(UNSIGNED[lanes]),
    )
    inside = workgroup.low_offsets.load(U32, lanes) <= workgroup.lds_bytes - size
    with when(every_lane(inside | ~unpack_mask(chosen)) & (workgroup.lds_bytes >= size), likely=True):
        _copy_within(workgroup, workgroup.lds, chosen, size, writing)
        leave(U32(1))
    reference = copy_each_lane(size, writing, False, lanes)
    leave(reference.call(U32, wave, workgroup.pointer, workgroup.tlb, U64(LDS_APERTURE), chosen))


@routine
def copy_global(size: int, writing: bool, far: bool, lanes: int) -> None:
    """The fast path for global memory, which serves if all lanes lie in one region."""
    wave, workgroup, entry = (
        parameter(Pointer),
        WorkgroupState(parameter(Pointer)),
        TlbEntry(parameter(Pointer)),
    )
    base, chosen = parameter(U64), parameter(UNSIGNED[lanes])
    with when(chosen == 0):
        leave(U32(1))
    first, shared_base, fits = chosen.trailing_zeros().to(U32), base, Mask(True)
    if far:
        high = workgroup.high_offsets.element_at(U32, first)
        shared_base, fits = base + (high.to(U64) << 32), workgroup.high_offsets.load(U32, lanes) == high
    tlb.refill_on_miss(
        workgroup, entry, shared_base + workgroup.low_offsets.element_at(U32, first).to(U64), lanes
    )
    lowest, highest = tlb.offset_range(entry, shared_base, size, writing)
    fits &= workgroup.low_offsets.load(U32, lanes) - lowest.to(U32) <= (highest - lowest).to(U32)
    with when(every_lane(fits | ~unpack_mask(chosen)) & (lowest <= highest), likely=True):
        origin = tlb.host_pointer(entry, shared_base)
        _copy_within(workgroup, origin, chosen, size, writing)
        if not writing:
            lead = workgroup.low_offsets.element_at(U32, first)
            stride, is_likely = stride_since_last(WaveState(wave), workgroup, entry, origin + lead)
            with when(is_likely):
                for lane in range(0, lanes, min(max(CACHE_LINE // size, 1), 4)):
                    (origin + stride + workgroup.low_offsets.element_at(U32, lane)).prefetch()
        leave(U32(1))
    leave(
        copy_each_lane(size, writing, far, lanes).call(
            U32, wave, workgroup.pointer, entry.pointer, base, chosen
        )
    )


@routine
def copy_each_lane(size: int, writing: bool, far: bool, lanes: int) -> None:
    """The reference path: every lane by itself, wherever its address leads."""
    wave, workgroup = WaveState(parameter(Pointer)), WorkgroupState(parameter(Pointer))
    entry, base, chosen = TlbEntry(parameter(Pointer)), parameter(U64), parameter(UNSIGNED[lanes])
    left_to_python = Variable(U64(0))
    for lane in set_bits(chosen):
        address = base + staged_offset(workgroup, lane, far)
        (copied,) = _copy_lane(wave, workgroup, entry, address, lane, size, writing, lanes)
        (workgroup.addresses + lane * 8).store(address)
        left_to_python.value |= (~copied).to(U64) << lane
    with when(left_to_python.value != 0):
        leave(ask(workgroup, Request.WRITE if writing else Request.READ, left_to_python.value, size).to(U32))
    leave(U32(1))


def _copy_lane(
    wave: WaveState,
    workgroup: WorkgroupState,
    entry: TlbEntry,
    address: U64,
    lane: U32,
    size: int,
    writing: bool,
    lanes: int,
) -> list[Mask]:
    """Copy the bytes of one lane, and give whether that was possible without Python."""
    staged, offset, piece = workgroup.staging + lane * size, address.to(U32), min(size, 4)

    def in_scratch() -> list[Mask]:
        def by(step: int) -> None:
            for position in count(size, step):
                _copy(
                    regions.scratch_pointer(wave, offset + position, lane, lanes),
                    staged + position,
                    step,
                    writing,
                )

        inside = offset.to(U64) + size <= workgroup.scratch_bytes.to(U64)
        with when(inside):
            either(offset % piece == 0, lambda: by(piece), lambda: by(1))
        return [inside]

    def in_lds() -> list[Mask]:
        # Past the end of the LDS, a read gives zero and a write is dropped.
        for position in count(size, piece):
            if not writing:
                (staged + position).store(U8(0).spread(piece))
            with when(offset.to(U64) + position.to(U64) + piece <= workgroup.lds_bytes.to(U64)):
                _copy(workgroup.lds + offset + position, staged + position, piece, writing)
        return [Mask(True)]

    def in_a_region() -> list[Mask]:
        tlb.refill_on_miss(workgroup, entry, address, lanes)
        inside = tlb.hits(entry, address, size, writing)
        with when(inside):
            _copy(tlb.host_pointer(entry, address), staged, size, writing)
        return [inside]

    def elsewhere() -> list[Mask]:
        return either(regions.in_aperture(address, LDS_APERTURE), in_lds, in_a_region)

    return either(regions.in_aperture(address, SCRATCH_APERTURE), in_scratch, elsewhere)
