"""The built-in probe: one lane adds 1 to the block's counter."""

import struct
from collections.abc import Sequence

from rocjitsu.isa.effects import SCC, registers
from rocjitsu.isa.instruction import Kind
from rocjitsu.rewrite.fragments import Fragment, address_of, constant
from rocjitsu.rewrite.patch import Patch
from rocjitsu.rewrite.probes import instructions
from rocjitsu.rewrite.probes.budget import OverBudget, RegisterBudget, first_free
from rocjitsu.rewrite.probes.saving import RegisterSaver

VARIABLE = "rocjitsu_blocks"
ROW = struct.Struct("<QQ")  # a block's PC in the original, and its count
_COUNT_AT = 8
_NEEDS = ((Kind.SGPR, 2), (Kind.VGPR, 2), (Kind.SGPR, 2), (Kind.SGPR, 1))  # the address, the 1, EXEC and SCC


class BlockCounter:
    """Adds the table of counters to an object, and makes the code that increments them."""

    def __init__(self, patch: Patch, blocks: Sequence[int]) -> None:
        self._target = patch.target
        rows = b"".join(ROW.pack(start, 0) for start in blocks)
        table = patch.elf.add_variable(VARIABLE, f".{VARIABLE}", rows)
        self._counters = {start: table + index * ROW.size + _COUNT_AT for index, start in enumerate(blocks)}

    def wants_liveness(self, budget: RegisterBudget) -> bool:
        """Whether liveness must be computed, because too few registers are left that no code touches."""
        free = budget.usable & ~budget.touched
        for kind, count in _NEEDS:
            if (number := first_free(kind, count, free)) is None:
                return True
            free &= ~registers(kind, number, count)
        return False

    def code(self, block: int, budget: RegisterBudget, live: int) -> list[Fragment]:
        """The code for the block at a PC, where some registers are live."""
        target, usable, chosen = self._target, budget.usable, []
        changed = 0 if target.has_scalar_add_sub64 else SCC  # by making the address
        for kind in (Kind.SGPR, Kind.VGPR):
            if (number := first_free(kind, 2, usable & ~budget.touched, usable & ~live, usable)) is None:
                raise OverBudget(f"the kernel cannot be given two {kind.name}s")
            chosen.append(number)
            changed |= registers(kind, number, 2)
        address, one = chosen
        probe: list[Fragment] = [
            instructions.set_exec(budget.lanes, 1),
            address_of(target, address, self._counters[block]),
            instructions.vector_move(one, constant(1)),
            instructions.vector_move(one + 1, constant(0)),
            *instructions.await_alu(target),
            instructions.atomic_add(target, address, offset=one + 1, amount=one),
        ]
        return RegisterSaver(target, budget, live, changed).around(probe, is_synchronous=True)
