"""Takes an access apart into the bytes that each have a cell."""

from rocjitsu.checks.races import read_log
from rocjitsu.checks.races.cells import Visitor
from rocjitsu.checks.races.history import RECENT_READS, Kind, Notes
from rocjitsu.checks.sites import SITE
from rocjitsu.engine.instrumentation import SCRATCH_BUFFER, PassedAccess, in_aperture, routine
from rocjitsu.ir.control import count, either, leave, set_bits, when
from rocjitsu.ir.memory import Variable
from rocjitsu.ir.values import U8, U32, U64, Int, Mask
from rocjitsu.ir.vectors import every_lane, join, pack_mask
from rocjitsu.isa.apertures import LDS_APERTURE

_ROW = 16  # lanes
_LONGEST_RUN = 64  # bytes that are visited together


def _visit_rows(access: PassedAccess, visitor: Visitor, chosen: Int) -> Int:
    """The shortcut for lanes that follow each other in memory. Give the lanes that are left."""
    size, left = access.shape.size, Variable(chosen)
    together = min(_ROW, 1 << (_LONGEST_RUN // size).bit_length() - 1)
    for first in count(access.shape.lanes, together):
        lows, row = (
            (access.low_offsets + first * 4).load(U32, together),
            type(chosen)((1 << together) - 1) << first,
        )
        in_a_row = lows.to(U64) == lows[0].to(U64) + U64.each(lane * size for lane in range(together))
        if access.shape.far:
            highs = (access.high_offsets + first * 4).load(U32, together)
            in_a_row &= highs == highs[0]
        with when(every_lane(in_a_row) & (chosen & row == row)):
            is_done = visitor.visit_together(access.address(first), access.staged(first), together * size)
            with when(is_done):
                left.value &= ~row
    return left.value


def _visit_lane(access: PassedAccess, visitor: Visitor, lane: U32, fast_paths: bool) -> None:
    size, address, staged = access.shape.size, access.address(lane), access.staged(lane)

    def by(step: int) -> None:
        for at in count(size, step):
            visitor.visit(lane, address + at.to(U64), staged + at, step)

    is_done = visitor.visit_together(address, staged, size) if fast_paths and size > 4 else Mask(False)
    with when(~is_done):
        either(address % min(size, 4) == 0, lambda: by(min(size, 4)), lambda: by(1), likely=True)


def _visit(access: PassedAccess, chosen: Int, kind: Kind, in_lds: bool, fast_paths: bool) -> None:
    visitor = Visitor(access.frame, kind, in_lds)
    if fast_paths and access.shape.size <= _LONGEST_RUN // 4:
        chosen = _visit_rows(access, visitor, chosen)
    for lane in set_bits(chosen):
        _visit_lane(access, visitor, lane, fast_paths)
    visitor.report(access.shape.size)


def _notice_guesses(access: PassedAccess, kind: Kind, lane: U32) -> None:
    """Compilers start a loop of compare-and-swap with a plain load, which may lose any race."""
    notes = Notes(access.frame.plugin_state)
    own = notes.wave(access.frame.wave_index)
    if kind is Kind.READ:
        slot = own.reads % RECENT_READS
        own.reads += 1
        (own.recent_addresses + slot * 8).store(access.address(lane))
        (own.recent_sites + slot * 4).store(access.frame.field(SITE))
    elif kind is Kind.ATOMIC_EXCHANGE:
        for slot in set_bits(pack_mask(own.recent_addresses.load(U64, RECENT_READS) == access.address(lane))):
            (notes.guesses + own.recent_sites.element_at(U32, slot)).store(U8(1))


@routine
def examine(
    shape: tuple[int, bool, int], kind: int, may_be_lds: bool, may_be_global: bool, fast_paths: bool
) -> None:
    """Give whether the access was to global memory."""
    access = PassedAccess.parameters(shape)
    notes, lanes = Notes(access.frame.plugin_state), access.shape.lanes
    in_lds = in_global = access.chosen
    if may_be_global:  # or scratch, which is each lane's own
        lows = access.low_offsets.load(U32, lanes)
        addresses = (
            join(lows, access.high_offsets.load(U32, lanes)) if access.shape.far else lows.to(U64)
        ) + access.base
        in_lds &= pack_mask(in_aperture(addresses, LDS_APERTURE))
        in_global &= pack_mask(addresses < SCRATCH_BUFFER)
    with when((in_lds | in_global) != 0):
        _notice_guesses(access, Kind(kind), (in_lds | in_global).trailing_zeros().to(U32))
    if may_be_lds:
        in_lds &= pack_mask(
            access.low_offsets.load(U32, lanes) + access.base.to(U32) < access.frame.lds_bytes
        )  # or it is dropped
        with when(in_lds != 0):
            passed = notes.wave(access.frame.wave_index).passed
            with when(passed > notes.epoch):
                read_log.begin_epoch(notes, passed)
            with when(~read_log.is_logged(access, in_lds, Kind(kind)) if fast_paths else Mask(True)):
                _visit(access, in_lds, Kind(kind), True, fast_paths)
    if may_be_global:
        with when(in_global != 0):
            _visit(access, in_global, Kind(kind), False, fast_paths)
            leave(U32(1))
    leave(U32(0))
