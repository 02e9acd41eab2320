"""Forms idle traces: paths from one barrier to the next on which a wave changes only its own registers.

No other wave can tell when such a path runs, so it need not wait for the first barrier. In a reduction, most
waves have nothing to do between most barriers, and so pass them all in one turn.
"""

from typing import NamedTuple

from rocjitsu.engine.abi.slots import StretchCounters
from rocjitsu.engine.jit.formation import needed_at
from rocjitsu.engine.jit.lookahead import Lookahead
from rocjitsu.engine.jit.outlines import Outline, OutlinedOp, Outlines
from rocjitsu.engine.jit.profile import Profile
from rocjitsu.engine.jit.threaded_code import BlockKey
from rocjitsu.engine.jit.traceable import is_branch, is_plain_barrier
from rocjitsu.engine.traces.tree import Branch, Exit, Path

_MAX_STEPS = 32  # a busy wave runs some of them in vain
_LEAST_SHARE = 0.25  # of the waves at the first barrier


class _Progress(NamedTuple):
    """What the path has done so far."""

    share: float = 1
    steps: int = 0
    scalars: int = 0  # that it has written
    vectors: int = 0


class IdleTraceFormer:
    """Forms the idle traces of one kernel."""

    def __init__(self, outlines: Outlines, profile: Profile, lookahead: Lookahead) -> None:
        self._outlines, self._profile, self._lookahead = outlines, profile, lookahead

    def after(self, outline: Outline) -> Path | None:
        """The idle trace that follows a block, if it ends in a barrier and has one."""
        if not is_plain_barrier(outline.ops[-1].decoded):
            return None
        return self._path(BlockKey(outline.block.next_pc, outline.block.mode), _Progress())

    def _path(self, key: BlockKey, progress: _Progress) -> Path | None:
        if key not in self._outlines or progress.share < _LEAST_SHARE:
            return None
        outline, steps = self._outlines[key], []
        origin = outline.ops[0].slot
        for index, op in enumerate(outline.ops):  # noqa: B007 (the last one is used)
            if op.counts_stretch:
                continue
            if not op.is_traceable or op.as_step(origin).form.space:
                break
            steps.append(op.as_step(origin))
            progress = progress._replace(
                scalars=progress.scalars | op.scalars_written, vectors=progress.vectors | op.vectors_written
            )
        progress, rest = progress._replace(steps=progress.steps + len(steps) + 1), outline.ops[index:]
        ending: Exit | Branch | None = None
        if progress.steps > _MAX_STEPS:
            return None
        if is_branch(op.decoded):
            ending = self._branch(outline, op, origin, progress)
        elif all(is_plain_barrier(each.decoded) for each in rest):
            needed = needed_at(self._lookahead, outline, op.pc, progress.scalars, progress.vectors)
            ending = Exit(needed, rest=tuple(each.as_step(origin) for each in rest))
        return ending and Path(tuple(steps), op.slot - origin, ending, outline.block.instructions)

    def _branch(self, outline: Outline, op: OutlinedOp, origin: int, progress: _Progress) -> Branch | None:
        block = outline.block
        assert block.target is not None
        share = self._profile.share(op.stretch, StretchCounters.taken.offset, unknown=0.5)
        taken, not_taken = (
            self._path(BlockKey(pc, block.mode), progress._replace(share=progress.share * part))
            for pc, part in ((block.target, share), (block.next_pc, 1 - share))
        )
        return Branch(op.as_step(origin), taken, not_taken, likely=None) if taken or not_taken else None
