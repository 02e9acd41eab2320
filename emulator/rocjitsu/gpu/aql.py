"""Compute queues, whose packets are those of HSA's Architected Queuing Language."""

import operator
import struct
from collections.abc import Callable

from rocjitsu.engine.launch import DispatchStatus, Fault, FaultKind, Launch
from rocjitsu.gpu.activity import Activity
from rocjitsu.gpu.context import TICK_NANOSECONDS, Context, clock
from rocjitsu.gpu.kernels import KernelRun, Launcher, Untranslated
from rocjitsu.gpu.queue import ErrorCode, InvalidPacket, Pace, Queue, Ring

PACKET_BYTES = 64
MAX_WORKGROUP_ITEMS = 1024

_PACKETS_PER_TURN = 32
_INVALID = 1  # the type of a slot that holds no packet yet
_COMPLETION_SIGNAL = 7  # the qword, in every type of packet
_READ_POINTER_AT = 128  # in amd_queue_t, which kernels can ask for

_DISPATCH = struct.Struct("<2xH3H2x3I2I2Q")
_BARRIER = struct.Struct("<8x5Q")
_BARRIER_VALUE = struct.Struct("<8xQqqI")
_INDIRECT_BUFFER = struct.Struct("<8xQI")
_CONDITIONS = (operator.eq, operator.ne, operator.lt, operator.ge)

_PM4_NOP = 0x10
_PM4_ACQUIRE_MEM = 0x58

_QUEUE_ERRORS = {
    FaultKind.TRAP: ErrorCode.TRAP,
    FaultKind.ILLEGAL_INSTRUCTION: ErrorCode.ILLEGAL_INSTRUCTION,
}

# Takes a packet's offset in the shared memory. Returns None once the packet is complete.
Handler = Callable[["AqlQueue", int], Pace | None]


class AqlQueue(Queue):
    """Its packets run one after another, which is an order that any barrier bits allow."""

    kind = "compute"

    def __init__(self, context: Context, ring: Ring, activity: Activity, launcher: Launcher) -> None:
        super().__init__(context, ring, activity)
        self._launcher = launcher
        self._octets = context.memory.octets
        self._run: KernelRun | None = None
        self._started = 0  # when the packet at the head did, if it has

    def interrupt(self) -> None:
        super().interrupt()
        if run := self._run:
            run.interrupt()

    def retire(self) -> None:
        if self._run:
            self._run.abandon()
            self._account_for(self._run)

    def _work(self) -> Pace:
        octets, qwords = self._octets, self._qwords
        for completed in range(_PACKETS_PER_TURN):
            packet = self._ring_offset + self._position * PACKET_BYTES % self.ring.size
            if self._run:
                pace = self._advance(self._run)
            elif qwords[self._write_pointer] <= self._position or octets[packet] == _INVALID:
                return Pace.BUSY if completed else Pace.EMPTY
            else:
                self._started = clock()
                pace = _HANDLERS.get(octets[packet], AqlQueue._unknown)(self, packet)
            if pace is Pace.WAITING and not self._run:
                self._waiting_since = self._waiting_since or self._started * TICK_NANOSECONDS
            if pace is not None:
                return Pace.BUSY if completed else pace
            if self._waiting_since:
                self._trace_wait()
            signal = qwords[packet // 8 + _COMPLETION_SIGNAL]
            octets[packet] = _INVALID
            qwords[self._read_pointer] = self._position = self._position + 1
            if signal:
                self.context.complete(signal, self._started)
        return Pace.BUSY

    def _dispatch(self, packet: int) -> Pace | None:
        fields = _DISPATCH.unpack_from(self._octets, packet)
        setup, width, height, depth, _, _, _, scratch_bytes, lds_bytes, descriptor, kernarg = fields
        if not setup & 3:
            raise InvalidPacket(ErrorCode.DIMENSIONS, "a grid of no dimensions")
        if not 0 < width * height * depth <= MAX_WORKGROUP_ITEMS:
            raise InvalidPacket(ErrorCode.WORKGROUP_SIZE, f"a workgroup of {width}x{height}x{depth} items")
        if lds_bytes > self.context.model.target.lds_bytes:
            raise InvalidPacket(ErrorCode.LDS_SIZE, f"a workgroup with {lds_bytes} bytes of LDS")
        if not descriptor:
            raise InvalidPacket(ErrorCode.CODE, "a dispatch with no kernel")
        launch = Launch(
            descriptor,
            fields[4:7],
            fields[1:4],
            kernarg,
            lds_bytes,
            scratch_bytes,
            self.ring.start + packet - self._ring_offset,
            self.ring.read_pointer - _READ_POINTER_AT,
            self._position,
        )
        try:
            self._run = run = self._launcher.start(launch)
        except Untranslated as error:
            self._report(error.finding)
            self._raise_queue_error(ErrorCode.ILLEGAL_INSTRUCTION)
            return Pace.EMPTY
        except ValueError as error:  # the kernel needs more than a wave can have
            raise InvalidPacket(ErrorCode.RESOURCES, str(error)) from error
        return self._advance(run) if run else None

    def _advance(self, run: KernelRun) -> Pace | None:
        if self._has_ended:  # it was interrupted just as the kernel started
            return Pace.EMPTY
        progress = run.advance()
        if progress is DispatchStatus.RUNNING or progress is DispatchStatus.WAITING:
            return Pace.BUSY if progress is DispatchStatus.RUNNING else Pace.WAITING
        self._run = None
        self._account_for(run)
        if progress is DispatchStatus.FINISHED:
            return None
        if progress is DispatchStatus.FAULTED:
            self._raise_fault(run.fault)
        self._has_ended = True
        return Pace.EMPTY

    def _account_for(self, run: KernelRun) -> None:
        if self._activity.on_span:
            self._trace("kernel", run.name, self._started * TICK_NANOSECONDS, **run.details())
        for finding in run.findings(self.context.source_lines):
            self._report(finding)

    def _raise_fault(self, fault: Fault) -> None:
        if fault.kind is FaultKind.MEMORY:
            self._raise_memory_fault(fault.address or 0, fault.read_only)
        elif fault.kind is FaultKind.TIMEOUT:
            self._raise_hang()
        else:
            self._raise_queue_error(_QUEUE_ERRORS[fault.kind])

    def _barrier_and(self, packet: int) -> Pace | None:
        signals = filter(None, _BARRIER.unpack_from(self._octets, packet))
        return Pace.WAITING if any(map(self.context.signal_value, signals)) else None

    def _barrier_or(self, packet: int) -> Pace | None:
        signals = list(filter(None, _BARRIER.unpack_from(self._octets, packet)))
        return Pace.WAITING if signals and all(map(self.context.signal_value, signals)) else None

    def _barrier_value(self, packet: int) -> Pace | None:
        signal, operand, mask, condition = _BARRIER_VALUE.unpack_from(self._octets, packet)
        if condition >= len(_CONDITIONS):
            raise InvalidPacket(ErrorCode.VENDOR_PACKET, f"a barrier with condition {condition}")
        if signal and not _CONDITIONS[condition](self.context.signal_value(signal) & mask, operand):
            return Pace.WAITING
        return None

    def _indirect_buffer(self, packet: int) -> None:
        """PM4 commands, which the runtime uses only to invalidate the instruction cache."""
        address, control = _INDIRECT_BUFFER.unpack_from(self._octets, packet)
        commands = memoryview(self.context.space.read(address & 0xFFFF_FFFF_FFFC, 4 * (control & 0xFFFFF)))
        while commands:
            (header,) = struct.unpack_from("<I", commands)
            opcode = header >> 8 & 0xFF
            if opcode == _PM4_ACQUIRE_MEM:
                self._launcher.code_changed()
            elif opcode != _PM4_NOP:
                raise InvalidPacket(ErrorCode.VENDOR_PACKET, f"PM4 command {opcode:#x} is not supported")
            commands = commands[4 * ((header >> 16 & 0x3FFF) + 2) :]

    def _vendor(self, packet: int) -> Pace | None:
        packet_format = self._octets[packet + 2]
        if packet_format not in _VENDOR_HANDLERS:
            raise InvalidPacket(ErrorCode.VENDOR_PACKET, f"vendor format {packet_format} is not supported")
        return _VENDOR_HANDLERS[packet_format](self, packet)

    def _unknown(self, packet: int) -> None:
        raise InvalidPacket(ErrorCode.PACKET, f"type {self._octets[packet]} is not supported")


_HANDLERS: dict[int, Handler] = {
    0: AqlQueue._vendor,
    2: AqlQueue._dispatch,
    3: AqlQueue._barrier_and,
    5: AqlQueue._barrier_or,
}
_VENDOR_HANDLERS: dict[int, Handler] = {1: AqlQueue._indirect_buffer, 2: AqlQueue._barrier_value}
