"""A kernel's machine code as blocks of slots, each built when a wave first reaches it."""

import ctypes
import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from rocjitsu.engine.abi.slots import JUMP_BUCKETS, JumpTarget, StubSlot, TerminatorSlot
from rocjitsu.engine.abi.state import BLOCK_COUNTER_BYTES, PLUGIN_MODE_BIT
from rocjitsu.engine.jit.code_cache import CodeCache
from rocjitsu.engine.jit.decoding import DecodedOp, OpDecoder
from rocjitsu.isa.branches import branch_distance
from rocjitsu.isa.decode import MAX_INSTRUCTION_BYTES
from rocjitsu.isa.semantics.definitions import Continuation
from rocjitsu.memory.address_space import AddressSpace, BadAddress
from rocjitsu.memory.host import address_of

_LONGEST_BLOCK = 16 << 10  # bytes of machine code
_ENDS_BLOCK = (Continuation.BRANCH, Continuation.ELSEWHERE)
_LINKS = struct.Struct("<5Q")  # the members of `TerminatorSlot` after its handler

# Given the PC and op of each instruction of a block, and its MODE: more ops, with the PC that each precedes.
Inserter = Callable[[Sequence[tuple[int, DecodedOp]], int], Iterable[tuple[int, DecodedOp]]]


class BlockKey(NamedTuple):
    """What identifies a block. Handlers are compiled for a value of MODE, so that is part of it."""

    pc: int
    mode: int


class ThreadedBlock(NamedTuple):
    """The slots of the instructions from one PC up to the first that may lead elsewhere."""

    pc: int
    code: bytes
    ops: list[DecodedOp]
    slots: bytearray
    address: int  # of the slots
    counter_offset: int
    loops: bool  # whether it ends in a branch to its own start

    def walk(self) -> Iterator[tuple[int, int, DecodedOp]]:
        """Each op, after its PC and the address of its slot."""
        pc, slot = self.pc, self.address
        for op in self.ops:
            yield pc, slot, op
            pc, slot = pc + len(op.code), slot + len(op.header) + len(op.fields)


def _branch_target(op: DecodedOp, next_pc: int) -> int | None:
    distance = branch_distance(op.instruction) if op.instruction and op.flow is Continuation.BRANCH else None
    return None if distance is None else (next_pc - len(op.code) + distance) % (1 << 64)


class ThreadedCode:
    """The blocks of one kernel. Waves run while more are built, so blocks are only added and relinked."""

    def __init__(self, space: AddressSpace, cache: CodeCache, lanes: int, entry: BlockKey) -> None:
        self._space, self._cache, self._lanes, self._entry = space, cache, lanes, entry
        self._lock = threading.Lock()
        self._blocks: dict[BlockKey, ThreadedBlock] = {}
        self._stubs: dict[BlockKey, Any] = {}
        self._links_to: dict[BlockKey, list[int]] = defaultdict(list)  # those that still lead to a stub
        self._jump_targets: list[Any] = []
        self._buckets = (ctypes.c_uint64 * JUMP_BUCKETS)()
        self._counters = (ctypes.c_uint64 * (BLOCK_COUNTER_BYTES // 8))()
        self.jump_table = ctypes.addressof(self._buckets)
        self.block_counters = ctypes.addressof(self._counters)
        self._prologue: ThreadedBlock | None = None
        self._insert: Inserter = lambda block, mode: ()

    def instrument(self, prologue: list[DecodedOp], insert: Inserter) -> None:
        """Have waves start with `prologue`, and let `insert` add to each block that is built from now on."""
        self._prologue = self._assemble(self._entry, b"", prologue, 0) if prologue else None
        self._insert = insert

    def entry_slot(self) -> int:
        """The address of the slot at which waves start."""
        return self._prologue.address if self._prologue else self._slot_for(self._entry)

    def block_at(self, key: BlockKey, check_wanted: Callable[[], None]) -> ThreadedBlock:
        """Raises BadAddress if there is no code. `check_wanted` may raise, to end a series of compiles."""
        with self._lock:
            if key not in self._blocks:
                self._publish(key, self._build(key, check_wanted))
            return self._blocks[key]

    def profile(self) -> list[tuple[ThreadedBlock, int, int]]:
        """About how often each block ran with all lanes active, and with fewer."""
        with self._lock:
            blocks = list(self._blocks.values())
        counters = self._counters
        return [(b, counters[b.counter_offset // 8], counters[b.counter_offset // 8 + 1]) for b in blocks]

    def matches_memory(self) -> bool:
        """Whether the machine code of every block is still in memory."""
        try:
            with self._lock:
                return all(self._space.read(b.pc, len(b.code)) == b.code for b in self._blocks.values())
        except BadAddress:
            return False

    def locate(self, slot: int) -> tuple[int, DecodedOp | None]:
        """The PC and the op of a slot. A stub has no op."""
        with self._lock:
            for block in self._blocks.values():
                if 0 <= slot - block.address < len(block.slots):
                    # A callback stands for the instruction that it goes before.
                    later = ((pc, op) for pc, at, op in block.walk() if at >= slot and op.header)
                    return next((pc, op) for pc, op in later if op.instruction or op.problem)
        return StubSlot.at(slot).pc, None

    def _slot_for(self, key: BlockKey) -> int:
        """The address of a block's first slot, or of a stub if the block is not built yet."""
        if block := self._blocks.get(key):
            return block.address
        stub = self._stubs.setdefault(key, StubSlot.new(handler=self._cache.stub_handler, pc=key.pc))
        return ctypes.addressof(stub)

    def _build(self, key: BlockKey, check_wanted: Callable[[], None]) -> ThreadedBlock:
        decoder, code = self._decoder_for(key.mode), self._fetch(key.pc)
        decoded: list[tuple[int, DecodedOp]] = []
        offset = 0
        # An instruction that the fetch may have cut short is left to the next block.
        limit = _LONGEST_BLOCK - MAX_INSTRUCTION_BYTES if len(code) == _LONGEST_BLOCK else len(code)
        while offset < limit:
            check_wanted()
            op = decoder.at(code, offset)
            decoded.append((key.pc + offset, op))
            offset += len(op.code)
            if op.flow in _ENDS_BLOCK:
                break

        inserted: dict[int, list[DecodedOp]] = defaultdict(list)
        for pc, op in self._insert(decoded, key.mode):
            check_wanted()
            inserted[pc].append(op)
        ops = [part for pc, op in decoded for part in (*inserted.get(pc, ()), *op.before, op)]
        return self._assemble(key, code[:offset], ops, len(decoded))

    def _decoder_for(self, mode: int) -> OpDecoder:
        return self._cache.decoder(self._lanes, mode & ~PLUGIN_MODE_BIT)

    def _assemble(self, key: BlockKey, code: bytes, ops: list[DecodedOp], instructions: int) -> ThreadedBlock:
        if ops[-1].flow not in _ENDS_BLOCK:
            ops.append(self._decoder_for(key.mode).fall_through)
        *body, last = ops
        next_pc = key.pc + len(code)
        counter_offset = (16 * len(self._blocks)) % BLOCK_COUNTER_BYTES
        links = _LINKS.pack(0, 0, next_pc, instructions, counter_offset)
        target = _branch_target(last, next_pc)
        straight = b"".join([op.header + op.fields for op in body])
        slots = bytearray(straight + last.header + links + last.fields)
        address = address_of(slots)
        terminator = address + len(straight)
        self._link(terminator + TerminatorSlot.not_taken.offset, key._replace(pc=next_pc))
        if target is not None:
            self._link(terminator + TerminatorSlot.taken.offset, key._replace(pc=target))
        return ThreadedBlock(key.pc, code, ops, slots, address, counter_offset, loops=target == key.pc)

    def _fetch(self, pc: int) -> bytes:
        """Read as much code as a block can have, or as is mapped."""
        pieces = self._space.pieces(pc, _LONGEST_BLOCK)
        size = next(pieces).size
        with suppress(BadAddress):
            for piece in pieces:
                size += piece.size
        return self._space.read(pc, size)

    def _link(self, link: int, key: BlockKey) -> None:
        ctypes.c_uint64.from_address(link).value = self._slot_for(key)
        if key not in self._blocks:
            self._links_to[key].append(link)

    def _publish(self, key: BlockKey, block: ThreadedBlock) -> None:
        """Make branches and computed jumps find a new block."""
        self._blocks[key] = block
        for link in self._links_to.pop(key, []):
            ctypes.c_uint64.from_address(link).value = block.address
        bucket = (key.pc >> 2) % JUMP_BUCKETS
        target = JumpTarget.new(next=self._buckets[bucket], pc=key.pc, slot=block.address, mode=key.mode)
        self._jump_targets.append(target)
        self._buckets[bucket] = ctypes.addressof(target)
