"""How generated code tells where a GPU address belongs: to an aperture, or to a mapped region."""

from rocjitsu.engine.abi.state import WaveState
from rocjitsu.ir.control import forever
from rocjitsu.ir.memory import Field, Pointer, Struct, Variable
from rocjitsu.ir.values import U32, U64, Mask, where
from rocjitsu.isa.apertures import APERTURE_BYTES, LDS_APERTURE, SCRATCH_APERTURE
from rocjitsu.isa.semantics.wave import Address
from rocjitsu.isa.traits import Space

_APERTURES = {Space.GLOBAL: 0, Space.LDS: LDS_APERTURE, Space.SCRATCH: SCRATCH_APERTURE}


class RegionRow(Struct):
    """A row of a `RegionTable`."""

    start = Field(U64)
    size = Field(U64)
    backing = Field(Pointer)
    writable = Field(U64)  # 1 or 0


def rows_up_to(table: Pointer, rows: U64, address: U64) -> U64:
    """How many rows of a `RegionTable` start at or below an address."""
    below, above = Variable(U64(0)), Variable(rows)
    with forever() as loop:
        loop.stop_if(below.value == above.value)
        middle = (below.value + above.value) // 2
        is_below = RegionRow(table + middle * RegionRow.SIZE).start <= address
        below.value, above.value = (
            where(is_below, middle + 1, below.value),
            where(is_below, above.value, middle),
        )
    return below.value


def flat_base(address: Address) -> U64:
    """The base of an access as a flat address, in which the LDS and scratch have their apertures."""
    return address.base + _APERTURES[address.space]


def in_aperture(address: U64, aperture: int) -> Mask:
    return address - aperture < APERTURE_BYTES


def scratch_pointer(wave: WaveState, offset: U32, lane: U32, lanes: int) -> Pointer:
    """The host address of a byte in one lane's scratch."""
    return wave.scratch + (offset // 4 * lanes + lane) * 4 + offset % 4
