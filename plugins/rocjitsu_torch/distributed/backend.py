"""What stands in for `ProcessGroupNCCL`. It is gloo, and operations.py gives it only tensors of the host."""

import itertools
import types
from datetime import timedelta
from typing import Any

import torch
from torch._C import _distributed_c10d as c10d

from rocjitsu_torch.distributed import background
from rocjitsu_torch.patching import patch

_TIMEOUT = timedelta(minutes=30)  # as for gloo: NCCL's ten would be little for an emulator

# PyTorch holds only a backend's native half.
_in_use: list[object] = []
_uids = itertools.count()


class ProcessGroupNCCL(c10d.ProcessGroupGloo):
    class NCCLConfig(types.SimpleNamespace):
        """Its settings are about speed, and have no effect."""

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
        self.lane = background.Lane(is_ordered=True)
        gpu, groups = torch.device("cuda"), torch.distributed.distributed_c10d._world.pg_map
        _in_use[:] = [self, *(group._get_backend(gpu) for group in groups if gpu in group._device_types)]

    def _do_nothing(self, *arguments: object) -> None:
        """Gloo needs none of this preparation."""

    perform_nocolor_split = _add_ephemeral_timeout = _group_start = _group_end = _do_nothing


def supply() -> None:
    """Before `torch.distributed` looks for it."""
    vars(c10d).update(ProcessGroupNCCL=ProcessGroupNCCL, _DEFAULT_PG_NCCL_TIMEOUT=_TIMEOUT)
    gloo: Any = c10d.ProcessGroupGloo
    gloo._Options.__deepcopy__ = _copy_options
    get_future = c10d.Work.get_future

    def get_completed_future(work: c10d.Work) -> Any:
        """NCCL's futures are complete at once, so callbacks that start collectives do so in one order."""
        background.drain_collectives()
        return get_future(work)

    patch(c10d.Work, "get_future", get_completed_future)


def _copy_options(options: Any, memo: object) -> Any:
    """Splitting a group does this, as device meshes do to one that is bound to a device."""
    copy = type(options)()
    copy._devices, copy._threads, copy._timeout = options._devices, options._threads, options._timeout
    return copy
