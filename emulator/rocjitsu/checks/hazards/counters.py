"""The counters of unfinished instructions, what completes in order on each, and the waits for them."""

from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

from rocjitsu.isa.features import Generation, Target
from rocjitsu.isa.instruction import Instruction
from rocjitsu.isa.waits import wait_fields


class Stream(IntEnum):
    """Instructions that share a counter, and complete in order unless they are `UNORDERED`."""

    LOAD = auto()  # on GFX9, stores too
    STORE = auto()
    LDS = auto()
    GDS = auto()
    SCALAR = auto()
    MESSAGE = auto()
    BARRIER = auto()
    FLAT_MEMORY = auto()  # GFX9's two halves of a flat access, which later targets keep in the streams above
    FLAT_LDS = auto()
    ASYNC = auto()
    TENSOR = auto()

    # Under expert scheduling: vector arithmetic, and memory instructions until they have read their sources.
    ORDINARY = auto()
    DOUBLE = auto()
    TRANSCENDENTAL = auto()
    MATRIX = auto()
    LDS_SOURCES = auto()
    FLAT_SOURCES = auto()
    BUFFER_SOURCES = auto()


UNORDERED = frozenset({Stream.SCALAR, Stream.BARRIER})
# These may count down early, so only a wait for zero helps. But compilers trust a full counter even here.
LOOSELY_ORDERED = frozenset({Stream.FLAT_MEMORY, Stream.FLAT_LDS})
ARITHMETIC = frozenset({Stream.ORDINARY, Stream.DOUBLE, Stream.TRANSCENDENTAL, Stream.MATRIX})
SOURCES = frozenset({Stream.LDS_SOURCES, Stream.FLAT_SOURCES, Stream.BUFFER_SOURCES})

Waits = tuple[tuple[Stream, int], ...]  # for each stream, how many may still be unfinished


class Counter(NamedTuple):
    name: str
    limit: int  # the most that a wait can name
    streams: frozenset[Stream]
    spelling: str  # of a wait for it
    stalls: bool = True  # whether the wave stops rather than have more than `limit` unfinished

    def waits(self, count: int) -> Waits:
        """What a wait for a count proves."""
        if self.stalls and count >= self.limit:
            return ()
        return tuple((stream, count) for stream in self.streams if not count or stream not in LOOSELY_ORDERED)

    def enough_for(self, stream: Stream, age: int) -> int:
        """The weakest wait that proves an instruction finished."""
        return 0 if stream in LOOSELY_ORDERED else min(age, self.limit - 1)


def _field(name: str, limit: int, *streams: Stream) -> Counter:
    return Counter(name, limit, frozenset(streams), f"s_waitcnt {name}({{}})")


def _own(name: str, limit: int, *streams: Stream) -> Counter:
    return Counter(name, limit, frozenset(streams), f"s_wait_{name} {{}}")


def _expert(name: str, limit: int, streams: frozenset[Stream]) -> Counter:
    return Counter(name, limit, streams, f"s_wait_alu depctr_{name}({{}})", stalls=False)


_LGKM = (Stream.LDS, Stream.GDS, Stream.SCALAR, Stream.MESSAGE)
_COUNTERS = {
    Generation.GFX9: (
        _field("vmcnt", 63, Stream.LOAD, Stream.FLAT_MEMORY),
        _field("lgkmcnt", 15, *_LGKM, Stream.FLAT_LDS),
    ),
    Generation.GFX11: (
        _field("vmcnt", 63, Stream.LOAD),
        _field("lgkmcnt", 63, *_LGKM),
        Counter("vscnt", 63, frozenset({Stream.STORE}), "s_waitcnt_vscnt null, {}"),
    ),
    Generation.GFX12: (
        _own("loadcnt", 63, Stream.LOAD),
        _own("storecnt", 63, Stream.STORE),
        _own("dscnt", 63, Stream.LDS, Stream.GDS),
        _own("kmcnt", 31, Stream.SCALAR, Stream.MESSAGE, Stream.BARRIER),
        _own("asynccnt", 63, Stream.ASYNC),
        _own("tensorcnt", 63, Stream.TENSOR),
        _expert("va_vdst", 15, ARITHMETIC),
        _expert("vm_vsrc", 7, SOURCES),
    ),
}

_UNTIL_IDLE = ("s_wait_idle", "s_trap", "s_endpgm")


@cache
def counter_of(target: Target) -> dict[Stream, Counter]:
    return {stream: counter for counter in _COUNTERS[target.generation] for stream in counter.streams}


def waits_of(target: Target, instruction: Instruction) -> Waits:
    name = instruction.name
    if name in _UNTIL_IDLE:
        return tuple((stream, 0) for stream in counter_of(target))
    if name == "s_barrier_wait":  # the answer to this wave's signal comes before the barrier's end
        return ((Stream.BARRIER, 0),)
    fields = wait_fields(target, name)
    if not fields:
        return ()
    if target.generation is Generation.GFX12 and name == "s_waitcnt":  # kept only as a wait for everything
        return waits_of(target, instruction._replace(name="s_wait_idle"))
    counts = instruction.operands["imm"].value  # a register may add to them, but only a run knows how much
    counters = [counter for counter in _COUNTERS[target.generation] if counter.name in fields]
    return tuple(wait for counter in counters for wait in counter.waits(fields[counter.name].read(counts)))
