"""Data-parallel primitives: a first source that comes from another lane.

See the CDNA5 manual, section 7.9 (Cross-Lane and Data Parallel Processing), and chapters 12 and 13 of the
CDNA4 manual.
"""

from collections.abc import Callable

from rocjitsu.ir.values import Int, IntT, where
from rocjitsu.ir.vectors import pack_mask, shuffle, unpack_mask
from rocjitsu.isa.semantics.wave import Unsupported, Wave

ROW = 16
_BANK = 4


def _in_row(lane: int, position: int) -> int | None:
    return lane - lane % ROW + position if 0 <= position < ROW else None


# For each range of `dpp_ctrl`: the lane that a lane reads, given the control's distance into the range.
_PATTERNS: dict[range, Callable[[int, int], int | None]] = {
    range(0x100): lambda lane, n: (lane & ~3) | ((n >> (2 * (lane & 3))) & 3),  # quad_perm
    range(0x100, 0x110): lambda lane, n: _in_row(lane, lane % ROW + n),  # row_shl
    range(0x110, 0x120): lambda lane, n: _in_row(lane, lane % ROW - n),  # row_shr
    range(0x120, 0x130): lambda lane, n: _in_row(lane, (lane - n) % ROW),  # row_ror
    range(0x130, 0x131): lambda lane, _: lane + 1 if lane < 63 else None,  # wave_shl
    range(0x134, 0x135): lambda lane, _: (lane + 1) % 64,  # wave_rol
    range(0x138, 0x139): lambda lane, _: lane - 1 if lane else None,  # wave_shr
    range(0x13C, 0x13D): lambda lane, _: (lane - 1) % 64,  # wave_ror
    range(0x140, 0x141): lambda lane, _: lane ^ 15,  # row_mirror
    range(0x141, 0x142): lambda lane, _: lane ^ 7,  # row_half_mirror
    range(0x142, 0x143): lambda lane, _: lane - lane % ROW - 1 if lane >= ROW else None,  # row_bcast:15
    range(0x143, 0x144): lambda lane, _: 31 if lane >= 32 else None,  # row_bcast:31
    range(0x150, 0x160): _in_row,  # row_newbcast, row_share
    range(0x160, 0x170): lambda lane, n: lane ^ n,  # row_xmask
}


def _sources(wave: Wave) -> list[int | None]:
    """The lane that each lane reads, or None where that would be out of range."""
    if wave.extension == "dpp8":
        return [(lane & ~7) | ((wave.modifier("dpp8") >> (3 * (lane & 7))) & 7) for lane in range(wave.lanes)]
    control = wave.modifier("dpp_ctrl")
    for controls, pattern in _PATTERNS.items():
        if control in controls:
            return [pattern(lane, control - controls.start) for lane in range(wave.lanes)]
    raise Unsupported(f"with dpp_ctrl {control:#x}")


def _lanes_with_a_source(wave: Wave) -> Int:
    """The lanes whose source is in range and can be fetched."""
    sources = _sources(wave)
    in_range = sum(1 << lane for lane, source in enumerate(sources) if source is not None)
    if wave.modifier("fi"):  # inactive lanes are fetched too
        return wave.mask_type(in_range)
    activity = where(wave.active, wave.lane.of(1), 0)
    return pack_mask(shuffle(activity, [source or 0 for source in sources]) != 0) & in_range


def move(wave: Wave, value: IntT) -> IntT:
    """The value that each lane fetches from another."""
    moved = shuffle(value.spread(wave.lanes), [source or 0 for source in _sources(wave)])
    missing_is_zero = wave.modifier("bound_ctrl") or wave.extension == "dpp8"
    return where(unpack_mask(_lanes_with_a_source(wave)), moved, 0) if missing_is_zero else moved


def enabled_lanes(wave: Wave) -> Int:
    """The lanes that a DPP16 instruction writes."""
    chosen = sum(
        1 << lane
        for lane in range(wave.lanes)
        if wave.flag("row_mask", lane // ROW) and wave.flag("bank_mask", lane % ROW // _BANK)
    )
    enabled = wave.exec & chosen
    return enabled if wave.modifier("bound_ctrl") else enabled & _lanes_with_a_source(wave)
