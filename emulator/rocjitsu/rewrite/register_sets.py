"""Measures the sets of registers of `isa.effects`."""

from rocjitsu.isa.effects import AGPRS, FIRST_BIT, SGPRS, VGPRS
from rocjitsu.isa.instruction import Kind

FILES = {Kind.SGPR: SGPRS, Kind.AGPR: AGPRS, Kind.VGPR: VGPRS}  # the general registers of each kind


def extent(chosen: int, kind: Kind) -> int:
    """How many registers of a kind a wave needs in order to have all those of a set."""
    return ((chosen & FILES[kind]) >> FIRST_BIT[kind]).bit_length()
