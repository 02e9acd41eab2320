"""Fused handlers: one function for a whole run of instructions, in place of the first one's handler.

The definitions are the same, but their fields are constants. So LLVM can keep values in the host's
registers from one instruction to the next, and around a loop, and drop stores that are overwritten.
An access that strays from its pattern leaves the run, and the instructions' own handlers go on from there.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.engine.forms import Form
from rocjitsu.engine.handlers.threaded import emit_handler, handler_parameters, run_record
from rocjitsu.engine.handlers.tuned import TunedMachine, hand_over
from rocjitsu.engine.native.library import routine
from rocjitsu.engine.state import GroupState, WaveState
from rocjitsu.ir.control import jump, when
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, UNSIGNED, Int, Mask, Value
from rocjitsu.isa.instruction import Kind, Register

_EXEC = WaveState.scalars.offset + 4 * Register.EXEC


class Part(NamedTuple):
    form: Form
    fields: tuple[int, ...]


class FusedMachine(TunedMachine):
    reloads_pairs = False  # LLVM can forward each half from its store

    def __init__(
        self,
        part: Part,
        state: WaveState,
        group: GroupState,
        record: Pointer,
        all_active: bool,
        loop: str | None,
    ) -> None:
        self._constants = part.fields
        self._loop = loop  # the label at which a taken branch goes on
        super().__init__(part.form, state, group, record)
        self.all_active = all_active

    def _load_field(self, index: int) -> U32:
        return U32(self._constants[index])

    def _locate(self, role: str) -> Pointer:
        return self.state.pointer + self.field(role)

    def set(self, register: int, value: Int) -> None:
        self.all_active &= register < Register.EXEC
        super().set(register, value)

    def index(self, role: str, registers: U32) -> None:
        self.all_active &= self.operands[role].kind is not Kind.SGPR  # it might land on EXEC
        super().index(role, registers)

    def write_scalar(self, role: str, dword: int, value: Value) -> None:
        self.all_active &= self._constants[self._names.index(role)] + 4 * dword + value.bits // 8 <= _EXEC
        super().write_scalar(role, dword, value)

    def branch(self, taken: Mask) -> None:
        if self._loop:
            with when(taken & (self.group.executed < self.group.yield_at), likely=True):
                jump(self._loop)
        super().branch(taken)


def _emit_run(
    parts: Sequence[Part],
    state: WaveState,
    group: GroupState,
    record: Pointer,
    all_active: bool,
    loop: str | None,
) -> None:
    for part in parts:
        machine = FusedMachine(part, state, group, record, all_active, loop)
        if machine.ends_block:
            machine.count_instructions()
            if not loop:  # the rest of the block may yet earn its promotion
                machine.count_run()
        machine.definition.emit(machine)
        record, all_active = record + machine.record_size, machine.all_active
    if not machine.ends_block:
        run_record(state, group, record)


@routine
def fused(parts: tuple[Part, ...], loops: bool, often_divergent: bool) -> None:
    """With `loops`, the run ends in a branch to its own start."""
    function = current()
    function.optimized = True
    state, group, record = handler_parameters()
    start = function.name("run")
    function.begin(start)
    loop = start if loops else None
    with when((state.pointer + _EXEC).load(UNSIGNED[parts[0].form.setting.lanes]) == -1):
        _emit_run(parts, state, group, record, True, loop)
    if often_divergent:
        _emit_run(parts, state, group, record, False, loop)
    elif parts[0].form.space:
        hand_over(state, group, record)
    else:
        emit_handler(parts[0].form, state, group, record)
