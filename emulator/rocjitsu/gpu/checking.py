"""What the GPUs and the driver tell the checks, if the launcher has given them any."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from rocjitsu.memory.address_space import Region

if TYPE_CHECKING:
    from rocjitsu.engine.instrumentation import InstrumentedKernel, Plugin


class Ledger(Protocol):
    """Knows what the application asked its runtime for, where the driver sees only large blocks."""

    def allocated(self, address: int, size: int, block: Region, is_vram: bool) -> None: ...

    def freed(self, address: int, may_hold: bool = True) -> bool:
        """Say whether to hold the memory back from reuse."""

    def unmapped(self, start: int, end: int) -> None: ...

    def next_to_release(self, urgently: bool) -> int:
        """The address of memory that need not be held back any longer, or 0."""

    def written(self, address: int, size: int) -> None:
        """By a copy engine."""

    def shared(self, address: int) -> None:
        """With a writer that goes unseen, such as another process."""


class Checker(Protocol):
    """Of one process."""

    @property
    def ledger(self) -> Ledger | None: ...

    def plugins(self, kernel: "InstrumentedKernel", name: str, origin: int) -> "Sequence[Plugin]": ...


class Unchecked:
    ledger = None

    def plugins(self, kernel: "InstrumentedKernel", name: str, origin: int) -> "Sequence[Plugin]":
        return ()
