"""Forms a trace: follows the likely paths from an instruction, and decides where they commit and end."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rocjitsu.engine.abi.slots import StretchCounters
from rocjitsu.engine.accesses.runs import FEW_RUNS
from rocjitsu.engine.jit.lookahead import ALL_NEEDED, Lookahead
from rocjitsu.engine.jit.outlines import Outline, OutlinedOp, Outlines
from rocjitsu.engine.jit.profile import RARE, Profile, Site
from rocjitsu.engine.jit.threaded_code import BlockKey
from rocjitsu.engine.jit.traceable import can_end_trace, is_branch, is_short_access
from rocjitsu.engine.traces.tree import BackEdge, Branch, Exit, Needed, Path, Step

_BUDGET = 200  # steps in all paths; LLVM's time grows faster than a function's length
_COST_OF_MANY_RUNS = 10  # steps
_LEAST_SHARE = 0.1  # of a trace's runs, for which it follows an arm
_MAX_WASTED_STEPS = 24  # an arm's length, times the share of runs that do not take it
# Lanes of live vector registers. A block that writes far more than the host can hold gains nothing by keeping
# its results, and commits them a few at a time.
_MAX_PENDING_LANES, _CROWDED_LANES, _MAX_PENDING_IF_CROWDED = 16 * 64, 24 * 64, 4 * 64
_MAX_PENDING_STORES = 4


class Position(NamedTuple):
    """An op of a block. Positions sort so that a path only ever leads to later ones."""

    block: BlockKey
    op: int


@dataclass
class Trace:
    """A tree of paths, with what promotion needs to know about it. Shares are of its runs."""

    tree: Path = field(init=False)
    sites: list[Site] = field(default_factory=list)  # in the order in which its handler numbers its steps
    entered: list[tuple[BlockKey, float]] = field(default_factory=list)  # blocks that it leads into
    exits: list[tuple[Position, float]] = field(default_factory=list)  # those within blocks
    counted: list[tuple[int, float]] = field(default_factory=list)  # counters that threaded code would raise

    @property
    def is_worthwhile(self) -> bool:
        """Whether it does more than one handler would."""
        rest = self.tree.ending.rest if isinstance(self.tree.ending, Exit) else ()
        return len(self.sites) + len(rest) > 1


class _State(NamedTuple):
    """What a path has done so far."""

    share: float = 1
    scalars: int = 0  # written since the last commit
    vectors: int = 0
    held: int = 0  # those of them whose values take host registers
    stores: int = 0
    is_fresh: bool = True  # as `Transaction.is_fresh` will be; if that is not, each yield costs a miss


class TraceFormer:
    """Forms one trace."""

    def __init__(self, outlines: Outlines, profile: Profile, lookahead: Lookahead, head: Position) -> None:
        self._outlines, self._profile, self._lookahead, self._head = outlines, profile, lookahead, head
        self._trace, self._budget = Trace(), _BUDGET

    def form(self) -> Trace:
        self._trace.tree = self._path(self._head, _State())
        return self._trace

    def _path(self, start: Position, state: _State) -> Path:
        outline, steps = self._outlines[start.block], []
        origin = outline.ops[start.op].slot
        for index in range(start.op, len(outline.ops)):
            op = outline.ops[index]
            if op.counts_stretch:
                self._count(op.stretch, state.share)
                continue
            step = self._step(outline, op, origin, state)
            if step is None:
                break
            if op.starts_instruction and self._must_commit(outline, op, state):
                step = step._replace(checkpoint=self._needed(outline, op.pc, state))
                state = _State(state.share, is_fresh=False)
            state = state._replace(
                scalars=state.scalars | op.scalars_written,
                vectors=state.vectors | op.vectors_written,
                held=(state.held & ~op.vectors_written)
                | (0 if step.has_postponed_loads else op.vectors_written),
                stores=state.stores + op.stores,
                is_fresh=state.is_fresh and step.form.space is None,
            )
            steps.append(step)
            self._trace.sites.append(Site(step, op.slot, op.stretch))
            self._budget -= _cost(step)
        ending = self._ending(outline, Position(start.block, index), origin, state)
        return Path(tuple(steps), op.slot - origin, ending, outline.block.instructions)

    def _step(self, outline: Outline, op: OutlinedOp, origin: int, state: _State) -> Step | None:
        """None ends the path before the op."""
        if not op.is_traceable or (self._budget <= 0 and op.starts_instruction):
            return None
        expects_full_exec = op.is_vector and self._profile.expects_full_exec(op.stretch)
        step = op.as_step(origin)._replace(expects_full_exec=expects_full_exec)
        if step.form.space is None:
            return step
        plan = self._profile.plan_access(op.slot, outline.lanes, expects_full_exec)
        # A wave that yields goes on at a slot, and so at the start of another trace.
        if plan is None or (op.has_yielded and not state.is_fresh):
            return None
        if op.is_vector:
            step = step._replace(form=step.form._replace(pattern=plan.pattern), masking=plan.masking)
        # Between matrix instructions, long accesses are too many to compile, and share tuned handlers.
        return None if outline.multiplies_matrices and not is_short_access(step.form) else step

    def _must_commit(self, outline: Outline, op: OutlinedOp, state: _State) -> bool:
        if (op.follows_stores and state.stores) or (op.stores and state.stores >= _MAX_PENDING_STORES):
            return True
        is_crowded = outline.vectors_written.bit_count() * outline.lanes > _CROWDED_LANES
        most = (_MAX_PENDING_IF_CROWDED if is_crowded else _MAX_PENDING_LANES) // outline.lanes
        if state.held.bit_count() <= most:
            return False
        needed = self._needed(outline, op.pc, state)
        return ((needed.active | needed.inactive) & state.held).bit_count() > most

    def _ending(self, outline: Outline, end: Position, origin: int, state: _State) -> Exit | Branch:
        op, rest = outline.ops[end.op], outline.ops[end.op :]
        if is_branch(op.decoded):
            return self._branch(outline, op, origin, state)
        needed = self._needed(outline, op.pc, state)
        if all(can_end_trace(each.decoded) for each in rest):
            self._count(op.stretch, state.share)
            return Exit(needed, rest=tuple(each.as_step(origin) for each in rest))
        self._trace.exits.append((end, state.share))
        return Exit(needed, precedes_store=op.has_yielded_to_store)

    def _branch(self, outline: Outline, op: OutlinedOp, origin: int, state: _State) -> Branch:
        block, step = outline.block, op.as_step(origin)
        assert block.target is not None
        taken = self._profile.share(op.stretch, StretchCounters.taken.offset, unknown=0.5)
        self._trace.sites.append(Site(step, op.slot, op.stretch))
        self._count(op.stretch, state.share)
        self._trace.counted.append((op.stretch + StretchCounters.taken.offset, state.share * taken))
        likely = None if RARE <= taken <= 1 - RARE else taken > 0.5
        is_backward = block.target < block.next_pc
        omitted = None if is_backward or likely is None or self._profile.is_doubted(op.slot) else not likely

        on_taken: Path | BackEdge | None = None
        if is_backward:
            needed = self._needed(outline, block.target, state)
            is_loop = Position(BlockKey(block.target, block.mode), 0) == self._head
            on_taken = BackEdge(needed) if is_loop else Path((), 0, Exit(needed, closes_loop=True), 0)
        elif omitted is not True:
            on_taken = self._arm(outline, block.target, state._replace(share=state.share * taken))
        if omitted is False:
            return Branch(step, on_taken, None, likely)
        onward = state._replace(share=state.share * (1 - taken))
        # Leaving a loop is rare even if the trace seldom repeats, and what follows would crowd the loop.
        return Branch(
            step, on_taken, self._arm(outline, block.next_pc, onward, follows=not is_backward), likely
        )

    def _arm(self, source: Outline, pc: int, state: _State, follows: bool = True) -> Path:
        key = BlockKey(pc, source.block.mode)
        if follows and state.share >= _LEAST_SHARE and key in self._outlines:
            length = self._outlines[key].traceable_length
            if length <= self._budget and length * (1 - state.share) <= _MAX_WASTED_STEPS:
                self._trace.entered.append((key, state.share))
                return self._path(Position(key, 0), state)
        return Path((), 0, Exit(self._needed(source, pc, state)), 0)

    def _count(self, stretch: int, share: float) -> None:
        partial = self._profile.share(stretch, StretchCounters.partial.offset, unknown=0)
        self._trace.counted.append((stretch + StretchCounters.full.offset, share * (1 - partial)))
        self._trace.counted.append((stretch + StretchCounters.partial.offset, share * partial))

    def _needed(self, outline: Outline, pc: int, state: _State) -> Needed:
        return needed_at(self._lookahead, outline, pc, state.scalars, state.vectors)


def needed_at(lookahead: Lookahead, outline: Outline, pc: int, scalars: int, vectors: int) -> Needed:
    """What a path has not written counts as needed, so that like traces of two kernels are equal."""
    live = lookahead.needed_at(pc) if outline.has_liveness else ALL_NEEDED
    return Needed(live.scalars | ~scalars, live.active | ~vectors, live.inactive | ~vectors)


def _cost(step: Step) -> int:
    pattern = step.form.pattern
    return _COST_OF_MANY_RUNS if pattern and len(pattern.leaders(step.form.config.lanes)) > FEW_RUNS else 1
