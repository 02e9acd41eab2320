"""What every kind of queue has: a ring of packets, and ways to fail."""

import itertools
import struct
import time
from abc import ABC, abstractmethod
from enum import IntEnum
from typing import NamedTuple

from rocjitsu.engine.launch import FaultKind
from rocjitsu.gpu.activity import Activity, Finding, Span, Track
from rocjitsu.gpu.context import Context
from rocjitsu.memory.address_space import BadAddress, OwnerGone

# The end of the header of a queue's context save area: where to note an error, and whom to tell.
_ERROR_REPORTING, _ERROR_REPORTING_AT = struct.Struct("<QI"), 24


_numbers = itertools.count(1)


class Pace(IntEnum):
    """How soon a queue wants its next turn."""

    EMPTY = 0
    WAITING = 1  # for another queue or for the host
    BUSY = 2


class ErrorCode(IntEnum):
    """The driver's EC_QUEUE_* numbers."""

    TRAP = 2
    ILLEGAL_INSTRUCTION = 4
    DIMENSIONS = 16
    LDS_SIZE = 17
    CODE = 18
    PACKET = 20
    WORKGROUP_SIZE = 21
    RESOURCES = 22
    VENDOR_PACKET = 23


class InvalidPacket(Exception):
    def __init__(self, code: ErrorCode, cause: str) -> None:
        super().__init__(cause)
        self.code = code


class Ring(NamedTuple):
    """Where a queue is. These are GPU addresses."""

    start: int
    size: int
    read_pointer: int
    write_pointer: int
    save_area: int = 0


class Queue(ABC):
    """Raises BadAddress if its ring or pointers are not in memory that the runtime allocated."""

    kind: str

    def __init__(self, context: Context, ring: Ring, activity: Activity) -> None:
        self.context = context
        self.ring = ring
        self.is_paused = False
        self._has_ended = False  # by an error, or because it is being destroyed
        self._activity = activity
        self._track = Track(context.pid, f"GPU {context.gpu_index}, {self.kind} queue {next(_numbers)}")
        self._ring_offset = context.offset_of(ring.start, ring.size)
        self._qwords = context.memory.qwords
        self._read_pointer = context.offset_of(ring.read_pointer, 8) // 8  # indices into those
        self._write_pointer = context.offset_of(ring.write_pointer, 8) // 8
        self._waiting_since = 0  # the nanosecond, if the packet at the head has had to wait
        self._position = 0  # in the pointers' unit; it never wraps

    def has_work(self) -> bool:
        if self._qwords[self._write_pointer] <= self._position:
            return False
        return not (self.is_paused or self._has_ended or self.context.is_halted)

    def take_turn(self) -> Pace:
        if not self.has_work():
            return Pace.EMPTY
        try:
            return self._work()
        except OwnerGone:
            self.context.is_halted = True
        except BadAddress as error:
            message = f"memory fault in a packet of a {self.kind} queue: {error}"
            self._report(Finding(FaultKind.MEMORY, message, address=error.address))
            self._raise_memory_fault(error.address, error.read_only)
        except InvalidPacket as error:
            message = f"invalid packet in a {self.kind} queue: {error}"
            self._report(Finding(FaultKind.ILLEGAL_INSTRUCTION, message))
            self._raise_queue_error(error.code)
        return Pace.EMPTY

    def interrupt(self) -> None:
        """Cut its turn short, and start no more work. Any thread may call this."""
        self._has_ended = True

    def retire(self) -> None:  # noqa: B027 (most queues have nothing under way between turns)
        """Abandon what is under way. The queue gets no more turns."""

    @abstractmethod
    def _work(self) -> Pace:
        """Do a few milliseconds at most of the work that has been submitted."""

    def _report(self, finding: Finding) -> None:
        self._activity.add_finding(finding._replace(pid=self.context.pid))
        self._trace("finding", finding.kind, None, message=finding.message)

    def _trace(self, category: str, name: str, since: int | None, **details: object) -> None:
        """Put on the timeline what ends now, and began at some nanosecond unless it took no time."""
        if on_span := self._activity.on_span:
            now = time.monotonic_ns()
            on_span(Span(self._track, category, name, since or now, now, details))

    def _trace_wait(self) -> None:
        self._trace("wait", "waiting for a signal", self._waiting_since)
        self._waiting_since = 0

    def _raise_memory_fault(self, address: int, read_only: bool) -> None:
        self.context.is_halted = True
        self.context.host.memory_fault(self.context.gpu_id, address, read_only)

    def _raise_hang(self) -> None:
        self.context.is_halted = True
        self.context.host.hang(self.context.gpu_id)

    def _raise_queue_error(self, code: ErrorCode) -> None:
        self._has_ended = True
        space = self.context.space
        try:
            header = space.read(self.ring.save_area + _ERROR_REPORTING_AT, _ERROR_REPORTING.size)
            payload, event_id = _ERROR_REPORTING.unpack(header)
            space.write(payload, (1 << code - 1).to_bytes(8, "little"))
        except (BadAddress, OwnerGone):
            self._raise_hang()  # the queue has no way to report an error
        else:
            self.context.host.queue_failed(event_id)
