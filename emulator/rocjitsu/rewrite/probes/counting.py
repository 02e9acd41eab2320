"""The built-in probe: one lane adds 1 to the block's counter."""

import struct
from collections.abc import Sequence

from rocjitsu.isa.effects import registers
from rocjitsu.isa.instruction import Kind
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.pieces import Late, Piece, constant, encoded, literal, read_pc
from rocjitsu.rewrite.probes import spelling
from rocjitsu.rewrite.probes.room import NoRoom, Room, take
from rocjitsu.rewrite.probes.saving import Saver

VARIABLE = "rocjitsu_blocks"
ROW = struct.Struct("<QQ")  # a block's PC in the original, and its count
_COUNT_AT = 8
_NEEDS = ((Kind.SGPR, 2), (Kind.VGPR, 2), (Kind.VGPR, 1))  # the PC, the amount, and the way from the PC


class Counter:
    def __init__(self, patch: Patch, blocks: Sequence[int]) -> None:
        self._target = patch.target
        rows = b"".join(ROW.pack(start, 0) for start in blocks)
        table = patch.elf.add_variable(VARIABLE, f".{VARIABLE}", rows)
        self._counters = {start: table + index * ROW.size + _COUNT_AT for index, start in enumerate(blocks)}

    def wants_liveness(self, room: Room) -> bool:
        """Not if registers that no code touches will do."""
        free = room.usable & ~room.touched
        for kind, count in (*_NEEDS, (Kind.SGPR, 2)):
            if (number := take(kind, count, free)) is None:
                return True
            free &= ~registers(kind, number, count)
        return False

    def code(self, block: int, room: Room, live: int) -> list[Piece]:
        target, chosen, changed = self._target, [], 0
        for kind, count in _NEEDS:
            free = room.usable & ~changed
            if (number := take(kind, count, free & ~room.touched, free & ~live, free)) is None:
                raise NoRoom("the kernel cannot be given three vector registers")
            chosen.append(number)
            changed |= registers(kind, number, count)
        base, amount, offset = chosen
        reading = b"".join(encoded(target, each) for each in read_pc(target, base))

        def find_counter(distance: int) -> bytes:
            return reading + encoded(target, spelling.vector_move(offset, literal(distance)))

        counter = self._counters[block]
        probe: list[Piece] = [
            spelling.set_exec(room.lanes, 1),
            Late(len(find_counter(0)), lambda pc, locate: find_counter(locate(counter) - (pc + 4))),
            spelling.vector_move(amount, constant(1)),
            spelling.vector_move(amount + 1, constant(0)),
            *spelling.await_alu(target),
            spelling.atomic_add(target, base, offset, amount),
        ]
        return Saver(target, room, live, changed).around(probe, is_light=True)
