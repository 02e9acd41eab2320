"""A launch that was short is repeated on a quicker path, which must also cope when it is short no more."""

import numpy as np
import pytest

from rocjitsu.engine.launch import DispatchStatus, FaultKind, Launch
from support.bench import Bench, Faulted, finish

WORKGROUPS = 3
# Each workgroup counts down from the second argument, and then stores that argument in its own dword.
COUNT_DOWN = """
    s_load_dwordx4 s[8:11], s[0:1], 0
    s_waitcnt lgkmcnt(0)
    v_mov_b32 v1, s10
again:
    s_sub_u32 s10, s10, 1
    s_cbranch_scc0 again
    v_lshlrev_b32 v2, 2, s2
    global_store_dword v2, v1, s[8:9]
    s_endpgm
"""


def instructions(rounds):
    return WORKGROUPS * (6 + 2 * (rounds + 1))


class Repeater:
    def __init__(self, threads):
        self.bench = Bench(threads=threads)
        self.stored = np.zeros(WORKGROUPS, np.uint32)
        self.address = self.bench.place(self.stored)
        shape = (64 * WORKGROUPS, 1, 1), (64, 1, 1)
        launch = Launch(self.bench.load(COUNT_DOWN), *shape, self._arguments(self.address, 1))
        finish(self.bench.context.start(launch))
        assert finish(self.bench.context.start(launch)).was_short
        self._short_launch = self.bench.context.short_launch(launch)

    def _arguments(self, *values):
        return self.bench.place(np.array(values, np.uint64))

    def run(self, rounds):
        return self._short_launch.run((self._arguments(self.address, rounds), 0, 0, 0))


@pytest.fixture(params=[1, 2], ids=["one thread", "two threads"])
def repeater(request):
    return Repeater(request.param)


def test_each_repeat_runs_the_whole_grid_with_its_own_arguments(repeater):
    for rounds in (5, 0, 70):
        assert repeater.run(rounds) == instructions(rounds)
        assert list(repeater.stored) == [rounds] * WORKGROUPS


@pytest.mark.parametrize("rounds", [10_000, 400_000], ids=["within a slice", "beyond it"])
def test_a_repeat_that_is_long_goes_on_as_a_dispatch(repeater, rounds):
    dispatch = finish(repeater.run(rounds))
    assert (dispatch.wave_instructions, dispatch.workgroups_started) == (instructions(rounds), WORKGROUPS)
    assert list(repeater.stored) == [rounds] * WORKGROUPS
    assert not dispatch.was_short


def test_a_repeat_sees_that_memory_has_been_unmapped(repeater):
    repeater.run(2)
    repeater.bench.space.unmap(repeater.address, repeater.stored.nbytes)
    with pytest.raises(Faulted) as raised:
        finish(repeater.run(3))
    assert (raised.value.fault.kind, raised.value.fault.address) == (FaultKind.MEMORY, repeater.address)
    assert list(repeater.stored) == [2] * WORKGROUPS


def test_a_repeat_that_is_long_can_be_interrupted(repeater):
    dispatch = repeater.run(1 << 31)
    dispatch.interrupt()
    assert dispatch.advance() is DispatchStatus.ABANDONED
