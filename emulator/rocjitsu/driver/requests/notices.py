"""What the shim's hooks and the plugins tell the emulator, since the driver cannot see it, or ask of it."""

from collections.abc import Callable, Mapping

from rocjitsu.driver.client import pages
from rocjitsu.driver.process import RED_ZONE_BYTES, Process
from rocjitsu.gpu.activity import Activity
from rocjitsu.gpu.checking import Ledger
from rocjitsu.hardware.models import MODELS
from rocjitsu.memory.address_space import Region


def _fields(text: str) -> tuple[str, str]:
    """A name, and after a tab what is said of it."""
    name, _, remark = text.partition("\t")
    return name, remark


# Each takes the notice's text and two numbers.
OF_THE_RUN: dict[str, Callable[[Activity, str, int, int], None]] = {
    "cpu-fallback": lambda activity, text, count, _: activity.add_cpu_fallback(*_fields(text), count),
    "trap-meaning": lambda activity, text, _, __: activity.explain_traps(*_fields(text)),
    "status": lambda activity, text, _, __: activity.set_status(text),
}


def _allocated(process: Process, ledger: Ledger, address: int, size: int) -> None:
    if holder := next(process.memory.holding(address), None):
        block, buffer = holder
        ledger.allocated(address, size, block, buffer.is_vram)


def _carved_out(process: Process, ledger: Ledger, address: int, size: int) -> None:
    """Of memory that has other users too, so only the least red zone is known to be nobody's."""
    if any(context.space.find(address) for context in process.contexts.values()):
        ledger.allocated(address, size, Region(address, size + RED_ZONE_BYTES, 0), is_vram=False)


# Each takes the two numbers, and may answer with one.
OF_ALLOCATIONS: dict[str, Callable[[Process, Ledger, int, int], int | None]] = {
    "allocated": _allocated,
    "carved-out": _carved_out,
    "put-back": lambda _, ledger, address, __: ledger.freed(address, may_hold=False),
    "freed": lambda _, ledger, address, __: ledger.freed(address),
    "releasing": lambda _, ledger, urgently, __: ledger.next_to_release(bool(urgently)),
    "shared": lambda _, ledger, address, __: ledger.shared(address),
}

_TARGETS_BY_NAME = {
    name: model.target.name for model in MODELS for name in (model.target.name, model.product)
}


class Questions:
    """Notices that are answered in JSON. Each takes the two numbers."""

    def __init__(self, activity: Activity, processes: Mapping[int, Process]) -> None:
        self._activity, self._processes = activity, processes
        self._lineages: dict[int | None, set[int]] = {}  # they outlive their processes, as findings do
        self.answers: dict[str, Callable[[int, int], object]] = {
            "findings": self._findings,
            "targets": lambda _, __: _TARGETS_BY_NAME,
        }

    def meet(self, pid: int) -> None:
        self._lineages[pid] = pages.lineage(pid)

    def _findings(self, pid: int, mark: int) -> object:
        """Those of a process and its descendants since the mark of an earlier answer."""

        def is_of_family(member: int | None) -> bool:
            return pid in self._lineages.get(member, ())

        # First, so that no finding is still to come if they are not busy.
        processes = list(self._processes.values())
        is_busy = any(is_of_family(process.service.pid) and process.has_work() for process in processes)
        hits, mark = self._activity.hits_since(mark)
        findings = [finding._asdict() for finding in hits if is_of_family(finding.pid)]
        return {"findings": findings, "is_busy": is_busy, "mark": mark}
