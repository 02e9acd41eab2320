"""The base classes of `torch.cuda.Stream` and `torch.cuda.Event`. A stream's id is its hipStream_t."""

import ctypes
import weakref
from typing import Any, Self

import torch

from rocjitsu_torch import hip, library, waiting
from rocjitsu_torch.runtime import graphs
from rocjitsu_torch.runtime.refusals import not_supported

_DEFAULT_STREAM = 0
_CUDA = 1  # as c10::DeviceType numbers it

_EVENT_BLOCKING, _EVENT_WITHOUT_TIMING, _EVENT_INTERPROCESS = 1, 2, 4


class StreamBase(torch._C.Stream):
    def __new__(cls, priority: int = 0, stream_ptr: int | None = None, **identity: Any) -> Self:
        if stream_ptr is not None:
            return super().__new__(cls, *_identity(stream_ptr, hip.current_device()))
        if identity:
            return super().__new__(cls, **identity)
        torch.cuda.init()
        return super().__new__(cls, torch.device("cuda"), priority=priority)

    @property
    def cuda_stream(self) -> int:
        return self.stream_id

    @property
    def priority(self) -> int:
        priority = ctypes.c_int()
        if self.stream_id != _DEFAULT_STREAM:
            hip.call("hipStreamGetPriority", self.stream_id, ctypes.byref(priority))
        return priority.value

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1

    def synchronize(self) -> None:
        if self == torch.cuda.current_stream():
            waiting.announce("Stream.synchronize")
        waiting.refuse_in_capture("Stream.synchronize", library.ask("capture_of", self.stream_id))
        super().synchronize()


class EventBase:
    """HIP's event is created when it is first recorded, on that stream's device."""

    device: torch.device | None = None
    cuda_event = 0
    _capture = 0  # the one in which the event was last recorded
    _flags: int
    _is_external: bool

    def __new__(cls, enable_timing: bool, blocking: bool, interprocess: bool, external: bool) -> Self:
        event = super().__new__(cls)
        options = {
            _EVENT_BLOCKING: blocking,
            _EVENT_WITHOUT_TIMING: not enable_timing,
            _EVENT_INTERPROCESS: interprocess,
        }
        event._flags = sum(flag for flag, is_wanted in options.items() if is_wanted)
        event._is_external = external
        return event

    @classmethod
    def from_ipc_handle(cls, device: torch.device, handle: bytes) -> Self:
        event = EventBase.__new__(cls, enable_timing=False, blocking=False, interprocess=True, external=False)
        event._create(device, "hipIpcOpenEventHandle", hip.IpcHandle.from_buffer_copy(handle))
        return event

    def ipc_handle(self) -> bytes:
        if not self.cuda_event:
            self._create(torch.device("cuda", hip.current_device()), "hipEventCreateWithFlags", self._flags)
        handle = hip.IpcHandle()
        hip.call("hipIpcGetEventHandle", ctypes.byref(handle), self.cuda_event)
        return bytes(handle)

    def record(self, stream: torch._C.Stream) -> None:
        if not self.cuda_event:
            self._create(stream.device, "hipEventCreateWithFlags", self._flags)
        if stream.device != self.device:
            raise RuntimeError(
                f"Event device {self.device} does not match recording stream's {stream.device}"
            )
        self._put_on(stream, "hipEventRecord", self.cuda_event, stream.stream_id)
        self._capture = library.ask("capture_of", stream.stream_id)

    def wait(self, stream: torch._C.Stream) -> None:
        if self.cuda_event:
            self._put_on(stream, "hipStreamWaitEvent", stream.stream_id, self.cuda_event, 0)

    def query(self) -> bool:
        self._refuse_if_captured("Event.query")
        return not self.cuda_event or hip.is_ready("hipEventQuery", self.cuda_event)

    def synchronize(self) -> None:
        self._refuse_if_captured("Event.synchronize")
        if self.cuda_event:
            hip.call("hipEventSynchronize", self.cuda_event)

    def elapsed_time(self, end_event: "EventBase") -> float:
        if (self._flags | end_event._flags) & _EVENT_WITHOUT_TIMING:
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self.cuda_event and end_event.cuda_event):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        milliseconds = ctypes.c_float()
        hip.call("hipEventElapsedTime", ctypes.byref(milliseconds), self.cuda_event, end_event.cuda_event)
        return milliseconds.value

    def _refuse_if_captured(self, step: str) -> None:
        if graphs.is_underway(self._capture):
            waiting.refuse_in_capture(step, self._capture)

    def _create(self, device: torch.device, function: str, how: object) -> None:
        with torch.cuda.device(device):
            self.cuda_event, self.device = hip.create(function, how), device
        weakref.finalize(self, hip.destroy, "hipEventDestroy", self.cuda_event).atexit = False

    def _put_on(self, stream: torch._C.Stream, function: str, *arguments: int) -> None:
        if self._is_external and torch.cuda.is_current_stream_capturing():
            raise not_supported("external events in a graph")
        with torch.cuda.device(stream.device_index):
            hip.call(function, *arguments)


def _identity(stream: int, device: int) -> tuple[int, int, int]:
    return stream, hip.current_device() if device < 0 else device, _CUDA


def _set_current(stream_id: int, device_index: int, device_type: int) -> None:
    torch._C._accelerator_setStream(torch._C.Stream(stream_id, device_index, device_type))


NATIVE = {
    "_CudaEventBase": EventBase,
    "_CudaStreamBase": StreamBase,
    "_cuda_getCurrentRawStream": hip.current_stream,
    "_cuda_getCurrentStream": lambda device: _identity(hip.current_stream(device), device),
    "_cuda_getDefaultStream": lambda device: _identity(_DEFAULT_STREAM, device),
    "_cuda_getStreamFromExternal": _identity,
    "_cuda_get_sync_debug_mode": waiting.debug_mode,
    "_cuda_setStream": _set_current,
    "_cuda_set_sync_debug_mode": waiting.set_debug_mode,
}
