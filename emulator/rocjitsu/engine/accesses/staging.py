"""Passes the addresses and data of an access to a routine, through the workgroup's staging area."""

from collections.abc import Sequence

from rocjitsu.engine.abi.state import WorkgroupState
from rocjitsu.engine.accesses.patterns import ROW
from rocjitsu.engine.accesses.run_copies import store_runs
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64
from rocjitsu.ir.vectors import join
from rocjitsu.isa.semantics.wave import Address


def stage_offsets(workgroup: WorkgroupState, address: Address, lanes: int) -> None:
    workgroup.low_offsets.store(address.low.spread(lanes))
    if address.high is not None:
        workgroup.high_offsets.store(address.high.spread(lanes))


def staged_offset(workgroup: WorkgroupState, lane: U32, far: bool) -> U64:
    """One lane's offset from the base. That of a `far` access has a high half."""
    low = workgroup.low_offsets.element_at(U32, lane)
    return join(low, workgroup.high_offsets.element_at(U32, lane)) if far else low.to(U64)


def stage_data(workgroup: WorkgroupState, size: int, dwords: Sequence[U32], lanes: int) -> None:
    """Lay out `size` bytes of each lane, one lane after another."""
    store_runs(lambda _: workgroup.staging, lanes, size, [dword.spread(lanes) for dword in dwords])


def staged_rows(workgroup: WorkgroupState, size: int, lanes: int) -> list[Pointer]:
    """Where the staged data of each row of lanes starts."""
    return [workgroup.staging + first * size for first in range(0, lanes, ROW)]
