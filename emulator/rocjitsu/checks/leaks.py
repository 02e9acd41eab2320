"""`--check leaks`: memory that a process has asked HIP for, and has not freed when it exits."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from rocjitsu.code.lines import Frames, describe_frames
from rocjitsu.engine.instrumentation import FaultKind
from rocjitsu.gpu.activity import Finding
from rocjitsu.gpu.checking import Caller
from rocjitsu.host.text import counted

# ROCm's libraries and the frameworks keep pools and workspaces until the process ends.
_KEEPS_POOLS = re.compile(
    r"lib(amdhip|(hip|roc)(blas|sparse|solver|fft|rand)|rccl|MIOpen|c10|torch|tensorflow|onnxruntime)|xla_rocm"
)


class _Allocation(NamedTuple):
    """Memory that is yet to be freed."""

    size: int
    device: int
    caller: Caller


class LiveAllocations:
    """What one process's own code has allocated: a `gpu.checking.LeakTracker`."""

    def __init__(self) -> None:
        self._allocations: dict[int, _Allocation] = {}  # By address.

    def allocated(self, address: int, size: int, device: int, caller: Caller) -> None:
        if address and size and not _KEEPS_POOLS.match(PurePath(caller.file).name):
            self._allocations[address] = _Allocation(size, device, caller)

    def freed(self, address: int) -> None:
        self._allocations.pop(address, None)

    def device_reset(self, device: int) -> None:
        self._allocations = {at: each for at, each in self._allocations.items() if each.device != device}

    def findings(self, frames_of: Callable[[Caller], Frames]) -> Iterator[Finding]:
        """A finding for each call whose allocations are still there, the largest leak first."""
        leaks: dict[Frames | Caller, dict[int, int]] = defaultdict(dict)
        for address, (size, _, caller) in self._allocations.items():
            leaks[frames_of(caller) or caller][address] = size  # A compiler may make copies of one call.
        for sizes in sorted(leaks.values(), key=lambda sizes: -sum(sizes.values())):
            address, size = next(iter(sizes.items()))
            frames = frames_of(caller := self._allocations[address].caller)
            source = f" from {describe_frames(frames)}" if frames else ""
            message = (
                f"{counted(sum(sizes.values()), 'byte')} in {counted(len(sizes), 'allocation')} never freed,"
                f" made by {caller.function} at {caller.file}+{caller.offset:#x}{source}"
            )
            yield Finding(
                FaultKind.LEAK,
                message,
                address=address,
                source=frames[0].source if frames else None,
                allocation={"address": address, "size": size},
                frames=frames,
            )
