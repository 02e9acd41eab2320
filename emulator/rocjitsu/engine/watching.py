"""The one hook by which checkers and counters see a kernel run.

A watcher puts probes among the records of a block. A probe is native code like any handler, so an
unwatched kernel has none and pays nothing.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from rocjitsu.engine.handlers.requests import ask
from rocjitsu.engine.handlers.threaded import handler_parameters, record_size, run_record
from rocjitsu.engine.launch import Fault, Launch
from rocjitsu.engine.native.library import Library, Routine
from rocjitsu.engine.state import GroupState, Record, Request, WaveState
from rocjitsu.engine.steps import Step
from rocjitsu.ir.control import parameter, when
from rocjitsu.ir.memory import Pointer
from rocjitsu.ir.values import U32, U64, Int
from rocjitsu.isa.semantics.definitions import Flow

if TYPE_CHECKING:
    from rocjitsu.engine.groups import Group
    from rocjitsu.engine.kernel import Kernel

# A bit that no target's MODE uses. A watcher may set it in a wave, to give that wave other probes.
CLOSELY_WATCHED = 1 << 22


class Probe(NamedTuple):
    routine: Routine  # written with `probing`
    fields: Sequence[int] = ()  # dwords


class Watch:
    """Follows one dispatch. Its groups run on several threads at once."""

    def admit(self, group: "Group") -> int:
        """A group is about to run workgroups. Give the address of the notes that its probes will get."""
        raise NotImplementedError

    def answer(self, group: "Group", first: int, second: int, third: int) -> int:
        """What a probe of the wave `group.state.turn` asked."""
        raise NotImplementedError

    def end(self, fault: Fault | None, is_cut_short: bool) -> Iterable[Fault]:
        """No wave runs any more. A dispatch can be cut short with no fault. Give what was found."""
        raise NotImplementedError


class Watcher:
    """Follows one kernel of one process."""

    def at_start(self) -> Iterable[Probe]:
        """The probes that each wave runs before its first instruction."""
        return ()

    def in_block(self, block: Sequence[tuple[int, Step]], mode: int) -> Iterable[tuple[int, Probe]]:
        """Given each instruction's PC and step, give probes with the PC that they go before.

        A block is entered only at its start, but other blocks may share its later instructions.
        """
        raise NotImplementedError

    def begin(self, launch: Launch) -> Watch:
        raise NotImplementedError


Watching = Callable[["Kernel"], Sequence[Watcher]]


def step_of(probe: Probe, watcher: int, library: Library) -> Step:
    fields = [watcher, *probe.fields]
    packed = struct.pack(f"<{len(fields)}I", *fields).ljust(record_size(0, len(fields)), b"\0")
    return Step(b"", None, Flow.ONWARD, library.address(probe.routine).to_bytes(8, "little"), packed)


class Probing(NamedTuple):
    """What the code of a probe can reach."""

    state: WaveState
    group: GroupState
    record: Pointer

    @classmethod
    def parameters(cls) -> "Probing":
        """Of a routine that a probe calls with its `arguments`."""
        return cls(WaveState(parameter(Pointer)), GroupState(parameter(Pointer)), parameter(Pointer))

    @property
    def arguments(self) -> tuple[Pointer, Pointer, Pointer]:
        return self.state.pointer, self.group.pointer, self.record

    @property
    def notes(self) -> Pointer:
        return self.group.notes.element_at(Pointer, self._watcher)

    def field(self, index: int) -> U32:
        return (self.record + Record.SIZE).element_at(U32, 1 + index)

    def ask(self, *arguments: Int | int) -> U64:
        """Have `Watch.answer` called with up to three numbers. If it raises, so will the dispatch."""
        with when(~ask(self.group, Request.WATCH, self._watcher, *arguments), likely=False):
            self.group.answer = 0
        return self.group.answer

    @property
    def _watcher(self) -> U32:
        return (self.record + Record.SIZE).load(U32)


@contextmanager
def probing(fields: int) -> Iterator[Probing]:
    """Write the body of a probe that has this many fields."""
    probe = Probing(*handler_parameters())
    yield probe
    run_record(probe.state, probe.group, probe.record + record_size(Record.SIZE, 1 + fields))
