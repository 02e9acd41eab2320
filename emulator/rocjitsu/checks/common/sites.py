"""Sites: the instructions that a check has put callbacks before. Native code knows them by number."""

from typing import NamedTuple

from rocjitsu.engine.instrumentation import (
    BlockKey,
    Callback,
    DecodedOp,
    Fault,
    FaultKind,
    InstrumentedKernel,
    Routine,
    RunningWorkgroup,
    dry_run_callback,
)

SITE = 0  # The field of a callback that has the number of its site.
MAX_SITES = 1 << 20


class Site(NamedTuple):
    """An instruction in one block. Blocks may overlap, so one PC can have several sites."""

    pc: int
    op: DecodedOp
    block: BlockKey


class SiteTable:
    """The sites of one check in one kernel, by number."""

    def __init__(self, kernel: InstrumentedKernel) -> None:
        self._target = kernel.target
        self._sites: list[Site] = []

    def __getitem__(self, number: int) -> Site:
        return self._sites[number]

    def add(self, site: Site, routine: Routine) -> Callback:
        """Number a site, and give the callback for it. Its routine can make a `DryRun` of the instruction."""
        return dry_run_callback(routine, site.op, self.number(site))

    def number(self, site: Site) -> int:
        """Give a site the next number."""
        if len(self._sites) == MAX_SITES:
            raise RuntimeError(f"a kernel has more than {MAX_SITES:,} instructions to check")
        self._sites.append(site)
        return len(self._sites) - 1

    def assembly(self, number: int) -> str:
        return self[number].op.disassemble(self._target)

    def finding(self, number: int, workgroup: RunningWorkgroup, kind: FaultKind, cause: str) -> Fault:
        """A finding at a site, in the wave that the workgroup is running."""
        pc, assembly = self[number].pc, self.assembly(number)
        return Fault(kind, cause, pc, assembly, workgroup.id, workgroup.current_wave)
