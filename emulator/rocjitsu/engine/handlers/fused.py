"""Fused handlers: one function for a sequence of instructions, in place of the first one's handler.

The definitions are the same, but their fields are constants. So LLVM can keep values in the host's
registers from one instruction to the next, and around a loop, and drop stores that are overwritten.
An access that strays from its pattern leaves the function, and the instructions' own handlers go on.
"""

from collections.abc import Sequence
from typing import NamedTuple

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.abi.state import sgpr_offset
from rocjitsu.engine.handlers.general import count_block_run, count_instructions, emit_general_handler
from rocjitsu.engine.handlers.tuned import GuardedControl, TunedMemory, TunedRegisters
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.engine.machine.wave import WaveMachine
from rocjitsu.engine.native.library import routine
from rocjitsu.ir.control import jump, when
from rocjitsu.ir.function import current
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, UNSIGNED, Int, Mask, Value
from rocjitsu.isa.instruction import Kind, Register

_EXEC_OFFSET = sgpr_offset(Register.EXEC)


class FusedOp(NamedTuple):
    """One instruction of a fused handler."""

    form: OpForm
    fields: tuple[int, ...]


class _FusedRegisters(TunedRegisters):
    """Registers at constant offsets, so it is known which writes may change EXEC."""

    _reloads_pairs = False  # LLVM can forward each half from its store

    def __init__(self, op: FusedOp, frame: HandlerFrame, all_active: bool) -> None:
        self._constants = dict(zip(op.form.field_names, op.fields, strict=True))
        super().__init__(op.form, frame, [U32(constant) for constant in self._constants.values()])
        self.all_active = all_active

    def set(self, register: int, value: Int) -> None:
        self.all_active &= register < Register.EXEC
        super().set(register, value)

    def index(self, role: str, registers: U32) -> None:
        self.all_active &= self._operands[role].kind is not Kind.SGPR  # it might land on EXEC
        super().index(role, registers)

    def write_scalar(self, role: str, dword: int, value: Value) -> None:
        end = self._constants[role] + 4 * dword + value.bits // 8
        self.all_active &= end <= _EXEC_OFFSET
        super().write_scalar(role, dword, value)

    def _locate(self, role: str) -> Pointer:
        return self._wave.pointer + self.field(role)


class _LoopControl(GuardedControl):
    """A taken branch goes to a label in the same function, until the wave's turn is over."""

    def __init__(self, frame: HandlerFrame, label: str) -> None:
        super().__init__(frame)
        self._label = label

    def branch(self, taken: Mask) -> None:
        with when(taken & (self._workgroup.executed < self._workgroup.yield_at), likely=True):
            jump(self._label)
        super().branch(taken)


def _emit_sequence(ops: Sequence[FusedOp], frame: HandlerFrame, all_active: bool, loop: str | None) -> None:
    for op in ops:
        registers = _FusedRegisters(op, frame, all_active)
        control = _LoopControl(frame, loop) if loop else GuardedControl(frame)
        machine = WaveMachine(op.form, frame, registers, TunedMemory(op.form, frame, registers), control)
        if op.form.ends_block:
            count_instructions(frame)
            if not loop:  # the rest of the block may yet earn its promotion
                count_block_run(frame, machine)
        machine.emit()
        frame, all_active = frame._replace(slot=frame.slot + op.form.slot_bytes), registers.all_active
    if not ops[-1].form.ends_block:
        frame.continue_at(frame.slot)


@routine
def fused_handler(ops: tuple[FusedOp, ...], loops: bool, often_divergent: bool) -> None:
    """One handler for a sequence of ops. With `loops`, the sequence ends in a branch to its own start.

    Unless it is `often_divergent`, it is fused only for a full EXEC.
    """
    function, first = current(), ops[0].form
    function.optimized = True
    frame = HandlerFrame.parameters()
    start = function.name("run")
    function.begin(start)
    loop = start if loops else None
    with when((frame.wave.pointer + _EXEC_OFFSET).load(UNSIGNED[first.config.lanes]) == -1):
        _emit_sequence(ops, frame, True, loop)
    if often_divergent:
        _emit_sequence(ops, frame, False, loop)
    elif first.space:
        frame.fall_back()
    else:
        emit_general_handler(first, frame)
