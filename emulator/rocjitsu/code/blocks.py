"""Basic blocks, and the recursive-descent decoding that finds them."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from rocjitsu.isa.branches import TRANSFERS, branch_distance
from rocjitsu.isa.decode import decode, instruction_size, may_be_prefix
from rocjitsu.isa.effects import Effects, effects
from rocjitsu.isa.features import Target
from rocjitsu.isa.instruction import DecodeError, Instruction
from rocjitsu.isa.traits import Transfer

_CACHED_INSTRUCTIONS = 1 << 17
_OVERLAP = "control reaches the middle of an instruction"


class PlacedOp(NamedTuple):
    """An instruction at its PC, which is its address in the code object as a disassembly shows it."""

    pc: int
    instruction: Instruction
    effects: Effects
    data: bytes


class BlockExit(Enum):
    """How a basic block ends."""

    FALL_THROUGH = auto()
    BRANCH = auto()  # its successors are the next block, and then the target
    JUMP = auto()  # also a long one through registers, and a tail call
    CALL = auto()  # its successor is the block that the callee returns to
    INDIRECT_CALL = auto()  # its callees are all the functions whose address is taken
    INDIRECT_JUMP = auto()  # a return, or a tail call of any function whose address is taken
    RETURN = auto()
    END = auto()
    UNRESOLVED = auto()  # a jump to an address that is computed
    ILLEGAL = auto()  # the bytes at its `end` are no instruction


CALLS = (BlockExit.CALL, BlockExit.INDIRECT_CALL)
RETURNS = (BlockExit.RETURN, BlockExit.INDIRECT_JUMP)  # A jump to an unknown place may be a return.


class BlockSummary(NamedTuple):
    """The effects of all the ops of a block, and their mnemonics."""

    reads: int
    writes: int
    hides_registers: bool
    names: frozenset[str]


@dataclass(slots=True, eq=False)
class BasicBlock:
    """A run of instructions that control enters only at its start. Its edges are other blocks' starts."""

    start: int
    end: int
    lanes: int
    ops: list[PlacedOp]  # empty only if the block is ILLEGAL, or is the END where a function has no more code
    exit: BlockExit = BlockExit.FALL_THROUGH
    successors: tuple[int, ...] = ()
    callees: tuple[int, ...] = ()
    problem: str = ""  # why it is UNRESOLVED or ILLEGAL
    _summary: BlockSummary | None = None

    @property
    def summary(self) -> BlockSummary:
        if self._summary is None:
            all_reads = all_writes = 0
            any_hidden, names = False, set()
            for _, instruction, (reads, writes, _, _, hides_registers), _ in self.ops:
                all_reads |= reads
                all_writes |= writes
                any_hidden |= hides_registers
                names.add(instruction.name)
            self._summary = BlockSummary(all_reads, all_writes, any_hidden, frozenset(names))
        return self._summary

    def split(self, index: int) -> "BasicBlock":
        """Move the ops from an index on to a new block, which this one then falls through to."""
        tail = replace(self, start=self.ops[index].pc, ops=self.ops[index:], _summary=None)
        del self.ops[index:]
        self.end, self.exit, self.successors = tail.start, BlockExit.FALL_THROUGH, (tail.start,)
        self.callees, self.problem, self._summary = (), "", None
        return tail


class CodeSection(NamedTuple):
    """The address and the bytes of an executable section."""

    address: int
    data: bytes

    @property
    def end(self) -> int:
        return self.address + len(self.data)


@lru_cache(_CACHED_INSTRUCTIONS)
def decoded(target: Target, lanes: int, data: bytes) -> tuple[Instruction, Effects, bytes]:
    instruction = decode(target, data, lanes=lanes)
    return instruction, effects(target, instruction, lanes), data


class BlockDecoder:
    """Decodes the blocks that direct branches reach. A jump through a register is left UNRESOLVED.

    No block runs on past a PC in `limits`, or starts where `is_dead_end` says that no wave can be.
    """

    def __init__(
        self, target: Target, texts: list[CodeSection], limits: set[int], is_dead_end: Callable[[int], bool]
    ) -> None:
        self.blocks: dict[int, BasicBlock] = {}
        self._target, self._texts, self._is_dead_end = target, texts, is_dead_end
        self._limits = sorted(limits | {text.end for text in texts})
        self._starts: list[int] = []
        self._known: dict[int, dict[bytes, tuple[Instruction, Effects, bytes]]] = {32: {}, 64: {}}

    def explore(self, entry: int, lanes: int) -> None:
        """Add the blocks that can be reached from a PC to `blocks`."""
        worklist = [entry]
        while worklist:
            start = worklist.pop()
            if start not in self.blocks:
                block = self.blocks[start] = self._split_off(start) or self._scan(start, lanes)
                insort(self._starts, start)
                worklist += (*block.callees, *reversed(block.successors))

    def _split_off(self, start: int) -> BasicBlock | None:
        """If a PC is in the middle of a known block, split that block there and give its second part."""
        before = bisect_left(self._starts, start) - 1
        if before < 0 or start >= (head := self.blocks[self._starts[before]]).end:
            return None
        index = bisect_left(head.ops, start, key=lambda op: op.pc)
        if index == len(head.ops) or head.ops[index].pc != start:
            return BasicBlock(start, start, head.lanes, [], BlockExit.ILLEGAL, problem=_OVERLAP)
        return head.split(index)

    def _scan(self, start: int, lanes: int) -> BasicBlock:
        """Decode a new block."""
        block = BasicBlock(start, start, lanes, [])
        if self._is_dead_end(start):
            block.exit = BlockExit.END
            return block
        try:
            block.ops.extend(self._ops(start, lanes))
        except DecodeError as error:
            block.exit, block.problem = BlockExit.ILLEGAL, str(error)
        if block.ops:
            block.end = block.ops[-1].pc + len(block.ops[-1].data)
        if block.exit is not BlockExit.ILLEGAL:
            _link(block)
        return block

    def _ops(self, pc: int, lanes: int) -> Iterator[PlacedOp]:
        """Decode from a PC up to a transfer of control, a limit or the start of a known block."""
        text = next((text for text in self._texts if text.address <= pc < text.end), None)
        if text is None or pc % 4:
            raise DecodeError("control reaches an address that is outside the code, or is misaligned")
        stop = self._limits[bisect_right(self._limits, pc)]
        if (following := bisect_right(self._starts, pc)) < len(self._starts):
            stop = min(stop, self._starts[following])
        (base, code), known = text, self._known[lanes].get
        while pc < stop:
            at = pc - base
            # No known instruction is the start of another, so a match of either usual size is right.
            found = known(code[at : at + 8]) or known(code[at : at + 4]) or self._read(code, at, lanes)
            instruction, effects, data = found
            if pc + len(data) > stop:
                raise DecodeError(_OVERLAP)
            # This is quicker than the constructor.
            yield tuple.__new__(PlacedOp, (pc, instruction, effects, data))
            pc += len(data)
            if instruction.name in TRANSFERS:
                return

    def _read(self, code: bytes, offset: int, lanes: int) -> tuple[Instruction, Effects, bytes]:
        data = code[offset : offset + instruction_size(self._target, code, offset)]
        found = decoded(self._target, lanes, data)
        if not may_be_prefix(found[0]):
            self._known[lanes][data] = found
        return found


def _link(block: BasicBlock) -> None:
    """Set a block's exit and its edges from its last instruction."""
    pc, instruction, *_ = block.ops[-1]
    transfer, distance = TRANSFERS.get(instruction.name), branch_distance(instruction)
    if transfer is None:
        block.successors = (block.end,)
    elif transfer is Transfer.END:
        block.exit = BlockExit.END
    elif transfer is Transfer.CALL_TO_REGISTER:
        block.exit, block.successors = BlockExit.INDIRECT_CALL, (block.end,)
    elif distance is None or transfer is Transfer.OBSCURE:
        block.exit, block.problem = BlockExit.UNRESOLVED, f"it is not known where {instruction.name} leads"
    elif transfer is Transfer.CALL:
        block.exit, block.successors, block.callees = BlockExit.CALL, (block.end,), (pc + distance,)
    elif transfer is Transfer.BRANCH:
        block.exit, block.successors = BlockExit.BRANCH, (block.end, pc + distance)
    else:
        block.exit, block.successors = BlockExit.JUMP, (pc + distance,)
