"""The words for each kind of race. `access` is such as "read of 4 bytes", and `kind` is the other one's."""

from rocjitsu.checks.races.state import AccessKind
from rocjitsu.code.demangling import abbreviated
from rocjitsu.isa.apertures import LDS_APERTURE

_PAST_TENSE = {
    AccessKind.READ: "read",
    AccessKind.UNCACHED_READ: "read",
    AccessKind.WRITE: "wrote",
    AccessKind.WORKGROUP_READ: "read, with only a workgroup's scope,",
    AccessKind.WORKGROUP_WRITE: "wrote, with only a workgroup's scope,",
    AccessKind.ATOMIC_READ: "read atomically",
    AccessKind.ATOMIC_WRITE: "changed atomically",
    AccessKind.ATOMIC_UPDATE: "changed atomically",
    AccessKind.ATOMIC_EXCHANGE: "changed atomically",
    AccessKind.POLLING_UPDATE: "changed atomically",
}


def between_lanes(access: str, address: int) -> str:
    return f"{access} at {_place(address)}, where another lane of the wave stores another value"


def shared_update(access: str, address: int) -> str:
    return f"{access} at {_place(address)}, which several lanes of the wave update with no atomic"


def between_waves(access: str, address: int, kind: AccessKind) -> str:
    return f"{access} at {_place(address)}, which another wave {_PAST_TENSE[kind]} with no barrier between"


def between_workgroups(access: str, address: int, kind: AccessKind, lacks_acquire: bool) -> str:
    lack = "no acquire fence after the atomic read" if lacks_acquire else "no fence and atomic between"
    return f"{access} at {_place(address)}, which another workgroup {_PAST_TENSE[kind]} with {lack}"


def between_queues(access: str, address: int, kind: AccessKind, kernel: str) -> str:
    name, did = abbreviated(kernel), f"{_PAST_TENSE[kind]} on another stream"
    return f"{access} at {_place(address)}, which kernel {name} {did} with no event or wait between"


def _place(address: int) -> str:
    return f"offset {address - LDS_APERTURE} of the LDS" if address >= LDS_APERTURE else f"{address:#x}"
