"""The order in which queues run under `--chaos`."""

import time
from collections.abc import Sequence
from random import Random
from typing import NamedTuple
from weakref import WeakKeyDictionary

from rocjitsu.gpu.queue import QueueState, UserQueue

_HOLD_SECONDS = 0.005  # in which the host can submit the work that is to overtake
_TURNS_IN_A_ROW = (1, 16, 1024)


class _Share(NamedTuple):
    """A queue's place in each round, and how many turns it may take there."""

    rank: float
    turns: int


class ChaoticTurns:
    """Holds back new work for a moment, and then runs the queues in an order that the seed gives.

    Numbers are drawn only when a queue is made, so the order does not depend on how often they were polled.
    """

    def __init__(self, seed: int) -> None:
        self._chance = Random(seed)
        self._shares: WeakKeyDictionary[UserQueue, _Share] = WeakKeyDictionary()
        self._turns_taken: dict[_Share, int] = {}  # in this round
        self._was_empty = True

    def add(self, queue: UserQueue) -> None:
        self._shares[queue] = _Share(self._chance.random(), self._chance.choice(_TURNS_IN_A_ROW))

    def take_turn(self, queues: Sequence[UserQueue]) -> QueueState | None:
        """Gives a turn to the first queue that can use one, and returns the busiest state among them."""
        if self._was_empty:
            if not any(queue.has_work() for queue in queues):
                return QueueState.EMPTY if queues else None
            time.sleep(_HOLD_SECONDS)
        states = []
        for queue in sorted(queues, key=self._shares.__getitem__):
            share = self._shares[queue]
            taken = self._turns_taken.get(share, 0)
            states.append(queue.take_turn() if taken < share.turns else QueueState.BUSY)
            if taken < share.turns and states[-1] is QueueState.BUSY:
                self._turns_taken[share] = taken + 1
                break
        else:
            self._turns_taken.clear()
        state = max(states, default=None)
        self._was_empty = state in (None, QueueState.EMPTY)
        return state
