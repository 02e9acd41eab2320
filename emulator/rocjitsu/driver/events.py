"""One process's KFD events. Their table is in shared memory, where the shim waits on them."""

import errno
import functools
import heapq

from rocjitsu.driver.abi import Struct, constants, ffi, packed
from rocjitsu.driver.errors import Refused
from rocjitsu.driver.memory.buffers import Buffer
from rocjitsu.memory.shared_memory import SharedMemory

MAILBOXES: int = constants.KFD_SIGNAL_EVENT_LIMIT
MAILBOX_PAGE_BYTES = 8 * MAILBOXES
SIGNAL_TYPES = (constants.KFD_IOC_EVENT_SIGNAL, constants.KFD_IOC_EVENT_DEBUG_EVENT)

_STATE_BYTES = ffi.sizeof("struct process_state")
_EMPTY_MAILBOX = (1 << 64) - 1
_HINTS = 256  # every GPU's interrupts carry at least eight bits of the event's id


class Events:
    """The Host of the process's GPU contexts."""

    def __init__(self, memory: SharedMemory, shim: Struct) -> None:
        self.offset = memory.allocate(_STATE_BYTES)
        self.mailboxes: Buffer | None = None
        self._memory = memory
        self.state = ffi.cast("struct process_state *", memory.base + self.offset)
        self._types: dict[int, int] = {}
        self._last_called: list[int] = []  # the events that a wave fired last
        # Heaps. Id 0 is NO_EVENT, and only a signal's event needs a mailbox.
        self._free_signal_ids = list(range(1, MAILBOXES))
        self._free_other_ids = list(range(MAILBOXES, constants.MAX_EVENTS))
        self.atomic_add = shim.rocjitsu_atomic_add
        self.fire = functools.partial(shim.rocjitsu_fire, self.state)

    def use_mailboxes(self, page: Buffer) -> None:
        if self.mailboxes or page.size < MAILBOX_PAGE_BYTES:
            raise Refused(errno.EINVAL)
        self._memory.octets[page.offset : page.offset + MAILBOX_PAGE_BYTES] = b"\xff" * MAILBOX_PAGE_BYTES
        self.mailboxes = page.hold()

    def create(self, event_type: int, auto_reset: bool) -> int:
        is_signal = event_type in SIGNAL_TYPES
        free_ids = self._free_signal_ids if is_signal else self._free_other_ids
        if not free_ids:
            raise Refused(errno.ENOSPC)
        event_id = heapq.heappop(free_ids)
        event = self.state.events[event_id]
        event.age, event.signaled, event.auto_reset, event.is_signal = 1, False, auto_reset, is_signal
        event.details = bytes(len(event.details))
        event.exists = True
        self._types[event_id] = event_type
        return event_id

    def destroy(self, event_id: int) -> None:
        self._find(event_id).exists = False
        self.fire(event_id)
        del self._types[event_id]
        heapq.heappush(self._free_signal_ids if event_id < MAILBOXES else self._free_other_ids, event_id)

    def reset(self, event_id: int) -> None:
        event = self._find(event_id)
        if not event.is_signal:
            raise Refused(errno.EINVAL)
        event.signaled = False

    def close(self) -> None:
        if self.mailboxes:
            self.mailboxes.release()
        self._memory.free(self.offset, _STATE_BYTES)

    def interrupt(self, hint: int) -> list[int]:
        if self.mailboxes is None:
            return []
        qwords, first = self._memory.qwords, self.mailboxes.offset // 8
        hinted = range(hint % _HINTS, MAILBOXES, _HINTS)
        written = [event_id for event_id in hinted if qwords[first + event_id] != _EMPTY_MAILBOX]
        for event_id in written:
            qwords[first + event_id] = _EMPTY_MAILBOX
            self.fire(event_id)
        return written

    def call(self, hint: int) -> None:
        self._last_called = self.interrupt(hint) or self._last_called

    def has_answered_calls(self) -> bool:
        events = (self.state.events[event_id] for event_id in self._last_called)
        return all(event.awaited_age == event.age for event in events if event.exists)

    def queue_failed(self, event_id: int) -> None:
        self.state.faulted = True
        self.fire(event_id)

    def memory_fault(self, gpu_id: int, address: int, read_only: bool) -> None:
        failure = {"NotPresent": not read_only, "ReadOnly": read_only}
        fields = {"failure": failure, "va": address % (1 << 64), "gpu_id": gpu_id}
        self._announce(constants.KFD_IOC_EVENT_MEMORY, packed("struct kfd_hsa_memory_exception_data", fields))

    def hang(self, gpu_id: int) -> None:
        fields = {"reset_cause": constants.KFD_HW_EXCEPTION_GPU_HANG, "memory_lost": True, "gpu_id": gpu_id}
        self._announce(
            constants.KFD_IOC_EVENT_HW_EXCEPTION, packed("struct kfd_hsa_hw_exception_data", fields)
        )

    def _announce(self, event_type: int, details: bytes) -> None:
        self.state.faulted = True
        for event_id, its_type in self._types.copy().items():
            if its_type == event_type:
                ffi.memmove(self.state.events[event_id].details, details, len(details))
                self.fire(event_id)

    def _find(self, event_id: int) -> Struct:
        if event_id not in self._types:
            raise Refused(errno.EINVAL)
        return self.state.events[event_id]
