"""The engine's entrance: give it a process's memory and a launch, and advance the dispatch until it ends."""

import os
from collections.abc import Callable

from rocjitsu.engine.dispatch import Dispatch
from rocjitsu.engine.global_sync import GlobalWaveSync
from rocjitsu.engine.groups import Process
from rocjitsu.engine.kernel import Kernel
from rocjitsu.engine.launch import Launch
from rocjitsu.engine.native.host import Host, this_host
from rocjitsu.engine.native.library import Library
from rocjitsu.engine.placement import Placement
from rocjitsu.engine.promotion import WORTH_COMPILING
from rocjitsu.engine.timing import KernelClock, Timeout
from rocjitsu.engine.toolkit import Toolkit
from rocjitsu.engine.watching import Watching
from rocjitsu.engine.workers import Workers
from rocjitsu.hardware.chip import PLAIN_CHIP, Chip
from rocjitsu.isa.features import Target
from rocjitsu.memory.address_space import AddressSpace


def _ignore(_: object) -> None:
    pass


class Engine:
    def __init__(
        self,
        target: Target,
        *,
        threads: int = 1,
        chip: Chip = PLAIN_CHIP,
        clock: KernelClock | None = None,
        on_status: Callable[[str], None] = _ignore,
        fast_paths: bool | None = None,
        promote_after: int | None = WORTH_COMPILING,
        host: Host | None = None,
        stepping: str | None = None,
    ) -> None:
        """Without `fast_paths`, which ROCJITSU_FAST_PATHS=0 also turns off, only plain definitions run."""
        if fast_paths is None:
            fast_paths = os.environ.get("ROCJITSU_FAST_PATHS") != "0"
        library = Library(host or this_host(), on_status)
        self._toolkit = Toolkit(library, target, fast_paths, promote_after, stepping)
        self._workers = Workers(threads, chip, clock or KernelClock())

    def context(
        self,
        space: AddressSpace,
        on_interrupt: Callable[[int], None] = _ignore,
        watching: Watching = lambda kernel: (),
        is_host_idle: Callable[[], bool] = lambda: True,
    ) -> "Context":
        chip, clock = self._workers.chip, self._workers.clock
        process = Process(
            space, on_interrupt, is_host_idle, GlobalWaveSync(), Placement(chip), chip.clock_mhz, clock
        )
        return Context(self._toolkit, self._workers, process, watching)

    def close(self) -> None:
        self._workers.close()


class Context:
    """The kernels of one process."""

    def __init__(self, toolkit: Toolkit, workers: Workers, process: Process, watching: Watching) -> None:
        self._toolkit, self._workers, self._process, self._watching = toolkit, workers, process, watching
        self._kernels: dict[int, Kernel] = {}
        self._checked: dict[int, Kernel] = {}  # those known to match the code in memory
        self._kernels_after_sweep = 0

    def code_changed(self) -> None:
        self._checked = {}
        if len(self._kernels) > 2 * self._kernels_after_sweep:
            self._kernels = {at: kernel for at, kernel in self._kernels.items() if kernel.is_loaded()}
            self._kernels_after_sweep = len(self._kernels)

    def start(self, launch: Launch, timeout: Timeout | None = None) -> Dispatch:
        """Raises BadAddress if the descriptor or preloaded arguments cannot be read."""
        if launch.lds_bytes > (limit := self._toolkit.target.lds_bytes):
            raise ValueError(f"a workgroup has at most {limit} bytes of LDS, not {launch.lds_bytes}")
        kernel = self._checked.get(launch.descriptor) or self._check(launch.descriptor)
        return Dispatch(self._workers, self._process, kernel, launch, timeout)

    def _check(self, descriptor: int) -> Kernel:
        checked = self._checked
        kernel = self._kernels.get(descriptor)
        if kernel is None or not kernel.matches_memory():
            with self._workers.clock.paused():
                kernel = Kernel(self._toolkit, self._process.space, descriptor, self._watching)
            self._kernels[descriptor] = kernel
        checked[descriptor] = kernel
        return kernel
