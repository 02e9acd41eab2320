"""Routines that copy each lane's bytes between its address and the staging area, where lanes lie in a row.

They take a base, and each lane's offset from `GroupState.low` and, if they are `far`, `GroupState.high`.
They give 0 after a fault.
"""

from collections.abc import Callable

from rocjitsu.engine.handlers import regions
from rocjitsu.engine.handlers.prefetching import LINE, step_since_last
from rocjitsu.engine.handlers.requests import ask
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.patterns import ROW
from rocjitsu.engine.state import GroupState, Request, WaveState, Window
from rocjitsu.ir.control import count, either, leave, parameter, set_bits, when
from rocjitsu.ir.memory import Pointer, Variable
from rocjitsu.ir.values import U8, U32, U64, UNSIGNED, Int, Mask, Value
from rocjitsu.ir.vectors import concatenate, every_lane, join, shuffle, unpack_mask
from rocjitsu.isa.apertures import LDS_APERTURE, SCRATCH_APERTURE


def load_bytes(pointer: Pointer, size: int) -> Value:
    return pointer.load(UNSIGNED[8 * size]) if size in (1, 2, 4, 8) else pointer.load(U32, size // 4)


def row_leaders(offsets: U32) -> U32:
    """For each lane, the offset of the first lane in its row."""
    return shuffle(offsets, [lane - lane % ROW for lane in range(offsets.lanes)])


def _copy(memory: Pointer, staged: Pointer, size: int, writing: bool) -> None:
    source, destination = (staged, memory) if writing else (memory, staged)
    destination.store(load_bytes(source, size))


def _place(group: GroupState, origin: Pointer, lane: int) -> Pointer:
    return origin + (group.low + 4 * lane).load(U32, volatile=True)


def _copy_all_lanes(group: GroupState, origin: Pointer, size: int, writing: bool, lanes: int) -> None:
    def lane_by_lane() -> None:
        if writing or size == 12:
            for lane in range(lanes):
                _copy(_place(group, origin, lane), group.staging + lane * size, size, writing)
        else:
            _gather(group, origin, size, lanes)

    def line_by_line() -> None:
        for first in range(0, lanes, together):
            _copy(_place(group, origin, first), group.staging + first * size, LINE, writing)

    if size not in (8, 16):
        lane_by_lane()
        return
    # Wide accesses often fill a cache line with fewer lanes than a row.
    offsets, together = group.low.load(U32, lanes), LINE // size
    leaders = shuffle(offsets, [lane - lane % together for lane in range(lanes)])
    fill_lines = every_lane(offsets - leaders == U32.each(lane % together * size for lane in range(lanes)))
    either(fill_lines, line_by_line, lane_by_lane)


def _gather(group: GroupState, origin: Pointer, size: int, lanes: int) -> None:
    def stage(source: Callable[[int], Value]) -> None:
        # The handler will load whole vectors, which is quick only if they were stored whole.
        together = min(LINE // size, ROW)
        for first in range(0, lanes, together):
            (group.staging + first * size).store(concatenate([source(first + n) for n in range(together)]))

    def broadcast() -> None:
        leaders = [load_bytes(_place(group, origin, first), size) for first in range(0, lanes, ROW)]
        stage(lambda lane: leaders[lane // ROW])

    offsets = group.low.load(U32, lanes)
    either(
        every_lane(offsets == row_leaders(offsets)),
        broadcast,
        lambda: stage(lambda lane: load_bytes(_place(group, origin, lane), size)),
    )


def _copy_within(group: GroupState, origin: Pointer, chosen: Int, size: int, writing: bool) -> None:
    def some() -> None:
        for lane in set_bits(chosen):
            _copy(origin + group.low.element_at(U32, lane), group.staging + lane * size, size, writing)

    either(chosen == -1, lambda: _copy_all_lanes(group, origin, size, writing, chosen.bits), some)


@routine
def copy_lds(size: int, writing: bool, lanes: int) -> None:
    state, group, chosen = parameter(Pointer), GroupState(parameter(Pointer)), parameter(UNSIGNED[lanes])
    inside = group.low.load(U32, lanes) <= group.lds_bytes - size
    with when(every_lane(inside | ~unpack_mask(chosen)) & (group.lds_bytes >= size), likely=True):
        _copy_within(group, group.lds, chosen, size, writing)
        leave(U32(1))
    plain = copy_each_lane(size, writing, False, lanes)
    leave(plain.call(U32, state, group.pointer, group.windows, U64(LDS_APERTURE), chosen))


@routine
def copy_global(size: int, writing: bool, far: bool, lanes: int) -> None:
    """Quick if all lanes lie in one region."""
    state, group, window = parameter(Pointer), GroupState(parameter(Pointer)), Window(parameter(Pointer))
    base, chosen = parameter(U64), parameter(UNSIGNED[lanes])
    with when(chosen == 0):
        leave(U32(1))
    first, shared_base, fits = chosen.trailing_zeros().to(U32), base, Mask(True)
    if far:
        high = group.high.element_at(U32, first)
        shared_base, fits = base + (high.to(U64) << 32), group.high.load(U32, lanes) == high
    regions.aim_unless_it_holds(group, window, shared_base + group.low.element_at(U32, first).to(U64), lanes)
    lowest, highest = regions.offset_range(window, shared_base, size, writing)
    fits &= group.low.load(U32, lanes) - lowest.to(U32) <= (highest - lowest).to(U32)
    with when(every_lane(fits | ~unpack_mask(chosen)) & (lowest <= highest), likely=True):
        origin = regions.host_pointer(window, shared_base)
        _copy_within(group, origin, chosen, size, writing)
        if not writing:
            lead = group.low.element_at(U32, first)
            step, is_likely = step_since_last(WaveState(state), group, window, origin + lead)
            with when(is_likely):
                for lane in range(0, lanes, min(max(LINE // size, 1), 4)):
                    (origin + step + group.low.element_at(U32, lane)).prefetch()
        leave(U32(1))
    leave(
        copy_each_lane(size, writing, far, lanes).call(
            U32, state, group.pointer, window.pointer, base, chosen
        )
    )


@routine
def copy_each_lane(size: int, writing: bool, far: bool, lanes: int) -> None:
    """The plain definition: every lane by itself, wherever its address leads."""
    state, group = WaveState(parameter(Pointer)), GroupState(parameter(Pointer))
    window, base, chosen = Window(parameter(Pointer)), parameter(U64), parameter(UNSIGNED[lanes])
    left_to_python = Variable(U64(0))
    for lane in set_bits(chosen):
        low = group.low.element_at(U32, lane)
        address = base + (join(low, group.high.element_at(U32, lane)) if far else low.to(U64))
        (copied,) = _copy_lane(state, group, window, address, lane, size, writing, lanes)
        (group.addresses + lane * 8).store(address)
        left_to_python.value |= (~copied).to(U64) << lane
    with when(left_to_python.value != 0):
        leave(ask(group, Request.WRITE if writing else Request.READ, left_to_python.value, size).to(U32))
    leave(U32(1))


def _copy_lane(
    state: WaveState,
    group: GroupState,
    window: Window,
    address: U64,
    lane: U32,
    size: int,
    writing: bool,
    lanes: int,
) -> list[Mask]:
    staged, offset, piece = group.staging + lane * size, address.to(U32), min(size, 4)

    def in_scratch() -> list[Mask]:
        def by(step: int) -> None:
            for position in count(size, step):
                _copy(
                    regions.scratch_pointer(state, offset + position, lane, lanes),
                    staged + position,
                    step,
                    writing,
                )

        inside = offset.to(U64) + size <= group.scratch_bytes.to(U64)
        with when(inside):
            either(offset % piece == 0, lambda: by(piece), lambda: by(1))
        return [inside]

    def in_lds() -> list[Mask]:
        # Past the end of the LDS, a read gives zero and a write is dropped.
        for position in count(size, piece):
            if not writing:
                (staged + position).store(U8(0).spread(piece))
            with when(offset.to(U64) + position.to(U64) + piece <= group.lds_bytes.to(U64)):
                _copy(group.lds + offset + position, staged + position, piece, writing)
        return [Mask(True)]

    def in_a_region() -> list[Mask]:
        regions.aim_unless_it_holds(group, window, address, lanes)
        inside = regions.holds(window, address, size, writing)
        with when(inside):
            _copy(regions.host_pointer(window, address), staged, size, writing)
        return [inside]

    def elsewhere() -> list[Mask]:
        return either(regions.in_aperture(address, LDS_APERTURE), in_lds, in_a_region)

    return either(regions.in_aperture(address, SCRATCH_APERTURE), in_scratch, elsewhere)
