"""The stand-in for `ProcessGroupNCCL`. It is gloo, and operations.py gives it only tensors of the host."""

import itertools
import types
import weakref
from datetime import timedelta
from typing import Any

import torch
from torch._C import _distributed_c10d as c10d

from rocjitsu_torch.distributed import background, group
from rocjitsu_torch.patching import patch

_TIMEOUT = timedelta(minutes=30)  # as for gloo: NCCL's ten would be little for an emulator

# PyTorch holds only a backend's native half.
_in_use: list[object] = []
_uids = itertools.count()


class ProcessGroupNCCL(c10d.ProcessGroupGloo):
    class NCCLConfig(types.SimpleNamespace):
        """NCCL's settings are about speed, and have no effect here."""

    class Options:
        def __init__(self, is_high_priority_stream: bool = False) -> None:
            self.is_high_priority_stream = is_high_priority_stream
            self.config = ProcessGroupNCCL.NCCLConfig()
            self.global_ranks_in_group: list[int] = []
            self.group_name: Any = ""
            self._timeout = _TIMEOUT

    def __init__(self, store: c10d.Store, rank: int, size: int, options: Options | None = None) -> None:
        options = options or self.Options()
        super().__init__(store, rank, size, options._timeout)
        self.options.global_ranks_in_group = options.global_ranks_in_group
        self.options.group_name = options.group_name
        self.uid = next(_uids)
        self.rccl_communicators: dict[torch.device, int] = {}
        gpu, groups = torch.device("cuda"), torch.distributed.distributed_c10d._world.pg_map
        _in_use[:] = [self, *(each._get_backend(gpu) for each in groups if gpu in each._device_types)]

    def _do_nothing(self, *arguments: object) -> None:
        """Gloo needs none of this preparation."""

    perform_nocolor_split = _add_ephemeral_timeout = _group_start = _group_end = _do_nothing


def supply() -> None:
    """Add the stand-in. This must happen before `torch.distributed` looks for it."""
    vars(c10d).update(ProcessGroupNCCL=ProcessGroupNCCL, _DEFAULT_PG_NCCL_TIMEOUT=_TIMEOUT)
    gloo: Any = c10d.ProcessGroupGloo
    gloo._Options.__deepcopy__ = _copy_options
    _watch_waits()
    _name_splits_alike()


def _watch_waits() -> None:
    """A `Work` that is made from a future neither raises its error nor takes a timeout."""
    wait, get_future, barrier = c10d.Work.wait, c10d.Work.get_future, c10d.ProcessGroup.barrier

    def wait_or_raise(work: c10d.Work, timeout: timedelta | float = 0) -> bool:
        timeout = timeout if isinstance(timeout, timedelta) else timedelta(seconds=timeout)
        has_ended = background.join(work, timeout) or work.is_completed()
        background.raise_error_of(work)
        return wait(work) if has_ended else wait(work, timeout)

    def get_completed_future(work: c10d.Work) -> Any:
        """NCCL's futures are complete at once, so callbacks that start collectives do so in one order."""
        if background.join(work):
            wait(work)
        return get_future(work)

    def drain_and_join_barrier(process_group: c10d.ProcessGroup, *arguments: Any, **keywords: Any) -> Any:
        """Gloo's barrier follows all of its group's collectives, but it does not know of the GPU's."""
        if not group.is_nccl(process_group):
            group.drain(process_group)
        return barrier(process_group, *arguments, **keywords)

    patch(c10d.Work, "wait", wait_or_raise)
    patch(c10d.Work, "get_future", get_completed_future)
    patch(c10d.ProcessGroup, "barrier", drain_and_join_barrier)


def _name_splits_alike() -> None:
    """Gloo's ranks meet under the new group's name, which PyTorch derives from how many groups a rank has."""
    split_group: Any = c10d.ProcessGroup.split_group
    counts: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()

    def split(parent: c10d.ProcessGroup, ranks: list[int], *arguments: Any, **keywords: Any) -> Any:
        if not group.is_nccl(parent) or not (name := keywords.get("group_name")):
            return split_group(parent, ranks, *arguments, **keywords)
        counts[parent] = counts.get(parent, 0) + 1
        child = split_group(
            parent, ranks, *arguments, **keywords | {"group_name": f"{counts[parent]}{ranks}"}
        )
        if child is not None:
            child._set_group_name(name)
        return child

    patch(c10d.ProcessGroup, "split_group", split)


def _copy_options(options: Any, memo: object) -> Any:
    """Splitting a group copies its options. Device meshes split a group that is bound to a device."""
    copy = type(options)()
    copy._devices, copy._threads, copy._timeout = options._devices, options._threads, options._timeout
    return copy
