"""Tuned handlers: for a load or a store that has one stride pattern, and every lane active.

Guards check that. Where one fails, the general handler takes over, before any register has changed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import StopReason
from rocjitsu.engine.accesses import tlb
from rocjitsu.engine.accesses.patterns import ROWS, Pattern
from rocjitsu.engine.accesses.prefetching import predict_next_load
from rocjitsu.engine.accesses.run_copies import load_runs, pattern_for_storing, reorders_lanes, store_to_runs
from rocjitsu.engine.accesses.runs import Runs
from rocjitsu.engine.accesses.sampling import count_access
from rocjitsu.engine.handlers.general import ProfiledControl, load_fields
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.engine.machine.memory import GeneralMemory
from rocjitsu.engine.machine.registers import RegistersInMemory
from rocjitsu.engine.machine.wave import WaveMachine
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.bit_logic import is_full
from rocjitsu.ir.control import when
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, UNSIGNED, Int, IntT, Mask
from rocjitsu.ir.vectors import concatenate, has_mask_registers
from rocjitsu.isa.instruction import Register
from rocjitsu.isa.semantics.wave import Address
from rocjitsu.isa.traits import Space

_AVX2_REGISTERS, _AVX2_LANES = 16, 8


def _guard(frame: HandlerFrame, condition: Mask) -> None:
    with when(~condition, likely=False):
        frame.fall_back()


class _GuardedControl(ProfiledControl):
    """Lets a definition assume what it likes, and falls back to the general handler where that is wrong."""

    def assumes(self, condition: Callable[[], Mask], of_all_lanes: bool) -> bool:
        _guard(self._frame, condition())
        return True


class _TunedRegisters(RegistersInMemory):
    """Registers in memory, of a wave whose EXEC is known to be full."""

    def __init__(self, form: OpForm, frame: HandlerFrame) -> None:
        super().__init__(form, frame, load_fields(form, frame))
        self.loaded_from: dict[str, Pointer] = {}  # the register that a vector was read from, by its IR name

    def get(self, register: int, kind: type[IntT]) -> IntT:
        is_exec = register == Register.EXEC and kind is UNSIGNED[self._lanes]
        return kind(-1) if is_exec else super().get(register, kind)

    def read_vector(self, role: str, dword: int) -> U32:
        value = super().read_vector(role, dword)
        self.loaded_from[value.ir] = self.vector_pointer(role, dword)
        return value

    def _merge(self, pointers: Sequence[Pointer], values: Sequence[U32], lanes: Int) -> Sequence[U32]:
        return values if is_full(lanes) else self._blend(pointers, values, lanes)


class _TunedMemory(GeneralMemory):
    """Moves whole runs of the form's pattern. A wide load goes straight into `registers`."""

    def __init__(self, form: OpForm, frame: HandlerFrame, registers: _TunedRegisters) -> None:
        super().__init__(form, frame, tlb.assigned_entry, partial(frame.stop, StopReason.FAULTED))
        self._form, self._registers = form, registers

    def load(self, address: Address, size: int, lanes: Int) -> list[U32]:
        runs = self._guarded_runs(address, size, lanes, self._pattern(address), writing=False)
        rows = load_runs(runs, size, is_shared=address.space is Space.GLOBAL)
        if not self._overflows_host_registers(size):
            dwords = [concatenate(parts) for parts in zip(*rows, strict=True)]
            self._prefetch(address, runs)
            return dwords
        runs.keep_offsets_at(self._workgroup.high_offsets)  # `dst` may overwrite the address's register
        self._write_early(rows)
        self._prefetch(address, runs)
        return [self._registers.read_vector("dst", dword) for dword in range(size // 4)]

    def store(self, address: Address, size: int, lanes: Int, dwords: Sequence[U32]) -> None:
        pattern = pattern_for_storing(self._pattern(address), size)
        runs = self._guarded_runs(address, size, lanes, pattern, writing=True)
        if reorders_lanes(pattern):
            _guard(self._frame, runs.lie_apart())
        store_to_runs(runs, size, dwords)

    def _prefetch(self, address: Address, runs: Runs) -> None:
        if address.space is Space.GLOBAL:
            predict_next_load(self._wave, self._workgroup, self._tlb_entry(), runs)

    def _overflows_host_registers(self, size: int) -> bool:
        """Whether a load fills all of `dst`, and with more than the host could hold until then."""
        dst = dict(self._form.operands).get("dst")
        fills_dst = dst is not None and 4 * dst.dwords == size
        needed = size // 4 * self._lanes // _AVX2_LANES
        return fills_dst and needed > _AVX2_REGISTERS and not has_mask_registers()

    def _write_early(self, rows: Iterable[list[U32]]) -> None:
        """Write each row as it comes. The definition's writes then change nothing, and LLVM drops them."""
        for index, row in enumerate(rows):
            for dword, part in enumerate(row):
                (self._registers.vector_pointer("dst", dword) + 4 * index * part.lanes).store(part)

    def _pattern(self, address: Address) -> Pattern:
        """A copy between the LDS and global memory is tuned to its global end, and to rows at the other."""
        return self._form.pattern if self._form.pattern and address.space is self._form.space else ROWS

    def _guarded_runs(self, address: Address, size: int, lanes: Int, pattern: Pattern, writing: bool) -> Runs:
        if not is_full(lanes):
            _guard(self._frame, lanes == -1)
        bounds = self._bounds(address, writing)
        runs = Runs(pattern, address, size, self._lanes, bounds, self._registers.loaded_from.get)
        _guard(self._frame, runs.found)
        return runs


@routine
def tuned_handler(form: OpForm) -> None:
    current().optimized = True
    frame = HandlerFrame.parameters()
    _guard(frame, ~count_access(frame.workgroup))  # the general handler takes the samples
    _guard(frame, frame.wave.exec(form.config.lanes) == -1)
    registers = _TunedRegisters(form, frame)
    memory = _TunedMemory(form, frame, registers)
    WaveMachine(form, frame, registers, memory, _GuardedControl(form, frame)).emit()
    frame.continue_at(frame.slot + form.slot_bytes)
