"""What the GPUs have done, and are doing, for the whole process tree."""

import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple


class Finding(NamedTuple):
    """A fault in the application's GPU work. Its texts hold the application's names, unescaped."""

    kind: str
    message: str  # says all of the below in one line
    kernel: str | None = None
    pc: int | None = None  # an offset in the kernel's code object
    instruction: str | None = None
    workgroup: tuple[int, int, int] | None = None
    lane: int | None = None
    address: int | None = None
    pid: int | None = None


@dataclass(slots=True)
class KernelStats:
    name: str
    dispatches: int = 0
    wave_instructions: int = 0
    seconds: float = 0.0


class RunningKernel(NamedTuple):
    name: str
    seconds: float
    workgroups_started: int
    workgroups: int


class Activity:
    """The emulator's threads write this, and any thread may read it at any time."""

    def __init__(self, on_finding: Callable[[Finding], None] = lambda finding: None) -> None:
        self.findings: list[Finding] = []
        self.status = ""  # slow work other than a kernel, such as compiling
        self.running: RunningKernel | None = None  # a kernel that has outlasted its first slice
        self._on_finding = on_finding
        self._kernels: dict[str, KernelStats] = {}
        self._cpu_fallbacks: Counter[str] = Counter()
        self._lock = threading.Lock()

    @property
    def kernels(self) -> list[KernelStats]:
        """In the order of their first dispatch."""
        with self._lock:
            return list(self._kernels.values())

    @property
    def dispatches(self) -> int:
        return sum(kernel.dispatches for kernel in self.kernels)

    @property
    def wave_instructions(self) -> int:
        return sum(kernel.wave_instructions for kernel in self.kernels)

    @property
    def cpu_fallbacks(self) -> dict[str, int]:
        with self._lock:
            return dict(self._cpu_fallbacks)

    def stats_of(self, kernel: str) -> KernelStats:
        with self._lock:
            return self._kernels.setdefault(kernel, KernelStats(kernel))

    def add_finding(self, finding: Finding) -> None:
        self.findings.append(finding)
        self._on_finding(finding)

    def add_cpu_fallback(self, operation: str, count: int) -> None:
        with self._lock:
            self._cpu_fallbacks[operation] += count

    def set_status(self, text: str) -> None:
        self.status = text
