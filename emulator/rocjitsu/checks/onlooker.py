"""Runs an instruction's definition inside a probe, to see what it is about to do. It changes nothing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rocjitsu.checks.traffic import Direction
from rocjitsu.engine.forms import Form
from rocjitsu.engine.handlers.memory import APERTURES
from rocjitsu.engine.handlers.threaded import ThreadedMachine, stop_before
from rocjitsu.engine.native.library import Routine
from rocjitsu.engine.state import Exit, WaveState
from rocjitsu.engine.watching import Probing
from rocjitsu.ir.control import parameter
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64, UNSIGNED, Int, Mask, Value
from rocjitsu.ir.vectors import join
from rocjitsu.isa.semantics import DEFINITIONS
from rocjitsu.isa.semantics.wave import Address, Space

SITE = 0  # the field of such a probe that numbers it; the instruction's own fields follow


def fields_of(form: Form) -> int:
    """How many a probe has that looks at an instruction of this form."""
    return 1 + len(form.operands) + len(DEFINITIONS[form.name].numbers)


class Shape(NamedTuple):
    """What a routine that examines an access is compiled for."""

    size: int
    far: bool  # whether lanes have high halves of addresses
    lanes: int


class Access(NamedTuple):
    direction: Direction
    address: Address
    size: int
    lanes: Int
    dwords: Sequence[U32] = ()  # what a store stores
    is_scalar: bool = False


class ProbeMachine(ThreadedMachine):
    """Finds the instruction's fields in the probe's record."""

    def __init__(self, form: Form, probe: Probing, state: WaveState | None = None) -> None:
        self.probe = probe
        super().__init__(form, state or probe.state, probe.group, probe.record)

    def _load_field(self, index: int) -> U32:
        return self.probe.field(1 + index)

    def stop_here(self, reason: Exit) -> None:
        stop_before(self.probe.state, self.record, reason)

    def hand_over(self, access: Access, routine: Callable[[tuple[int, bool, int]], Routine]) -> U32:
        """Call a routine that starts with `Examined.parameters`. A store's bytes are in the staging area."""
        address, port = access.address, self._memory()
        port.spill(address)
        if access.dwords:
            port.stage(access.size, access.dwords)
        base = address.base + APERTURES[address.space]
        examine = routine((access.size, address.high is not None, self.lanes))
        return examine.call(U32, *self.probe.arguments, base, access.lanes)


class Onlooker(ProbeMachine):
    def __init__(
        self,
        form: Form,
        probe: Probing,
        see: Callable[["Onlooker", Access], None],
        state: WaveState | None = None,
    ) -> None:
        super().__init__(form, probe, state)
        self._see = see

    def look(self) -> None:
        self.definition.emit(self)

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        self._see(self, Access(Direction.READ, address, size, lanes))
        return [U32(0).spread(self.lanes)] * max(size // 4, 1)

    def load_uniform(self, address: U64, dwords: int) -> list[U32]:
        place = Address(Space.GLOBAL, address, U32(0))
        self._see(self, Access(Direction.READ, place, 4 * dwords, self.mask_type(1), is_scalar=True))
        return [U32(0)] * dwords

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        self._see(self, Access(Direction.WRITE, address, size, lanes, dwords))

    def update(self, address: Address, kind: type[Int], lanes: Int, change: Callable[[Int, U32], Int]) -> Int:
        self._see(self, Access(Direction.UPDATE, address, kind.bits // 8, lanes))
        return kind(0).spread(self.lanes)

    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None:
        pass

    def write_scalar(self, role: str, dword: int, value: Value) -> None:
        pass

    def set(self, register: int, value: Int) -> None:
        pass

    def set_scc(self, value: Mask) -> None:
        pass


class CopyOnlooker(Onlooker):
    """Really loads, so that it sees the values that a copy between memory and the LDS is about to store."""

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        values = ProbeMachine.load(self, address, size, lanes)
        super().load(address, size, lanes)
        return values


class Examined(NamedTuple):
    """An access, as the routine that it was handed over to sees it."""

    probe: Probing
    shape: Shape
    base: U64
    chosen: Int

    @classmethod
    def parameters(cls, shape: tuple[int, bool, int]) -> "Examined":
        return cls(Probing.parameters(), Shape(*shape), parameter(U64), parameter(UNSIGNED[shape[2]]))

    def address(self, lane: U32) -> U64:
        group = self.probe.group
        low = group.low.element_at(U32, lane)
        return self.base + (join(low, group.high.element_at(U32, lane)) if self.shape.far else low.to(U64))

    def staged(self, lane: U32) -> Pointer:
        return self.probe.group.staging + lane * self.shape.size
