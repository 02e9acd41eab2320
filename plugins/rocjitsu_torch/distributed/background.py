"""Runs communication beside the application, as NCCL's streams do, so that a missing `wait` can show."""

import os
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Job = Callable[[], object]

_unfinished: set[threading.Thread] = set()


class Lane:
    """Streams on which jobs run, each job on a thread of its own."""

    def __init__(self, *, is_ordered: bool) -> None:
        self._is_ordered = is_ordered
        self._streams: dict[int, torch.cuda.Stream] = {}
        self._last: list[threading.Thread] = []

    def start(self, job: Job, results: Sequence[Tensor]) -> Any:
        """The job follows what the current stream has been given so far. Returns its boxed `Work`."""
        device = torch.cuda.current_device()
        if device not in self._streams:
            self._streams[device] = torch.cuda.Stream(priority=-1)  # which the application seldom shares
        stream, ready, future = self._streams[device], torch.cuda.Event(), _future_for(results)
        ready.record()
        earlier = self._last

        def run() -> None:
            try:
                for other in earlier:
                    other.join()
                with torch.cuda.stream(stream), torch._C._AutoDispatchBelowADInplaceOrView():
                    ready.wait()
                    job()
                    stream.record_event().synchronize()  # the application may have dropped the job's tensors
                    future.set_result(list(results))
            except BaseException:
                _end_process()
            _unfinished.remove(thread)

        # A message may wait for ever, and must not keep the process from ending.
        thread = threading.Thread(target=run, daemon=not self._is_ordered)
        _unfinished.add(thread)
        thread.start()
        if self._is_ordered:
            self._last = [thread]
        return _work_of(future)

    def drain(self) -> None:
        _join(self._last)


def drain_all() -> None:
    """Whatever waits for the whole device waits for these jobs too."""
    _join(list(_unfinished))


def drain_collectives() -> None:
    _join([thread for thread in list(_unfinished) if not thread.daemon])


def finished_work(results: Sequence[Tensor]) -> Any:
    """The boxed `Work` of a job that has put all that it does on the current stream."""
    future = _future_for(results)
    future.set_result(list(results))
    return _work_of(future)


def _join(threads: list[threading.Thread]) -> None:
    if threading.current_thread() not in _unfinished:  # a callback of a job's future runs within the job
        for thread in threads:
            if thread.is_alive():
                thread.join()


def _future_for(results: Sequence[Tensor]) -> Any:
    """Whoever waits for it has their current stream wait for the one on which it was set."""
    return torch.futures.Future(devices=list({tensor.device for tensor in results if tensor.is_cuda}))


def _work_of(future: Any) -> Any:
    return vars(torch._C._distributed_c10d)["_create_work_from_future"](future).boxed()


def _end_process() -> None:
    """As NCCL's watchdog does. `Work.wait` could not raise the error, and the results are not valid."""
    message = f"rocjitsu: a collective failed, so this rank ends.\n{traceback.format_exc()}"
    os.write(2, message.encode())
    os._exit(1)
