"""Saves the live registers that a probe changes, and puts them back.

Each goes to the first of these that is free: a register of its own kind, for a scalar one a lane of a vector
register, and scratch. EXEC, VCC, M0 and SCC always go to SGPRs, which may have to be saved in their turn.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.isa.effects import SCC, SGPRS, VGPRS, members, named_by, registers
from rocjitsu.isa.features import Generation, Target
from rocjitsu.isa.instruction import Instruction, Kind, Operand, Register
from rocjitsu.rewrite.pieces import Branch, Label, Piece, constant, control, jump, make, sgpr, vgpr
from rocjitsu.rewrite.probes import spelling
from rocjitsu.rewrite.probes.room import NoRoom, Room, take
from rocjitsu.rewrite.probes.spelling import scalar_move, vector_move

_SCRATCH_REACH = {Generation.GFX9: 1 << 12, Generation.GFX11: 1 << 12, Generation.GFX12: 1 << 23}
_STACK_ALIGNMENT = 16


class _Stage(NamedTuple):
    saving: Sequence[Piece]
    restoring: Sequence[Piece]


class Saver:
    """For one site. `live` is what matters there, and `changed` is all that the probe reads or writes."""

    def __init__(self, target: Target, room: Room, live: int, changed: int) -> None:
        self._target, self._room, self._lanes = target, room, room.lanes
        self._live, self._taken = live, changed
        self._scratch_bytes = 0
        self._evicted = changed & live & (SGPRS | VGPRS)
        self.exec = sgpr(self._claim(Kind.SGPR, self._lanes // 32), self._lanes // 32)  # has the wave's EXEC
        specials = self._specials(changed & live)
        scalars, without_home = self._moves(Kind.SGPR)
        lanes, holders = self._in_lanes(without_home)
        spilled_holders = holders & self._evicted
        self._evicted &= ~holders
        vectors = self._vectors()
        self._stages = [self._holders(spilled_holders), lanes, scalars, specials, vectors]

    def stack(self, size: int) -> int:
        """Where some scratch starts that the probe may use."""
        self._scratch_bytes += -self._scratch_bytes % _STACK_ALIGNMENT
        return self._scratch(size, "a stack")

    def around(self, probe: Sequence[Piece], *, is_light: bool) -> list[Piece]:
        """The probe may leave EXEC as it likes. One that `is_light` writes no register after it has ended.

        Unless that keeps to registers which no other code touches, all that is under way must end first.
        """
        target, stages = self._target, [stage for stage in self._stages if stage.saving]
        self._room.used |= self._taken
        if is_light and not self._taken & self._room.touched & ~SCC:
            ((saving, restoring),) = stages
            return [*saving, *probe, *restoring, *spelling.await_alu(target)]
        pieces: list[Piece] = [*spelling.drain(target)]
        for stage in stages:
            pieces += [*stage.saving, *spelling.settle(target)]
        pieces += [*probe, *spelling.drain(target)]
        for stage in reversed(stages):
            pieces += [*stage.restoring, *spelling.settle(target)]
        return pieces

    def _free(self, kind: Kind, count: int = 1) -> int | None:
        free = self._room.usable & ~self._taken
        number = take(kind, count, free & ~self._room.touched, free & ~self._live)
        self._taken |= 0 if number is None else registers(kind, number, count)
        return number

    def _claim(self, kind: Kind, count: int = 1) -> int:
        """Registers that are free, or else live ones, which are then saved too."""
        number = self._free(kind, count)
        if number is None and (number := take(kind, count, self._room.usable & ~self._taken)) is None:
            raise NoRoom(f"the probe leaves no {kind.name} for saving others")
        self._taken |= registers(kind, number, count)
        self._evicted |= registers(kind, number, count) & self._live
        return number

    def _specials(self, wanted: int) -> _Stage:
        homes = {spelling.exec_mask(self._lanes): self.exec}
        for register in (sgpr(Register.VCC, 2), sgpr(Register.M0)):
            if wanted & named_by(register):
                homes[register] = sgpr(self._claim(Kind.SGPR, register.dwords), register.dwords)
        saving = [scalar_move(home, register) for register, home in homes.items()]
        restoring = [scalar_move(register, home) for register, home in homes.items()]
        if wanted & SCC:
            home = sgpr(self._claim(Kind.SGPR))
            saving.append(make("s_cselect_b32", "SOP2", dst=home, src0=constant(1), src1=constant(0)))
            restoring.append(spelling.set_scc_if_nonzero(home))
        return _Stage(saving, restoring)

    def _moves(self, kind: Kind) -> tuple[_Stage, list[int]]:
        """To free registers, as far as they go. Also gives the numbers of the rest."""
        saving, restoring, rest = [], [], []
        for register in members(self._evicted & (SGPRS if kind is Kind.SGPR else VGPRS)):
            if (number := self._free(kind)) is None:
                rest.append(register.value)
            else:
                saving.append(_move(Operand(kind, number), register))
                restoring.append(_move(register, Operand(kind, number)))
        return _Stage(saving, restoring), rest

    def _in_lanes(self, scalars: list[int]) -> tuple[_Stage, int]:
        """Also gives the vector registers that hold them."""
        holders = [self._claim(Kind.VGPR) for _ in range(0, len(scalars), self._lanes)]
        saving, restoring = [], []
        for index, number in enumerate(scalars):
            holder, lane = vgpr(holders[index // self._lanes]), constant(index % self._lanes)
            saving.append(make("v_writelane_b32", "VOP3", dst=holder, src0=sgpr(number), src1=lane))
            restoring.append(make("v_readlane_b32", "VOP3", dst=sgpr(number), src0=holder, src1=lane))
        return _Stage(saving, restoring), sum(registers(Kind.VGPR, holder) for holder in holders)

    def _vectors(self) -> _Stage:
        moves, rest = self._moves(Kind.VGPR)
        if not moves.saving and not rest:
            return moves
        spills, everywhere = self._spills(rest), spelling.set_exec(self._lanes, -1)
        return _Stage(
            [everywhere, *moves.saving, *spills.saving], [everywhere, *moves.restoring, *spills.restoring]
        )

    def _holders(self, holders: int) -> _Stage:
        """With no SGPR to keep EXEC in, the active lanes are saved and then the others."""
        spills = self._spills([holder.value for holder in members(holders)])
        return _Stage(*map(self._in_both_halves, spills)) if holders else spills

    def _in_both_halves(self, accesses: Sequence[Piece]) -> list[Piece]:
        mask = spelling.exec_mask(self._lanes)
        both = [*accesses, make(f"s_not_b{self._lanes}", "SOP1", dst=mask, src0=mask)] * 2
        if not self._live & SCC:
            return both
        was_set, done = Label(object()), Label(object())
        clear, put = (spelling.set_scc_if_nonzero(constant(value)) for value in (0, 1))
        return [
            Branch(control("s_cbranch_scc1"), was_set),
            *both,
            clear,
            jump(done),
            was_set,
            *both,
            put,
            done,
        ]

    def _spills(self, vectors: list[int]) -> _Stage:
        if not vectors:
            return _Stage((), ())
        start = self._scratch(4 * len(vectors), "room to save vector registers")
        base, setting = None, []
        if start + 4 * len(vectors) > _SCRATCH_REACH[self._target.generation]:
            if (base := self._free(Kind.SGPR)) is None:
                raise NoRoom("no SGPR is free to address the scratch where vector registers would be saved")
            setting, start = [scalar_move(sgpr(base), constant(start))], 0

        def accesses(load: bool) -> list[Piece]:
            each = [
                spelling.scratch_access(self._target, number, base, start + 4 * index, load=load)
                for index, number in enumerate(vectors)
            ]
            return [*setting, *each, *spelling.drain(self._target)]

        return _Stage(accesses(load=False), accesses(load=True))

    def _scratch(self, size: int, purpose: str) -> int:
        room = self._room
        if room.scratch_start is None:
            raise NoRoom(
                f"the probe needs {purpose}, and scratch cannot be added on gfx90a or to a dynamic stack"
            )
        start = room.scratch_start + self._scratch_bytes
        self._scratch_bytes += size
        room.scratch_end = max(room.scratch_end, start + size)
        return start


def _move(to: Operand, source: Operand) -> Instruction:
    return scalar_move(to, source) if to.kind is Kind.SGPR else vector_move(to.value, source)
