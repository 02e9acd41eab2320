"""The immediate of `s_getreg` and `s_setreg`."""

MODE_REGISTER = 1


def hardware_field(immediate: int) -> tuple[int, int, int]:
    """The register, lowest bit and width that it names."""
    lowest = immediate >> 6 & 31
    return immediate & 63, lowest, min((immediate >> 11 & 31) + 1, 32 - lowest)
