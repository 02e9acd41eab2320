"""Gives pieces of code their places. A branch that cannot reach its target hops there by way of islands."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.rewrite.pieces import Branch, Label, Late, Locate, Piece, Place, control, encoded

REACH = 1 << 17  # of a branch, in bytes from its end
_HOP = REACH - (8 << 10)  # which leaves room for the islands that come later


class OutOfReach(Exception):
    """A branch is too far from its target, with nowhere for an island between them."""


@dataclass(slots=True, eq=False)
class _Hop:
    """A branch, which may yet be sent to an island instead."""

    instruction: Instruction
    to: Place
    via: "_Hop | None" = None
    offset: int = 0


@dataclass(slots=True, eq=False)
class _Gap:
    islands: dict[Place, _Hop] = field(default_factory=dict)
    offset: int = 0


@dataclass(slots=True)
class _Alignment:
    modulus: int
    remainder: int


class Assembly:
    """A section's code. Offsets count from its start, which must be as aligned as anything in it."""

    def __init__(self, target: Target) -> None:
        self.offsets: dict[Place, int] = {}
        self._target = target
        self._items: list[bytearray | Place | Late | _Hop | _Gap | _Alignment] = []
        self._gaps: list[_Gap] = []

    def add(self, pieces: Iterable[Piece], lanes: int | None = None) -> None:
        for piece in pieces:
            if isinstance(piece, Instruction):
                piece = encoded(self._target, piece, lanes)
            if isinstance(piece, Branch):
                self._items.append(_Hop(*piece))
            elif not isinstance(piece, bytes):
                self._items.append(piece)
            elif self._items and isinstance(last := self._items[-1], bytearray):
                last += piece
            else:
                self._items.append(bytearray(piece))

    def mark(self, place: Place) -> None:
        self._items.append(place)

    def align(self, modulus: int, remainder: int = 0) -> None:
        self._items.append(_Alignment(modulus, remainder % modulus))

    def allow_islands(self) -> None:
        self._gaps.append(_Gap())
        self._items.append(self._gaps[-1])

    def settle(self) -> int:
        """Fix every offset, and give the size."""
        while True:
            size = self._measure()
            far = [hop for hop in self._hops() if not -REACH <= self._distance(hop) < REACH]
            if not far:
                return size
            for hop in far:
                hop.via = self._island_for(hop)

    def code(self, address: int, locate: Locate) -> bytes:
        code, nop = bytearray(), encoded(self._target, control("s_nop"))
        for item in self._items:
            if isinstance(item, bytearray):
                code += item
            elif isinstance(item, Late):
                code += item.make(address + len(code), locate)
            elif isinstance(item, _Hop):
                code += self._branch(item)
            elif isinstance(item, _Gap) and item.islands:
                code += encoded(self._target, control("s_branch", len(item.islands)))
                code += b"".join(map(self._branch, item.islands.values()))
            elif isinstance(item, _Alignment):
                code += nop * ((item.remainder - len(code)) % item.modulus // 4)
        return bytes(code)

    def _measure(self) -> int:
        offset = 0
        for item in self._items:
            if isinstance(item, bytearray):
                offset += len(item)
            elif isinstance(item, int | Label):
                self.offsets[item] = offset
            elif isinstance(item, Late):
                offset += item.size
            elif isinstance(item, _Alignment):
                offset += (item.remainder - offset) % item.modulus
            elif isinstance(item, _Hop):
                item.offset, offset = offset, offset + 4
            else:
                item.offset = offset
                for index, island in enumerate(item.islands.values(), start=1):
                    island.offset = item.offset + 4 * index
                    offset = island.offset + 4
        return offset

    def _hops(self) -> Iterator[_Hop]:
        yield from (item for item in self._items if isinstance(item, _Hop))
        for gap in self._gaps:
            yield from gap.islands.values()

    def _distance(self, hop: _Hop) -> int:
        return (hop.via.offset if hop.via else self.offsets[hop.to]) - (hop.offset + 4)

    def _island_for(self, hop: _Hop) -> _Hop:
        """One as far towards the target as is within reach."""
        if self.offsets[hop.to] > hop.offset:
            index = bisect_right(self._gaps, hop.offset + _HOP, key=lambda gap: gap.offset) - 1
            is_progress = index >= 0 and self._gaps[index].offset > hop.offset
        else:
            index = bisect_left(self._gaps, hop.offset - _HOP, key=lambda gap: gap.offset)
            is_progress = index < len(self._gaps) and self._gaps[index].offset < hop.offset
        island = (
            self._gaps[index].islands.setdefault(hop.to, _Hop(control("s_branch"), hop.to))
            if is_progress
            else hop
        )
        if island is hop or island is hop.via:
            raise OutOfReach(hop.to)
        return island

    def _branch(self, hop: _Hop) -> bytes:
        imm = Operand(Kind.IMMEDIATE, self._distance(hop) // 4 & 0xFFFF)
        return encoded(
            self._target, hop.instruction._replace(operands={**hop.instruction.operands, "imm": imm})
        )
