"""A kernel's machine code as blocks of records, translated when a wave first reaches them."""

import ctypes
import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rocjitsu.engine.state import HEAT_BYTES, JUMP_BUCKETS, JumpTarget, LastRecord, Stub
from rocjitsu.engine.steps import Step, Steps
from rocjitsu.engine.toolkit import Toolkit
from rocjitsu.engine.watching import CLOSELY_WATCHED, Watcher, step_of
from rocjitsu.isa.branches import branch_distance
from rocjitsu.isa.decode import MAX_INSTRUCTION_BYTES
from rocjitsu.isa.semantics.definitions import Flow
from rocjitsu.memory.address_space import AddressSpace, BadAddress
from rocjitsu.memory.host import address_of

_LONGEST_BLOCK = 16 << 10
_ENDS_BLOCK = (Flow.BRANCH, Flow.ELSEWHERE)
_LINKS = struct.Struct("<5Q")  # the members of `LastRecord` after its handler


class Place(NamedTuple):
    pc: int
    mode: int


class Block(NamedTuple):
    pc: int
    code: bytes
    steps: list[Step]
    records: bytearray
    address: int  # of the records
    counters: int
    loops: bool  # whether it ends in a branch to its own start

    def walk(self) -> Iterator[tuple[int, int, Step]]:
        """The PC and the record's address of each step."""
        pc, record = self.pc, self.address
        for step in self.steps:
            yield pc, record, step
            pc, record = pc + len(step.code), record + len(step.handler) + len(step.fields)


def _branch_target(step: Step, next_pc: int) -> int | None:
    distance = branch_distance(step.instruction) if step.instruction and step.flow is Flow.BRANCH else None
    return None if distance is None else (next_pc - len(step.code) + distance) % (1 << 64)


class Translation:
    """Running waves read its records while it grows, so it only ever adds to them and redirects links."""

    def __init__(
        self, space: AddressSpace, toolkit: Toolkit, lanes: int, entry: Place, watchers: Sequence[Watcher]
    ) -> None:
        self._space, self._toolkit, self._lanes, self._entry = space, toolkit, lanes, entry
        self._watchers = list(enumerate(watchers))
        self._lock = threading.Lock()
        self._blocks: dict[Place, Block] = {}
        self._stubs: dict[Place, Any] = {}
        self._links_to: dict[Place, list[int]] = defaultdict(list)
        self._jump_targets: list[Any] = []
        self._buckets = (ctypes.c_uint64 * JUMP_BUCKETS)()
        self._heat = (ctypes.c_uint64 * (HEAT_BYTES // 8))()
        self.jump_table = ctypes.addressof(self._buckets)
        self.heat = ctypes.addressof(self._heat)
        self._prologue = self._make_prologue()

    def entrance(self) -> int:
        """The record at which waves start."""
        return self._prologue.address if self._prologue else self._link_to(self._entry)

    def block_at(self, place: Place, check_wanted: Callable[[], None]) -> Block:
        """Raises BadAddress if there is no code. `check_wanted` may raise, to end a series of compiles."""
        with self._lock:
            if place not in self._blocks:
                self._publish(place, self._translate(place, check_wanted))
            return self._blocks[place]

    def _link_to(self, place: Place) -> int:
        """A record that leads to a place, without translating it yet."""
        if block := self._blocks.get(place):
            return block.address
        return ctypes.addressof(
            self._stubs.setdefault(place, Stub.new(handler=self._toolkit.stub_handler, pc=place.pc))
        )

    def profile(self) -> list[tuple[Block, int, int]]:
        """About how often each block ran with all lanes active, and with fewer."""
        with self._lock:
            blocks = list(self._blocks.values())
        return [
            (block, self._heat[block.counters // 8], self._heat[block.counters // 8 + 1]) for block in blocks
        ]

    def matches_memory(self) -> bool:
        try:
            with self._lock:
                return all(self._space.read(b.pc, len(b.code)) == b.code for b in self._blocks.values())
        except BadAddress:
            return False

    def locate(self, record: int) -> tuple[int, Step | None]:
        """The PC and the step of a record. A stub has no step."""
        with self._lock:
            for block in self._blocks.values():
                if 0 <= record - block.address < len(block.records):
                    # A probe stands for the instruction that it goes before.
                    places = ((pc, step) for pc, at, step in block.walk() if at >= record and step.handler)
                    return next((pc, step) for pc, step in places if step.instruction or step.problem)
        return Stub.at(record).pc, None

    def _translate(self, place: Place, check_wanted: Callable[[], None]) -> Block:
        steps_here, code = self._steps_for(place.mode), self._fetch(place.pc)
        located: list[tuple[int, Step]] = []
        offset = 0
        # An instruction that the fetch may have cut short is left to the next block.
        limit = _LONGEST_BLOCK - MAX_INSTRUCTION_BYTES if len(code) == _LONGEST_BLOCK else len(code)
        while offset < limit:
            check_wanted()
            step = steps_here.at(code, offset)
            located.append((place.pc + offset, step))
            offset += len(step.code)
            if step.flow in _ENDS_BLOCK:
                break

        probes: dict[int, list[Step]] = defaultdict(list)
        for index, watcher in self._watchers:
            for pc, probe in watcher.in_block(located, place.mode):
                check_wanted()
                probes[pc].append(step_of(probe, index, self._toolkit.library))
        steps = [part for pc, step in located for part in (*probes.get(pc, ()), *step.before, step)]
        return self._assemble(place, code[:offset], steps, len(located))

    def _make_prologue(self) -> Block | None:
        steps = [
            step_of(probe, index, self._toolkit.library)
            for index, watcher in self._watchers
            for probe in watcher.at_start()
        ]
        return self._assemble(self._entry, b"", steps, 0) if steps else None

    def _steps_for(self, mode: int) -> Steps:
        return self._toolkit.steps(self._lanes, mode & ~CLOSELY_WATCHED)

    def _assemble(self, place: Place, code: bytes, steps: list[Step], instructions: int) -> Block:
        if steps[-1].flow not in _ENDS_BLOCK:
            steps.append(self._steps_for(place.mode).fall_through)
        *body, last = steps
        next_pc = place.pc + len(code)
        counters = 16 * len(self._blocks) % HEAT_BYTES
        links = _LINKS.pack(0, 0, next_pc, instructions, counters)
        target = _branch_target(last, next_pc)
        straight = b"".join([step.handler + step.fields for step in body])
        records = bytearray(straight + last.handler + links + last.fields)
        address = address_of(records)
        self._link(address + len(straight) + LastRecord.onward.offset, place._replace(pc=next_pc))
        if target is not None:
            self._link(address + len(straight) + LastRecord.taken.offset, place._replace(pc=target))
        return Block(place.pc, code, steps, records, address, counters, loops=target == place.pc)

    def _fetch(self, pc: int) -> bytes:
        pieces = self._space.pieces(pc, _LONGEST_BLOCK)
        size = next(pieces).size
        with suppress(BadAddress):
            for piece in pieces:
                size += piece.size
        return self._space.read(pc, size)

    def _link(self, link: int, place: Place) -> None:
        ctypes.c_uint64.from_address(link).value = self._link_to(place)
        if place not in self._blocks:
            self._links_to[place].append(link)

    def _publish(self, place: Place, block: Block) -> None:
        self._blocks[place] = block
        for link in self._links_to.pop(place, []):
            ctypes.c_uint64.from_address(link).value = block.address
        bucket = (place.pc >> 2) % JUMP_BUCKETS
        target = JumpTarget.new(
            next=self._buckets[bucket], pc=place.pc, record=block.address, mode=place.mode
        )
        self._jump_targets.append(target)
        self._buckets[bucket] = ctypes.addressof(target)
