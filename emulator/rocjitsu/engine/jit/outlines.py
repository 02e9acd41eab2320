"""What trace formation needs to know about a block, worked out once when the block gets warm."""

import operator
from collections.abc import Iterator
from functools import reduce
from itertools import takewhile
from typing import NamedTuple

from rocjitsu.code.blocks import decoded
from rocjitsu.engine.abi.slots import AccessSlot
from rocjitsu.engine.jit.decoding import DecodedOp
from rocjitsu.engine.jit.lookahead import scalar_numbers, vector_numbers
from rocjitsu.engine.jit.threaded_code import BlockKey, ThreadedBlock, ThreadedCode
from rocjitsu.engine.jit.traceable import is_fence, is_traceable
from rocjitsu.engine.traces.tree import Step
from rocjitsu.isa.effects import VECTORS, Effects
from rocjitsu.isa.semantics.mode import GPR_INDEXING, VECTOR_SKIP
from rocjitsu.isa.traits import Direction, Trait
from rocjitsu.isa.units import SCALAR
from rocjitsu.isa.vgpr_msb import msbs_in


class OutlinedOp(NamedTuple):
    """An op that has a slot."""

    decoded: DecodedOp
    pc: int
    slot: int
    stretch: int  # the offset of the counters of the stretch that it is in
    counts_stretch: bool  # whether that is all it does
    starts_instruction: bool  # as the later parts of a dual instruction do not
    is_traceable: bool
    is_vector: bool
    follows_stores: bool  # whether earlier stores must have been made
    stores: bool
    across_lanes: bool
    scalars_written: int
    vectors_written: int

    @property
    def has_yielded(self) -> bool:
        """Whether it is an access before which a wave has let the others run."""
        return bool(self.decoded.form and self.decoded.form.space and AccessSlot.at(self.slot).has_yielded)

    @property
    def has_yielded_to_store(self) -> bool:
        """A copy to the LDS stores too, but it yields as a load."""
        form = self.decoded.form
        return self.has_yielded and bool(
            form and form.definition.traits.accesses[0].direction is Direction.WRITE
        )

    def as_step(self, origin: int) -> Step:
        """`origin` is the slot at which the step's path starts."""
        assert self.decoded.form
        return Step(
            self.decoded.form, self.decoded.field_values, self.slot - origin, across_lanes=self.across_lanes
        )


class Outline:
    """The ops of a block that have slots."""

    def __init__(self, block: ThreadedBlock, code: ThreadedCode) -> None:
        self.block, self.lanes, self._target = block, code.lanes, code.target
        forms = [op.form for op in block.ops if op.form]
        self.multiplies_matrices = any(form.definition.traits.has(Trait.MATRIX) for form in forms)
        has_msbs = code.target.has_1024_addressable_vgprs and msbs_in(block.mode)
        self._names_its_registers = not (has_msbs or block.mode & (GPR_INDEXING | VECTOR_SKIP))
        # Callbacks may look at any register. Between matrix instructions, too little is dead to look for it.
        self.has_liveness = self._names_its_registers and not (
            code.has_watched_registers or self.multiplies_matrices
        )
        self.ops = list(self._outlined())
        self.vectors_written = reduce(operator.or_, (op.vectors_written for op in self.ops))
        self.traceable_length = len(
            list(takewhile(lambda op: op.is_traceable or op.counts_stretch, self.ops))
        )

    def _outlined(self) -> Iterator[OutlinedOp]:
        block = self.block
        stretches, continues_instruction = iter(sorted(block.stretches.items())), False
        end, stretch = next(stretches)
        for index, (pc, slot, op) in enumerate(block.walk()):
            if index > end:
                end, stretch = next(stretches)
            if not op.header:
                continue
            can_trace = is_traceable(op)
            effects = self._effects(op, pc) if can_trace else Effects(0, 0)
            directions = (
                [access.direction for access in op.form.definition.traits.accesses] if op.form else []
            )
            yield OutlinedOp(
                op,
                pc,
                slot,
                stretch,
                counts_stretch=index == end and op is not block.ops[-1],
                starts_instruction=not continues_instruction,
                is_traceable=can_trace,
                is_vector=op.instruction is not None and op.instruction.encoding not in SCALAR,
                follows_stores=Direction.READ in directions or is_fence(op),
                stores=Direction.WRITE in directions,
                across_lanes=effects.across_lanes,
                scalars_written=scalar_numbers(effects.writes),
                vectors_written=vector_numbers(effects.writes if self._names_its_registers else VECTORS),
            )
            continues_instruction = op.instruction is not None and not op.code

    def _effects(self, op: DecodedOp, pc: int) -> Effects:
        assert op.instruction
        start = pc - self.block.pc
        return decoded(self._target, self.lanes, self.block.code[start : start + op.instruction.size])[1]


class Outlines:
    """The outlines of a kernel's blocks, each made when it is first wanted."""

    def __init__(self, code: ThreadedCode) -> None:
        self._code = code
        self._blocks: dict[BlockKey, ThreadedBlock] = {}
        self._outlines: dict[BlockKey, Outline] = {}

    def refresh(self) -> dict[BlockKey, ThreadedBlock]:
        """Take in the blocks that have been built meanwhile, and give them all."""
        self._blocks = self._code.blocks()
        return self._blocks

    def __contains__(self, key: BlockKey) -> bool:
        return key in self._blocks

    def __getitem__(self, key: BlockKey) -> Outline:
        if key not in self._outlines:
            self._outlines[key] = Outline(self._blocks[key], self._code)
        return self._outlines[key]
