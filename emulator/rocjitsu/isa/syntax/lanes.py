"""The controls that move values between lanes: DPP and `ds_swizzle_b32`."""

from rocjitsu.isa.features import Target

_ROW_CONTROLS = {0x100: "row_shl", 0x110: "row_shr", 0x120: "row_ror"}
_MIRRORS = {0x140: "row_mirror", 0x141: "row_half_mirror"}
_GFX9_CONTROLS = {
    0x130: "wave_shl:1",
    0x134: "wave_rol:1",
    0x138: "wave_shr:1",
    0x13C: "wave_ror:1",
    0x142: "row_bcast:15",
    0x143: "row_bcast:31",
}
_ALL_LANES = 31


def _selections(value: int, count: int, width: int) -> str:
    return ",".join(str((value >> (index * width)) & ((1 << width) - 1)) for index in range(count))


def dpp16_text(target: Target, control: int) -> str:
    row, amount = control & ~15, control & 15
    if control < 0x100:
        return f"quad_perm:[{_selections(control, 4, 2)}]"
    if row in _ROW_CONTROLS and amount:
        return f"{_ROW_CONTROLS[row]}:{amount}"
    if target.has_dpp_broadcasts:
        rows, others = {0x150: "row_newbcast"}, _MIRRORS | _GFX9_CONTROLS
    else:
        rows, others = {0x150: "row_share", 0x160: "row_xmask"}, _MIRRORS
    return f"{rows[row]}:{amount}" if row in rows else others.get(control, "/* Invalid dpp_ctrl value */")


def dpp8_text(control: int) -> str:
    return f"dpp8:[{_selections(control, 8, 3)}]"


def swizzle_text(offset: int) -> str:
    if offset >= 0xE000:
        return f"swizzle(FFT,{offset & 31})"
    if offset >= 0xC000:
        return f"swizzle(ROTATE,{(offset >> 10) & 1},{(offset >> 5) & 31})"
    if (offset >> 8) == 0x80:
        return f"swizzle(QUAD_PERM,{_selections(offset, 4, 2)})"
    if offset >= 0x8000:
        return str(offset)
    return f"swizzle({_bitmask_text(keep=offset & 31, force=(offset >> 5) & 31, flip=offset >> 10)})"


def _bitmask_text(keep: int, force: int, flip: int) -> str:
    """Each lane reads from `(lane & keep | force) ^ flip`."""
    if keep == _ALL_LANES and not force and flip:
        if flip.bit_count() == 1:
            return f"SWAP,{flip}"
        if (flip + 1).bit_count() == 1:
            return f"REVERSE,{flip + 1}"
    group = _ALL_LANES - keep + 1
    if group > 1 and group.bit_count() == 1 and force < group and not flip:
        return f"BROADCAST,{group},{force}"
    from_zero, from_one = force ^ flip, (keep | force) ^ flip
    letters = ("0pi1"[((from_zero >> bit) & 1) * 2 + ((from_one >> bit) & 1)] for bit in reversed(range(5)))
    return f'BITMASK_PERM,"{"".join(letters)}"'
