"""The order in which queues run under `--chaos`."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from random import Random
from weakref import WeakKeyDictionary

from rocjitsu.gpu.queue import QueueState, UserQueue

_TURNS_IN_A_ROW = (1, 16, 1024)


@dataclass
class _Share:
    """A queue's part in a batch of work."""

    number: int  # of the queue
    end: int = 0  # the position at which the batch ends
    rank: float = 0
    turns: int = 0  # that it may take in each round
    turns_taken: int = 0


class ChaoticTurns:
    """Collects new work into batches, and runs the queues of each in an order that the seed gives."""

    def __init__(self, seed: int, let_run: Callable[[Collection[int]], None]) -> None:
        """`let_run` gives the processes with these pids time to submit the work that is to overtake."""
        self._seed, self._let_run = seed, let_run
        self._numbers = itertools.count()
        self._shares: WeakKeyDictionary[UserQueue, _Share] = WeakKeyDictionary()

    def take_turn(self, queues: Sequence[UserQueue]) -> QueueState | None:
        """Gives a turn to the first queue that can use one, and returns the busiest state among them."""
        shares = {queue: self._share_of(queue) for queue in queues}
        states = [QueueState.EMPTY] if queues else []
        for queue, share in sorted(shares.items(), key=lambda each: each[1].rank):
            if queue.position >= share.end:
                continue
            if share.turns_taken == share.turns:
                states.append(QueueState.BUSY)
            elif (state := queue.take_turn()) is QueueState.BUSY:
                share.turns_taken += 1
                return state
            else:
                states.append(state)
        # The round is over. What is left of the batch may be waiting for newer work.
        for share in shares.values():
            share.turns_taken = 0
        if pids := {
            each.context.pid for each in queues if each.submitted > shares[each].end and each.has_work()
        }:
            self._let_run(pids)
            self._begin_batch(shares)
            return QueueState.BUSY
        return max(states, default=None)

    def _share_of(self, queue: UserQueue) -> _Share:
        if queue not in self._shares:
            self._shares[queue] = _Share(next(self._numbers))
            queue.packets_per_turn = 1  # or a turn could run on into work that is not of the batch
        return self._shares[queue]

    def _begin_batch(self, shares: dict[UserQueue, _Share]) -> None:
        """A share follows from how far its queue has come, and so not from how often that was polled."""
        for queue, share in shares.items():
            chance = Random(f"{self._seed} {share.number} {queue.position}")
            share.end, share.rank = queue.submitted, chance.random()
            share.turns = chance.choice(_TURNS_IN_A_ROW)
