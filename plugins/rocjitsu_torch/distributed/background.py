"""Runs communication beside the application, as NCCL's streams do, so that a missing `wait` can show."""

import contextlib
import copy
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Hashable, Sequence
from datetime import timedelta
from typing import Any, NoReturn

import torch
from torch import Tensor

Job = Callable[[], object]


class _Run:
    """A job that has been started."""

    def __init__(self, results: Sequence[Tensor]) -> None:
        self.results = results
        self.ended = threading.Event()
        self.error: Exception | None = None

    def outcome(self, done: Any) -> Any:
        """C++ code, such as DDP's reducer, sees an exception as a failure only if a callback raised it."""
        _raise_copy(self.error)
        return done.value()


# Jobs that have not ended, and failed ones for which nobody has waited yet, by their `Work`.
_runs: dict[Any, _Run] = {}
# After the first wait, an error lasts only as long as the application keeps its `Work`.
_errors: weakref.WeakKeyDictionary[Any, Exception] = weakref.WeakKeyDictionary()


class Scheduler:
    """Runs a group's jobs on a stream of their own, each on a thread. Those of one queue run in order."""

    COLLECTIVES = "collectives"

    def __init__(self, *, ends_on_failure: bool) -> None:
        self._ends_on_failure = ends_on_failure
        self._streams: dict[tuple[int, bool], torch.cuda.Stream] = {}
        self._last: dict[Hashable, threading.Event] = {}
        self._lock = threading.Lock()

    def start(self, job: Job, results: Sequence[Tensor], queue: Hashable = COLLECTIVES) -> Any:
        """The job follows what the current stream has been given so far. Returns its boxed `Work`."""
        is_collective = queue == self.COLLECTIVES
        stream, ready = self._stream(is_collective), torch.cuda.current_stream().record_event()
        run, done = _Run(results), _future_for(results)
        work = _work_of(done if self._ends_on_failure else done.then(run.outcome))
        with self._lock:
            self._last = {name: ended for name, ended in self._last.items() if not ended.is_set()}
            earlier, self._last[queue] = self._last.get(queue), run.ended
        _runs[work] = run

        def carry_out() -> None:
            if earlier:
                earlier.wait()
            with torch.cuda.stream(stream), torch._C._AutoDispatchBelowADInplaceOrView():
                try:
                    ready.wait()
                    job()
                    stream.record_event().synchronize()  # the application may have dropped the job's tensors
                except Exception as error:
                    if self._ends_on_failure:
                        end_process()
                    run.error = copy.copy(error)
                run.ended.set()  # first, since the future's callbacks may start jobs and wait for them
                done.set_result(list(results))
                if not run.error:
                    del _runs[work]

        # A message may wait for ever, and must not keep the process from ending.
        threading.Thread(target=carry_out, daemon=not is_collective).start()
        return work.boxed()

    def drain(self) -> None:
        """Wait for the collectives that have been started."""
        if ended := self._last.get(self.COLLECTIVES):
            ended.wait()

    def _stream(self, is_collective: bool) -> "torch.cuda.Stream":
        """Messages have their own, because RCCL's kernels stay on a stream until all ranks have come."""
        key = torch.cuda.current_device(), is_collective
        if key not in self._streams:
            self._streams[key] = torch.cuda.Stream(priority=-1)  # which the application seldom shares
        return self._streams[key]


def drain_all() -> None:
    """Whatever waits for the whole device waits for these jobs too."""
    for run in list(_runs.values()):
        run.ended.wait()


def join(work: Any, timeout: timedelta | None = None) -> bool:
    """Wait for the job behind `work`. Returns whether one was still known."""
    if (run := _runs.get(work)) is None:
        return False
    if not run.ended.wait(timeout.total_seconds() if timeout else None):
        raise torch.distributed.DistBackendError(f"the operation timed out after {timeout}")
    if run.error:
        _errors[work] = run.error
        _runs.pop(work, None)
    return True


def raise_error_of(work: Any) -> None:
    """Raise the error of a job that has been joined, if it has one."""
    _raise_copy(_errors.get(work))


def raise_error_in(tensor: Tensor) -> None:
    """Raise the error of a job that should have written this tensor's memory, and that nobody has joined."""
    memory = tensor.untyped_storage()
    for work, run in list(_runs.items()):
        if run.error and any(result.untyped_storage() is memory for result in run.results):
            join(work)
            raise_error_of(work)


def finished_work(results: Sequence[Tensor]) -> Any:
    """The boxed `Work` of a job that has put all that it does on the current stream."""
    future = _future_for(results)
    future.set_result(list(results))
    return _work_of(future).boxed()


def end_process() -> NoReturn:
    """Report the exception that is being handled and end the rank, as NCCL's watchdog does."""
    message = f"rocjitsu: a collective failed, so this rank ends.\n{traceback.format_exc()}"
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    os.write(2, message.encode())
    os._exit(1)


def _raise_copy(error: Exception | None) -> None:
    """An error that is kept must have no traceback, whose frames would keep the job's tensors too."""
    if error:
        raise copy.copy(error)


def _future_for(results: Sequence[Tensor]) -> Any:
    """Whoever waits for it has their current stream wait for the one on which it was set."""
    return torch.futures.Future(devices=list({tensor.device for tensor in results if tensor.is_cuda}))


def _work_of(future: Any) -> Any:
    return vars(torch._C._distributed_c10d)["_create_work_from_future"](future)
