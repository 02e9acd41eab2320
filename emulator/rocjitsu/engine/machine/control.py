"""How a machine moves a wave on, stops it, and deals with the other waves and with Python."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from rocjitsu.engine.abi import requests
from rocjitsu.engine.abi.requests import Request
from rocjitsu.engine.abi.slots import JUMP_BUCKETS, HandlerFrame, JumpTarget, TerminatorSlot
from rocjitsu.engine.abi.state import ALL_BARRIERS, StopReason, WaveState
from rocjitsu.ir.control import forever, leave, when
from rocjitsu.ir.memory import Field, Pointer, Variable
from rocjitsu.ir.values import U32, U64, Int, Mask
from rocjitsu.isa.semantics.wave import Membership, NamedBarrier, Pause
from rocjitsu.isa.traits import Space


class ControlUnit(ABC):
    """Every effect of an instruction beyond registers and memory. `Wave` explains most of the methods."""

    @abstractmethod
    def assumes(self, condition: Callable[[], Mask], of_all_lanes: bool) -> bool: ...

    @abstractmethod
    def next_pc(self) -> U64: ...

    @abstractmethod
    def branch(self, taken: Mask) -> None: ...

    @abstractmethod
    def jump(self, pc: U64, mode: U32 | None) -> None: ...

    @abstractmethod
    def pause(self, reason: Pause) -> None: ...

    @abstractmethod
    def end(self) -> None: ...

    @abstractmethod
    def stop(self, reason: StopReason) -> None:
        """Stop the wave at this instruction, which runs again if the wave is resumed."""

    @abstractmethod
    def before_load(self, space: Space) -> None:
        """A load of each lane is about to be made, so this is a chance to let other waves run."""

    @abstractmethod
    def before_store(self, space: Space) -> None:
        """A store is about to be made, which is such a chance too."""

    @abstractmethod
    def after_store(self, space: Space) -> None: ...

    @abstractmethod
    def signal_barrier(self) -> None: ...

    @abstractmethod
    def await_barrier(self) -> None: ...

    @abstractmethod
    def named_barrier(self, number: U32) -> NamedBarrier: ...

    @abstractmethod
    def membership(self) -> Membership: ...

    @abstractmethod
    def ask(self, request: Request, *arguments: Int | int) -> None:
        """Have Python serve a request that cannot fail. The result is in the workgroup's `answer`."""


class ThreadedControl(ControlUnit):
    """Follows the links in a block's `TerminatorSlot`, and returns to the scheduler to stop."""

    def __init__(self, frame: HandlerFrame) -> None:
        self._frame, self._wave, self._workgroup = frame, frame.wave, frame.workgroup
        self._terminator = TerminatorSlot(frame.slot)  # only for an instruction that ends its block

    def assumes(self, condition: Callable[[], Mask], of_all_lanes: bool) -> bool:
        return False

    def next_pc(self) -> U64:
        return self._terminator.next_pc

    def branch(self, taken: Mask) -> None:
        with when(taken):
            self.continue_or_yield(self._terminator.taken)
        self._frame.continue_at(self._terminator.not_taken)

    def jump(self, pc: U64, mode: U32 | None) -> None:
        if mode is not None:
            self._wave.mode = mode
        candidate = Variable(self._workgroup.jump_table.element_at(Pointer, (pc >> 2) % JUMP_BUCKETS))
        with forever() as loop:
            target = JumpTarget(candidate.value)
            loop.stop_if(target.pointer.is_null())
            with when((target.pc == pc) & (target.mode == self._wave.mode)):
                self.continue_or_yield(target.slot)
            candidate.value = target.next
        self._wave.wanted_pc = pc
        self.stop(StopReason.NEEDS_BLOCK)

    def pause(self, reason: Pause) -> None:
        if reason is Pause.BARRIER:
            self.signal_barrier()
            self._wait_at_barrier()
        else:
            self._wave.is_ahead = 0
            self._frame.stop(StopReason.ASLEEP, resume=self._terminator.not_taken)

    def end(self) -> None:
        self._wave.is_ahead, self._wave.arrivals, self._wave.awaited = 0, ALL_BARRIERS, ALL_BARRIERS
        self._workgroup.live -= 1
        leave(U32(StopReason.ENDED))

    def stop(self, reason: StopReason) -> None:
        self._frame.stop(reason)

    def before_load(self, space: Space) -> None:
        """Yield if the wave is ahead. On a card the others catch up meanwhile, and kernels rely on that."""
        if space is Space.GLOBAL:
            self._yield_if_set(WaveState.is_ahead)

    def before_store(self, space: Space) -> None:
        """On a card, waves that set out together have all issued their loads before one stores a result."""
        if space is Space.GLOBAL:
            self._yield_if_set(WaveState.yields_before_store)

    def _yield_if_set(self, flag: Field[U32]) -> None:
        pointer = self._wave.pointer + flag.offset
        with when(pointer.load(U32) != 0, likely=False):
            pointer.store(U32(0))
            self.stop(StopReason.YIELDED)

    def after_store(self, space: Space) -> None:
        if space is Space.GLOBAL:
            self._wave.is_ahead = (self._workgroup.live > 1).to(U32)

    def signal_barrier(self) -> None:
        self._wave.arrivals += 1

    def await_barrier(self) -> None:
        with when(self._wave.arrivals > self._workgroup.barriers, likely=True):
            self._wait_at_barrier()
        self.branch(Mask(False))

    def _wait_at_barrier(self) -> None:
        """Stop the wave, unless an idle trace can take it to its next barrier meanwhile."""
        wave, workgroup, terminator = self._wave, self._workgroup, self._terminator
        wave.is_ahead, wave.yields_before_store = 1, (workgroup.live > 1).to(U32)
        wave.awaited, wave.resume = wave.arrivals, terminator.not_taken
        idle_trace = terminator.idle_trace
        with when(~idle_trace.is_null()), when(workgroup.executed < workgroup.yield_at, likely=True):
            self._frame.at(wave.resume).continue_in(idle_trace)
        leave(U32(StopReason.AT_BARRIER))

    def named_barrier(self, number: U32) -> NamedBarrier:
        return self._workgroup.named_barrier(number)

    def membership(self) -> Membership:
        return Membership(self._wave.membership)

    def ask(self, request: Request, *arguments: Int | int) -> None:
        requests.ask(self._workgroup, request, *arguments)

    def continue_or_yield(self, slot: Pointer) -> None:
        """Go on at a slot, unless the wave's turn is over. Every loop passes through this."""
        with when(self._workgroup.executed >= self._workgroup.yield_at, likely=False):
            self._frame.stop(StopReason.YIELDED, resume=slot)
        self._frame.continue_at(slot)
