"""Puts the callbacks for barriers into a block. What they are told depends only on the block's code."""

from collections.abc import Iterator, Sequence

from rocjitsu.checks.common.sites import Site, SiteTable
from rocjitsu.checks.hazards.runtime import barrier_callbacks
from rocjitsu.checks.hazards.runtime.barrier_state import DIRECTIONS
from rocjitsu.engine.instrumentation import Callback
from rocjitsu.isa.features import Target
from rocjitsu.isa.field_values import WORKGROUP_BARRIER, signed
from rocjitsu.isa.instruction import Instruction, Kind
from rocjitsu.isa.properties import accesses_of, traits_of, wait_events_of, waits_of
from rocjitsu.isa.selectors import INLINE_INTEGERS
from rocjitsu.isa.traits import Space, Trait
from rocjitsu.isa.waits import WaitEvent, counter_of

_Ops = Sequence[tuple[Site, Instruction]]


def callbacks_for_barriers(target: Target, table: SiteTable, block: _Ops) -> Iterator[tuple[int, Callback]]:
    """The callbacks for a block's instructions, each with the PC that it goes before."""
    first = 0
    for index, (site, instruction) in enumerate(block):
        traits = traits_of(instruction.name)
        signals, awaits = traits.has(Trait.SIGNALS_BARRIER), traits.has(Trait.AWAITS_BARRIER)
        if (signals or awaits) and _is_of_workgroup(instruction):
            yield from _between_barriers(target, table, block[first:index])
            first = index + 1
            routine, (number, *_) = table.add(site, barrier_callbacks.note_lds_in_flight(signals, awaits))
            yield site.pc, Callback(routine, [number])
    yield from _between_barriers(target, table, block[first:])


def _is_of_workgroup(barrier: Instruction) -> bool:
    if number := barrier.operands.get("src0"):
        return number.kind is Kind.INLINE and INLINE_INTEGERS.get(number.value) == WORKGROUP_BARRIER
    return "imm" not in barrier.operands or signed(barrier.operands["imm"].value, 16) == WORKGROUP_BARRIER


def _between_barriers(target: Target, table: SiteTable, ops: _Ops) -> Iterator[tuple[int, Callback]]:
    counted: list[tuple[Site, Instruction]] = []
    left = limit = counter_of(target)[WaitEvent.LDS].limit  # The most that can be in flight.
    for site, instruction in ops:
        if WaitEvent.LDS in wait_events_of(target, instruction):
            counted.append((site, instruction))
            left = min(left + 1, limit)
        left = min(left, dict(waits_of(target, instruction)).get(WaitEvent.LDS, limit))
    if counted or left < limit:
        yield ops[0][0].pc, Callback(barrier_callbacks.count_lds_instructions(), [len(counted), left])
    for index, (site, instruction) in enumerate(counted):
        accesses, later = accesses_of(instruction), len(counted) - 1 - index
        if site.op.form and [access.space for access in accesses] == [Space.LDS]:
            direction = DIRECTIONS.index(accesses[0].direction)
            routine, fields = table.add(
                site, barrier_callbacks.match_with_lds_in_flight(site.op.form, direction)
            )
            yield site.pc, Callback(routine, [*fields, later < left, later])
