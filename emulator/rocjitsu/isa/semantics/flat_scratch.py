"""On gfx1250 a flat address in scratch names the wave and the lane that own it, so others can use it too.

The hardware has the lane in bits 56:52, and compilers put it there. The bits below are ours to lay out: they
tell the workgroup, the wave and the offset. An address from another workgroup leads nowhere, and faults.

See the CDNA5 manual, section 10.2.1 (Global Shared Scratch Addressing).
"""

from collections.abc import Callable, Sequence

from rocjitsu.ir.arrays import Bitstream
from rocjitsu.ir.control import count, either
from rocjitsu.ir.values import U32, U64, Int, Mask, where
from rocjitsu.ir.vectors import any_lane, halves, join
from rocjitsu.isa.apertures import SCRATCH_APERTURE
from rocjitsu.isa.semantics.transfers import LaneAccess
from rocjitsu.isa.semantics.wave import Address, Wave
from rocjitsu.isa.traits import Space

# Places in the high dword of an address, and in the low one.
_APERTURE_BIT, _LANE_BIT = 26, 20
_WAVE_BIT = 24


def flat_scratch_base(wave: Wave) -> U64:
    """The flat address at which lane 0's scratch starts."""
    x, y, z = wave.workgroup_id()
    workgroup = (x + y * 1021 + z * 32749).field(0, _LANE_BIT)
    return join(wave.wave_index() << _WAVE_BIT, workgroup | (1 << _APERTURE_BIT))


class FlatAccess(LaneAccess):
    """Each lane's access by a flat address, which may lie in the scratch of another lane or wave."""

    def __init__(self, wave: Wave, address: Address) -> None:
        offsets = address.low.to(U64) if address.high is None else join(address.low, address.high)
        self._flat = address.base + offsets
        low, high = halves(self._flat)
        own_low, own_high = halves(flat_scratch_base(wave))
        self._in_scratch = (high & ~(31 << _LANE_BIT)) == own_high
        is_own = (high == (own_high | (wave.lane << _LANE_BIT))) & (low - own_low < (1 << _WAVE_BIT))
        self._shares = any_lane(self._in_scratch & ~is_own & wave.active)
        low, high = where(is_own, low - own_low, low), where(is_own, U32(SCRATCH_APERTURE >> 32), high)
        super().__init__(wave, Address(Space.GLOBAL, U64(0), low, high))

    def load(self, size: int) -> list[U32]:
        def by_bytes() -> list[U32]:
            dwords = Bitstream.zeros((size + 3) // 4, self.wave.lanes)
            for position in count(size):
                dwords.include(position * 8, self._at(position).load(1)[0])
            return dwords.dwords()

        if self.wave.assumes(lambda: ~self._shares):
            return super().load(size)
        return either(self._shares, by_bytes, lambda: LaneAccess.load(self, size), likely=False)

    def store(self, size: int, dwords: Sequence[U32]) -> None:
        def by_bytes() -> None:
            data = Bitstream(dwords, self.wave.lanes)
            for position in count(size):
                self._at(position).store(1, [data.from_bit(position * 8)])

        if self.wave.assumes(lambda: ~self._shares):
            super().store(size, dwords)
        else:
            either(self._shares, by_bytes, lambda: LaneAccess.store(self, size, dwords), likely=False)

    def update(self, kind: type[Int], change: Callable[[Int, U32], Int]) -> Int:
        """Make an atomic. In scratch only a dword lies in one piece, so a wider one faults, as on a card."""
        return self._at(U32(0), self._in_scratch & (kind.bits == 32)).update(kind, change)

    def _at(self, position: U32, interleaved: Mask | None = None) -> LaneAccess:
        """The access that lies `position` bytes into each lane's."""
        flat = self._flat + position.to(U64)
        low, high = halves(flat)
        offset, lane = low.field(0, _WAVE_BIT), high.field(_LANE_BIT, 5)
        in_wave = (offset // 4 * self.wave.lanes + lane) * 4 + offset % 4
        located = self.wave.scratch_of(low >> _WAVE_BIT) + in_wave.to(U64)
        address = where(self._in_scratch if interleaved is None else interleaved, located, flat)
        return LaneAccess(self.wave, Address.far(U64(0), halves(address)))
