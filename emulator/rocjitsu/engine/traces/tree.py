"""What a trace is made of: a tree of paths through blocks. It names no address, so it can key the cache."""

from enum import IntEnum
from typing import NamedTuple

from rocjitsu.engine.accesses.runs import FEW_RUNS
from rocjitsu.engine.machine.forms import OpForm
from rocjitsu.isa.traits import Space


class Needed(NamedTuple):
    """The registers that later code may read, with a bit for each register's number in a `WaveState`."""

    scalars: int  # with SCC above the last
    active: int  # the vector registers whose active lanes matter
    inactive: int  # those whose lanes outside EXEC matter


class Masking(IntEnum):
    """How an access allows for lanes that take no part."""

    NONE = 0
    IN_PATTERN = 1  # their addresses keep to the pattern and the bounds all the same, as they mostly do
    ANY = 2


class Step(NamedTuple):
    """An instruction of a trace."""

    form: OpForm  # with the pattern that an access is expected to keep to
    fields: tuple[int, ...]
    offset: int  # of its slot, from the first of its path
    expects_full_exec: bool = False
    masking: Masking = Masking.NONE
    across_lanes: bool = False  # whether it may read lanes outside EXEC
    checkpoint: Needed | None = None  # what to commit before it, if a new transaction starts here

    @property
    def has_postponed_loads(self) -> bool:
        """Whether what it loads comes from the LDS only where it is used."""
        form = self.form
        is_short = form.pattern and len(form.pattern.leaders(form.config.lanes)) <= FEW_RUNS
        return form.space is Space.LDS and bool(is_short)


class Exit(NamedTuple):
    """The trace commits, and goes on at the slot where the path ends."""

    needed: Needed
    # The instructions from there to the end of the block, if they are worth running without leaving.
    rest: tuple[Step, ...] = ()
    # Whether it comes right after a backward branch, where a wave may have to yield.
    closes_loop: bool = False
    precedes_store: bool = False  # whether the next instruction is a store at which waves have yielded


class BackEdge(NamedTuple):
    """The trace commits and starts again."""

    needed: Needed


class Branch(NamedTuple):
    """The trace goes on past a branch. A missing arm is too rare to compile, and counts as a miss."""

    step: Step
    taken: "Path | BackEdge | None"
    not_taken: "Path | None"
    likely: bool | None  # whether it is nearly always taken, or nearly never


class Path(NamedTuple):
    """Consecutive instructions of one block."""

    steps: tuple[Step, ...]
    end: int  # the offset of the slot after them
    ending: Exit | Branch
    instructions: int  # of the whole block, which count as executed if the path passes its end
