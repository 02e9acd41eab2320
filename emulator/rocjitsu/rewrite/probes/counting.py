"""The built-in probe: one lane adds 1 to the block's counter."""

import struct
from collections.abc import Sequence

from rocjitsu.isa.effects import SCC, registers
from rocjitsu.isa.features import Generation
from rocjitsu.isa.instruction import Kind
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.pieces import Piece, address_of, constant
from rocjitsu.rewrite.probes import spelling
from rocjitsu.rewrite.probes.room import NoRoom, Room, take
from rocjitsu.rewrite.probes.saving import Saver

VARIABLE = "rocjitsu_blocks"
ROW = struct.Struct("<QQ")  # a block's PC in the original, and its count
_COUNT_AT = 8
_NEEDS = ((Kind.SGPR, 2), (Kind.VGPR, 2), (Kind.SGPR, 2), (Kind.SGPR, 1))  # the address, the 1, EXEC and SCC


class Counter:
    def __init__(self, patch: Patch, blocks: Sequence[int]) -> None:
        self._target = patch.target
        rows = b"".join(ROW.pack(start, 0) for start in blocks)
        table = patch.elf.add_variable(VARIABLE, f".{VARIABLE}", rows)
        self._counters = {start: table + index * ROW.size + _COUNT_AT for index, start in enumerate(blocks)}

    def wants_liveness(self, room: Room) -> bool:
        """Not if registers that no code touches will do."""
        free = room.usable & ~room.touched
        for kind, count in _NEEDS:
            if (number := take(kind, count, free)) is None:
                return True
            free &= ~registers(kind, number, count)
        return False

    def code(self, block: int, room: Room, live: int) -> list[Piece]:
        target, usable, chosen = self._target, room.usable, []
        changed = 0 if target.generation is Generation.GFX12 else SCC  # by making the address
        for kind in (Kind.SGPR, Kind.VGPR):
            if (number := take(kind, 2, usable & ~room.touched, usable & ~live, usable)) is None:
                raise NoRoom(f"the kernel cannot be given two {kind.name}s")
            chosen.append(number)
            changed |= registers(kind, number, 2)
        address, one = chosen
        probe: list[Piece] = [
            spelling.set_exec(room.lanes, 1),
            address_of(target, address, self._counters[block]),
            spelling.vector_move(one, constant(1)),
            spelling.vector_move(one + 1, constant(0)),
            *spelling.await_alu(target),
            spelling.atomic_add(target, address, offset=one + 1, amount=one),
        ]
        return Saver(target, room, live, changed).around(probe, is_light=True)
