"""A transaction: a part of a trace that changes nothing until it commits.

Its loads, arithmetic and guards come first, and its stores and register writes last. So when a guard fails,
the wave is still as it was at the transaction's start, and the general handlers take over from there. They
alone fault or call Python, which is why both happen at their very instruction.
"""

from collections.abc import Callable
from copy import copy

from rocjitsu.engine.abi.slots import HandlerFrame
from rocjitsu.engine.machine.control import ThreadedControl
from rocjitsu.engine.traces.registers import PendingRegisters
from rocjitsu.engine.traces.tree import Masking, Needed
from rocjitsu.ir.control import when
from rocjitsu.ir.memory import Field, Pointer
from rocjitsu.ir.values import I64, U32, Mask
from rocjitsu.isa.traits import Space


class Transaction:
    """What one path of a trace has done since it last committed."""

    def __init__(self, frame: HandlerFrame, lanes: int, miss: Callable[[Pointer | None, int], None]) -> None:
        """`miss` emits the way out, given the slot where the transaction began and the step at fault."""
        self.frame, self._miss = frame, miss
        self.registers = PendingRegisters(frame.wave, lanes)
        self.step = 0  # the number of the latest
        self.instructions = 0  # of the blocks whose ends it has passed
        self.is_fresh = True  # whether the trace has neither accessed memory nor committed
        self._start: Pointer | None = None
        self._stores: tuple[Callable[[], None], ...] = ()
        self._lds_reaches: dict[str, tuple[I64, I64, int]] = {}  # a start, an extent and a step

    def fork(self) -> "Transaction":
        """A copy for one arm of a branch."""
        other = copy(self)
        other.registers = self.registers.fork()
        other._lds_reaches = dict(self._lds_reaches)
        return other

    def miss(self) -> None:
        self._miss(self._start, self.step)

    def guard(self, condition: Mask) -> None:
        with when(~condition, likely=False):
            self.miss()

    def guard_lds(self, base: str, start: I64, extent: I64) -> None:
        """Guard that the LDS has `start + extent` bytes. Accesses from one `base` share a single check.

        That waits for the commit. Until then, a load from past the end reads the workgroup's own memory.
        """
        start, earlier, _ = self._lds_reaches.get(base, (start, extent, self.step))
        self._lds_reaches[base] = start, extent.max(earlier), self.step

    def defer(self, store: Callable[[], None]) -> None:
        """Emit a store when the transaction commits."""
        self._stores += (store,)

    def commit(self, needed: Needed, next_slot: Pointer | None = None) -> None:
        """Make all changes. The next transaction, if there is one, starts at `next_slot`."""
        while self._lds_reaches:
            start, extent, step = self._lds_reaches.popitem()[1]
            with when(start + extent > self.frame.workgroup.lds_bytes.to(I64), likely=False):
                self._miss(self._start, step)
        self.registers.commit(needed)  # first, since it may still load from the LDS
        if self._stores:
            # LLVM cannot know that a flat address may lead to the LDS.
            self.frame.workgroup.lds.clobber()
            for store in self._stores:
                store()
            self.frame.workgroup.lds.clobber()
        if self.instructions:
            self.frame.workgroup.executed += self.instructions
        self.instructions, self.is_fresh, self._start, self._stores = 0, False, next_slot, ()


class TransactionControl(ThreadedControl):
    """The control unit within a transaction. A branch only notes its condition, for the trace to follow."""

    def __init__(self, transaction: Transaction, masking: Masking) -> None:
        super().__init__(transaction.frame)
        self._transaction, self._masking = transaction, masking
        self.is_taken = Mask(False)

    def assumes(self, condition: Callable[[], Mask], of_all_lanes: bool) -> bool:
        if of_all_lanes and self._masking:
            return False
        self._transaction.guard(condition())
        return True

    def branch(self, taken: Mask) -> None:
        self.is_taken = taken

    def _yield_if_set(self, flag: Field[U32]) -> None:
        """No other wave can tell a yield at the trace's start from one here, as long as that is fresh."""
        if self._transaction.is_fresh:
            super()._yield_if_set(flag)
        else:
            self._transaction.guard((self._wave.pointer + flag.offset).load(U32) == 0)

    def after_store(self, space: Space) -> None:
        if space is Space.GLOBAL:
            after_store = super().after_store
            self._transaction.defer(lambda: after_store(space))
