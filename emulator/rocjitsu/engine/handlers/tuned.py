"""Handlers for a load or a store that expect one pattern of addresses, and every lane to take part.

Where that does not hold, they hand the instruction to its general handler, before any register has changed.
"""

from collections.abc import Callable, Iterable, Sequence

from rocjitsu.engine.forms import Form
from rocjitsu.engine.handlers import prefetching
from rocjitsu.engine.handlers.run_copies import load_runs, store_runs
from rocjitsu.engine.handlers.runs import Runs
from rocjitsu.engine.handlers.sighting import count_access
from rocjitsu.engine.handlers.threaded import ThreadedMachine, handler_parameters, run_record
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.patterns import ROWS, Pattern
from rocjitsu.engine.state import AccessRecord, GroupState, WaveState, Window
from rocjitsu.ir.control import tail_call, when
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import I32, U32, Int, IntT, Mask, where
from rocjitsu.ir.vectors import concatenate, has_mask_registers, shuffle, split, unpack_mask
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics.wave import Address, Space

_WIDEST_REORDERED = 8  # bytes; wider lanes are as quick to store one by one
_AVX2_REGISTERS, _AVX2_LANES = 16, 8


def hand_over(state: WaveState, group: GroupState, record: Pointer) -> None:
    tail_call(AccessRecord(record).general, U32, state.pointer, group.pointer, record)


class TunedMachine(ThreadedMachine):
    def __init__(self, form: Form, state: WaveState, group: GroupState, record: Pointer) -> None:
        super().__init__(form, state, group, record)
        self.all_active = False  # whether EXEC is known to be full
        self._homes: dict[str, Pointer] = {}

    def require(self, condition: Mask) -> None:
        with when(~condition, likely=False):
            hand_over(self.state, self.group, self.record)

    def assumes(self, condition: Callable[[], Mask]) -> bool:
        self.require(condition())
        return True

    def get(self, register: int, kind: type[IntT]) -> IntT:
        is_known = self.all_active and register == Register.EXEC and kind is self.mask_type
        return kind(-1) if is_known else super().get(register, kind)

    def read_vector(self, role: str, dword: int) -> U32:
        value = super().read_vector(role, dword)
        self._homes[value.ir] = self.register_pointer(role, dword)
        return value

    def write_vector(self, role: str, dword: int, values: Sequence[U32], lanes: Int) -> None:
        """AVX2 merges one of its registers at a time. It has too few to hold the old lanes beside the new."""
        if has_mask_registers() or self._is_full(lanes):
            super().write_vector(role, dword, values, lanes)
            return
        chosen = unpack_mask(lanes).cast("sext", U32)
        pieces = (split(whole.spread(self.lanes), _AVX2_LANES) for whole in (chosen, *values))
        for index, (signs, *news) in enumerate(zip(*pieces, strict=True)):
            for offset, new in enumerate(news):
                pointer = self.register_pointer(role, dword + offset) + 4 * _AVX2_LANES * index
                pointer.store(where(signs.view(I32) < 0, new, pointer.load(U32, _AVX2_LANES, volatile=True)))

    def window(self) -> Pointer:
        return self.group.windows + AccessRecord(self.record).window

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        self.let_others_catch_up(address)
        runs = self._require_runs(address, size, lanes, self._pattern(address), writing=False)
        rows = load_runs(runs, size, is_shared=address.space is Space.GLOBAL)
        if not self._overflows_host_registers(size):
            dwords = [concatenate(parts) for parts in zip(*rows, strict=True)]
            self._look_ahead(address, runs)
            return dwords
        runs.move_home(self.group.high)  # `dst` may take the address's place
        self._deliver(rows)
        self._look_ahead(address, runs)
        return self.read_dwords("dst")

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        pattern = self._pattern(address)
        if pattern.ignored or size > _WIDEST_REORDERED:
            pattern = pattern.among_neighbours()
        runs = self._require_runs(address, size, lanes, pattern, writing=True)
        if pattern != pattern.among_neighbours():  # where lanes collide, the last has to win
            self.require(runs.lie_apart())
        order = sorted(range(self.lanes), key=lambda lane: (pattern.leader(lane), pattern.place(lane)))
        reordered = [shuffle(dword.spread(self.lanes), order) for dword in dwords]
        store_runs(lambda place: runs.start(order[place]), pattern.length, size, reordered)
        self.note_store(address)

    def _look_ahead(self, address: Address, runs: Runs) -> None:
        if address.space is Space.GLOBAL:
            prefetching.expect_next_step(self.state, self.group, Window(self.window()), runs)

    def _overflows_host_registers(self, size: int) -> bool:
        """Whether a load fills all of `dst`, and with more than the host could hold until then."""
        fills_dst = "dst" in self.operands and 4 * self.operands["dst"].dwords == size
        needed = size // 4 * self.lanes // _AVX2_LANES
        return fills_dst and needed > _AVX2_REGISTERS and not has_mask_registers()

    def _deliver(self, rows: Iterable[list[U32]]) -> None:
        """Write each row as it comes. The definition's writes then change nothing, and LLVM drops them."""
        for index, row in enumerate(rows):
            for dword, part in enumerate(row):
                (self.register_pointer("dst", dword) + 4 * index * part.lanes).store(part)

    def _merge(self, pointers: Sequence[Pointer], values: Sequence[U32], lanes: Int) -> Sequence[U32]:
        return values if self._is_full(lanes) else self._blend(pointers, values, lanes)

    def _is_full(self, lanes: Int) -> bool:
        return lanes.ir == self.mask_type(-1).ir

    def _pattern(self, address: Address) -> Pattern:
        """A transfer between the LDS and global memory is tuned to its global end."""
        return self.form.pattern if self.form.pattern and address.space is self.form.space else ROWS

    def _require_runs(self, address: Address, size: int, lanes: Int, pattern: Pattern, writing: bool) -> Runs:
        if not self._is_full(lanes):
            self.require(lanes == -1)
        reach = self._memory().reach(address, writing)
        runs = Runs(pattern, address, size, self.lanes, reach, self._homes.get)
        self.require(runs.found)
        return runs


@routine
def tuned(form: Form) -> None:
    current().optimized = True
    state, group, record = handler_parameters()
    machine = TunedMachine(form, state, group, record)
    machine.require(~count_access(group))  # the general handler does the sighting
    machine.require(machine.exec == -1)
    machine.all_active = True
    machine.definition.emit(machine)
    run_record(state, group, record + machine.record_size)
