"""The base classes of `torch.cuda.Stream` and `torch.cuda.Event`, on PyTorch's device-neutral ones."""

from typing import Any

import torch

_NULL_STREAM = 0


class StreamBase(torch._C.Stream):
    """Streams are told apart, but all their work goes to HIP's null stream in the order it is given."""

    cuda_stream = _NULL_STREAM
    priority: int

    def __new__(cls, priority: int = 0, stream_ptr: int = _NULL_STREAM, **identity: Any) -> "StreamBase":
        if stream_ptr != _NULL_STREAM:
            raise NotImplementedError("rocjitsu's PyTorch plugin does not support external streams")
        stream = super().__new__(cls, **identity or {"device": "cuda"})
        stream.priority = priority
        return stream

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -1


class EventBase:
    """It holds a `torch.Event`, whose `elapsed_time` refuses subclasses."""

    _event: torch._C.Event

    def __new__(cls, enable_timing: bool, blocking: bool, interprocess: bool, external: bool) -> "EventBase":
        if interprocess:
            raise NotImplementedError("rocjitsu's PyTorch plugin does not support interprocess events")
        event = super().__new__(cls)
        event._event = torch._C.Event(torch.device("cuda"), enable_timing=enable_timing, blocking=blocking)
        return event

    @property
    def device(self) -> torch.device | None:
        return self._event.device if self.cuda_event else None

    @property
    def cuda_event(self) -> int:
        return self._event.event_id

    def record(self, stream: torch._C.Stream) -> None:
        self._event.record(stream)

    def wait(self, stream: torch._C.Stream) -> None:
        self._event.wait(stream)

    def query(self) -> bool:
        return self._event.query()

    def synchronize(self) -> None:
        self._event.synchronize()

    def elapsed_time(self, end_event: "EventBase") -> float:
        return self._event.elapsed_time(end_event._event)


def current(device: int) -> tuple[int, int, int]:
    stream = torch._C._accelerator_getStream(device)
    return stream.stream_id, stream.device_index, stream.device_type


def default(device: int) -> tuple[int, int, int]:
    return 0, *current(device)[1:]


def set_current(stream_id: int, device_index: int, device_type: int) -> None:
    torch._C._accelerator_setStream(torch._C.Stream(stream_id, device_index, device_type))
