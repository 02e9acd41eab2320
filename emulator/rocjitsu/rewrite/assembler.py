"""Assembles fragments into a section, with branch relaxation.

A branch that cannot reach its target goes by way of branch islands: unconditional branches that are put into
the code between them. Unlike a long jump, this needs no free register.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand
from rocjitsu.rewrite.fragments import Branch, Fixup, Fragment, Label, Locate, Location, control, encoded

REACH = 1 << 17  # of a branch, in bytes from its end
_ISLAND_REACH = REACH - (8 << 10)  # which leaves room for the islands that come later


class OutOfReach(Exception):
    """A branch is too far from its target, with nowhere for an island between them."""


@dataclass(slots=True, eq=False)
class _PlacedBranch:
    """A branch with its offset. If it cannot reach `to`, it leads to the island `via` instead."""

    instruction: Instruction
    to: Location
    via: "_PlacedBranch | None" = None
    offset: int = 0


@dataclass(slots=True, eq=False)
class _IslandSite:
    """A point where branch islands may be put, one for each target. Other code jumps over them."""

    islands: dict[Location, _PlacedBranch] = field(default_factory=dict)
    offset: int = 0


@dataclass(slots=True)
class _Alignment:
    """Padding up to the next offset that leaves `remainder` when it is divided by `modulus`."""

    modulus: int
    remainder: int


class Assembler:
    """Builds one section's code. Offsets count from its start, which must be as aligned as anything in it."""

    def __init__(self, target: Target) -> None:
        self.offsets: dict[Location, int] = {}
        self._target = target
        self._items: list[bytearray | Location | Fixup | _PlacedBranch | _IslandSite | _Alignment] = []
        self._sites: list[_IslandSite] = []

    def add(self, fragments: Iterable[Fragment], lanes: int | None = None) -> None:
        for fragment in fragments:
            if isinstance(fragment, Instruction):
                fragment = encoded(self._target, fragment, lanes)
            if isinstance(fragment, Branch):
                self._items.append(_PlacedBranch(*fragment))
            elif not isinstance(fragment, bytes):
                self._items.append(fragment)
            elif self._items and isinstance(last := self._items[-1], bytearray):
                last += fragment
            else:
                self._items.append(bytearray(fragment))

    def mark(self, location: Location) -> None:
        """Define a location at the end of the code so far."""
        self._items.append(location)

    def align(self, modulus: int, remainder: int = 0) -> None:
        self._items.append(_Alignment(modulus, remainder % modulus))

    def allow_islands(self) -> None:
        """Let branch islands be put at the end of the code so far."""
        self._sites.append(_IslandSite())
        self._items.append(self._sites[-1])

    def relax(self) -> int:
        """Add islands until every branch reaches. This fixes every offset, and gives the size."""
        while True:
            size = self._measure()
            far = [branch for branch in self._branches() if not -REACH <= self._distance(branch) < REACH]
            if not far:
                return size
            for branch in far:
                branch.via = self._island_for(branch)

    def code(self, address: int, locate: Locate) -> bytes:
        """The section's bytes, once its address and those of all locations are known."""
        code, nop = bytearray(), encoded(self._target, control("s_nop"))
        for item in self._items:
            if isinstance(item, bytearray):
                code += item
            elif isinstance(item, Fixup):
                code += item.make(address + len(code), locate)
            elif isinstance(item, _PlacedBranch):
                code += self._encode(item)
            elif isinstance(item, _IslandSite) and item.islands:
                code += encoded(self._target, control("s_branch", len(item.islands)))
                code += b"".join(map(self._encode, item.islands.values()))
            elif isinstance(item, _Alignment):
                code += nop * ((item.remainder - len(code)) % item.modulus // 4)
        return bytes(code)

    def _measure(self) -> int:
        """Give every item its offset, with the islands that there are now, and give the size."""
        offset = 0
        for item in self._items:
            if isinstance(item, bytearray):
                offset += len(item)
            elif isinstance(item, int | Label):
                self.offsets[item] = offset
            elif isinstance(item, Fixup):
                offset += item.size
            elif isinstance(item, _Alignment):
                offset += (item.remainder - offset) % item.modulus
            elif isinstance(item, _PlacedBranch):
                item.offset, offset = offset, offset + 4
            else:
                item.offset = offset
                for index, island in enumerate(item.islands.values(), start=1):
                    island.offset = item.offset + 4 * index
                    offset = island.offset + 4
        return offset

    def _branches(self) -> Iterator[_PlacedBranch]:
        yield from (item for item in self._items if isinstance(item, _PlacedBranch))
        for site in self._sites:
            yield from site.islands.values()

    def _distance(self, branch: _PlacedBranch) -> int:
        return (branch.via.offset if branch.via else self.offsets[branch.to]) - (branch.offset + 4)

    def _island_for(self, branch: _PlacedBranch) -> _PlacedBranch:
        """An island that is as far towards a branch's target as the branch can reach."""
        if self.offsets[branch.to] > branch.offset:
            index = bisect_right(self._sites, branch.offset + _ISLAND_REACH, key=lambda site: site.offset) - 1
            is_progress = index >= 0 and self._sites[index].offset > branch.offset
        else:
            index = bisect_left(self._sites, branch.offset - _ISLAND_REACH, key=lambda site: site.offset)
            is_progress = index < len(self._sites) and self._sites[index].offset < branch.offset
        if not is_progress:
            raise OutOfReach(branch.to)
        island = self._sites[index].islands.setdefault(
            branch.to, _PlacedBranch(control("s_branch"), branch.to)
        )
        if island is branch or island is branch.via:
            raise OutOfReach(branch.to)
        return island

    def _encode(self, branch: _PlacedBranch) -> bytes:
        imm = Operand(Kind.IMMEDIATE, (self._distance(branch) // 4) & 0xFFFF)
        return encoded(
            self._target, branch.instruction._replace(operands={**branch.instruction.operands, "imm": imm})
        )
