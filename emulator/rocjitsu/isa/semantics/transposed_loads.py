"""Loads that transpose a tile on its way to the registers, as matrix instructions want it.

See the CDNA4 manual, section 11.4 (MFMA Transpose Load from LDS), and the CDNA5 manual, sections 10.9 (WMMA
Matrix Load Ops with Transpose) and 11.2.4 (LDS to VGPR Matrix Load with Transpose).
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rocjitsu.ir.values import U32
from rocjitsu.ir.vectors import concatenate, shuffle
from rocjitsu.isa.matrix.layouts import ElementSlot
from rocjitsu.isa.semantics import flat, lds
from rocjitsu.isa.semantics.definitions import effect
from rocjitsu.isa.semantics.transfers import LaneAccess
from rocjitsu.isa.semantics.wave import Wave
from rocjitsu.isa.traits import Space, Trait, Traits, reads

_from_lds = partial(effect, traits=Traits(Trait.ACROSS_LANES, (reads(Space.LDS),)), numbers=("offset",))
_from_memory = partial(effect, traits=Traits(Trait.ACROSS_LANES, (reads(Space.GLOBAL),)), numbers=("offset",))


def _rearranged(
    wave: Wave, loaded: Sequence[U32], bits: int, source: Callable[[int, int], ElementSlot]
) -> list[U32]:
    """Move elements between lanes.

    `source` says where the one that a lane is to hold at some place was loaded.
    """
    everything = concatenate(loaded)
    dwords = [U32(0)] * (wave.operands["dst"].dwords + 1)
    for place in range(32 * wave.operands["dst"].dwords // bits):
        slots = [source(lane, place) for lane in range(wave.lanes)]
        low, high = (
            shuffle(everything, [(element * bits + bit) // 32 * wave.lanes + lane for lane, element in slots])
            for bit in (0, bits - 1)
        )
        element = high.intrinsic("fshr", low, U32.each(slot.element * bits for slot in slots)).field(0, bits)
        dword, lowest = divmod(place * bits, 32)
        dwords[dword] |= element << lowest
        if lowest + bits > 32:
            dwords[dword + 1] |= element >> (32 - lowest)
    return dwords[:-1]


@_from_lds("ds_read_b64_tr_b16", size=8, bits=16)
@_from_lds("ds_read_b64_tr_b8", size=8, bits=8)
@_from_lds("ds_read_b96_tr_b6", size=12, bits=6)
@_from_lds("ds_read_b64_tr_b4", size=8, bits=4)
def from_lds(wave: Wave, size: int, bits: int) -> None:
    """Give each of 16 lanes one column of the tile that their loads make up, taken in order."""

    def source(lane: int, row: int) -> ElementSlot:
        loader, element = divmod(16 * row + lane % 16, 8 * size // bits)
        return ElementSlot(lane - lane % 16 + loader, element)

    wave.write_dwords("dst", _rearranged(wave, lds.by_address(wave).load(size), bits, source))


def _loader_of_shorts(lane: int, row: int) -> int:
    """The lane that loads a row of 16-bit elements."""
    return (lane & ~7) | row


def _loader_of_bytes(lane: int, row: int) -> int:
    """The lane that loads a row of bytes.

    Four lanes load the left halves of four rows, and the next four the right halves.
    """
    return (lane & 16) | ((row & 4) << 1) | ((lane & 8) >> 1) | (row & 3)


def _loader_of_nibbles(lane: int, row: int) -> int:
    """The lane that loads a row of nibbles.

    Eight lanes load the left halves of eight rows, and the next eight the right halves.
    """
    return ((row & 8) << 1) | ((lane & 16) >> 1) | (row & 7)


class Tile(NamedTuple):
    """A tile of a matrix that 32 lanes load together."""

    size: int  # in bytes, for each lane
    bits: int
    loader: Callable[[int, int], int]

    def transposed(self, wave: Wave, access: LaneAccess) -> list[U32]:
        """Load the tile by columns. In wave64, the upper lanes get the second half of each column."""

        def source(lane: int, place: int) -> ElementSlot:
            return ElementSlot(
                self.loader(lane % 32, lane // 32 * 4 + place), lane % (8 * self.size // self.bits)
            )

        return _rearranged(wave, access.load(self.size), self.bits, source)


_SHORTS, _BYTES = Tile(16, 16, _loader_of_shorts), Tile(8, 8, _loader_of_bytes)
_NIBBLES = Tile(8, 4, _loader_of_nibbles)


@_from_memory("global_load_tr_b128", tile=_SHORTS)
@_from_memory("global_load_tr_b64", tile=_BYTES)
@_from_memory("global_load_tr4_b64", tile=_NIBBLES)
def tile_from_memory(wave: Wave, tile: Tile) -> None:
    access = flat.by_address(wave, tile.size)
    access.lanes &= 0xFFFF_FFFF
    wave.write_dwords("dst", tile.transposed(wave, access))


@_from_lds("ds_load_tr16_b128", tile=_SHORTS)
@_from_lds("ds_load_tr8_b64", tile=_BYTES)
@_from_lds("ds_load_tr4_b64", tile=_NIBBLES)
def tile_from_lds(wave: Wave, tile: Tile) -> None:
    """Load a tile from the LDS. Every lane takes part, whatever EXEC says."""
    access = lds.by_address(wave)
    access.lanes = wave.mask_type(-1)
    for index, dword in enumerate(tile.transposed(wave, access)):
        wave.write("dst", dword, index, lanes=access.lanes)
