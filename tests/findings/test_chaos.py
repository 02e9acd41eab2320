"""Under chaos, kernels that count on an order give other answers, and correct ones are still right."""

import functools
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from rocjitsu import direct
from rocjitsu.engine.launch import DispatchStatus
from rocjitsu.gpu.chaos import ChaoticTurns
from rocjitsu.gpu.queue import QueueState
from support.bench import Bench, finish
from support.clang import TO_CODE_OBJECT
from support.hipcc import compile_hip
from support.meeting import MEET
from support.running import in_container

SEEDS = range(12)
both_targets = pytest.mark.parametrize("arch", ["gfx942", "gfx1201"])


@functools.cache
def compiled(arch):
    command = [*TO_CODE_OBJECT, "-O2", f"--offload-arch={arch}", Path(__file__).with_name("orders.hip")]
    return subprocess.run([*command, "-o", "-"], check=True, capture_output=True).stdout


def launch(kernel, *arguments, chaos, arch="gfx942", threads=1, check="none", **shape):
    program = direct.load(compiled(arch), threads=threads, check=check, chaos=chaos)
    program.launch(kernel, *arguments, timeout=120, **shape)


def arrivals(chaos, grid=20, **options):
    log = np.zeros(1 + 4 * grid, np.int32)
    launch("arrive", log, chaos=chaos, grid=grid, block=256, **options)
    return tuple(log[1:].tolist())


@both_targets
def test_each_seed_has_its_own_order_and_repeats_it(arch):
    orders = [arrivals(seed, arch=arch) for seed in SEEDS]
    assert orders == [arrivals(seed, arch=arch) for seed in SEEDS]
    assert len({*orders, arrivals(None, arch=arch)}) == len(SEEDS) + 1
    assert len({order[0] // 4 for order in orders}) > 4  # the first workgroup
    assert len({order[0] % 4 for order in orders}) > 2  # and its first wave


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("grid", [1, 2, 63, 64, 65, 210, 1000])
def test_each_wave_runs_once(grid, threads):
    assert sorted(arrivals(grid, grid, threads=threads)) == list(range(4 * grid))


def test_workgroups_come_between_a_load_and_its_store():
    def total(chaos):
        out = np.zeros(1, np.int32)
        launch("lose_updates", out, chaos=chaos, grid=100, block=64)
        return out[0]

    assert total(None) == 100
    assert sum(total(seed) < 100 for seed in SEEDS) > len(SEEDS) / 2


def test_the_other_waves_no_longer_catch_up():
    def is_right(chaos):
        passed, seen = np.zeros((2, 128), np.int32)
        launch("exchange", passed, seen, 64, chaos=chaos, block=128)
        return seen.all()

    assert is_right(None)
    assert sum(map(is_right, SEEDS)) < len(SEEDS) / 2


@both_targets
@pytest.mark.parametrize("takes_ticket", [True, False])
@pytest.mark.parametrize(("seed", "threads", "check"), [(0, 1, "none"), (1, 3, "none"), (2, 1, "all")])
def test_a_scan_larger_than_the_gpu_is_right(arch, takes_ticket, seed, threads, check):
    """Without a ticket it relies on a card's starting workgroups in order, as libraries do."""
    values = np.random.default_rng(0).integers(0, 100, (150, 256), np.int32)
    sums, tickets = np.zeros(len(values), np.int32), np.zeros(1, np.int32) if takes_ticket else None
    options = {"chaos": seed, "arch": arch, "threads": threads, "check": check}
    launch("scan", values, sums, tickets, grid=len(values), block=256, **options)
    assert (sums == 1 + values.sum(axis=1).cumsum()).all()


@pytest.mark.parametrize("pause", ["s_sleep 1", "s_nop 0"])
def test_workgroups_that_wait_for_each_other_all_become_resident(pause):
    arrived = np.zeros(1, np.uint32)
    Bench(chaos=1).run(MEET.format(pause=pause), arrived, 40, grid=(64 * 40, 1, 1))
    assert arrived[0] == 40


def test_a_kernel_that_waits_for_the_host_says_so_and_then_goes_on():
    bench, flag = Bench(chaos=1), np.zeros(1, np.uint32)
    dispatch = bench.start(bench.load(MEET.format(pause="s_sleep 1")), flag, 2)
    assert [dispatch.advance() for _ in range(100)][-1] is DispatchStatus.WAITING
    flag[0] = 2
    finish(dispatch)


class Queue:
    """Stands for a queue with work for some turns."""

    context = SimpleNamespace(pid=1)

    def __init__(self, name, work, log):
        self.name, self.position, self.submitted, self._log = name, 0, work, log

    def has_work(self):
        return self.position < self.submitted

    def take_turn(self):
        if not self.has_work():
            return QueueState.EMPTY
        self.position += 1
        self._log.append(self.name)
        return QueueState.BUSY


def turns_of_queues(seed, *work):
    log, turns = [], ChaoticTurns(seed, lambda pids: None)
    queues = [Queue(name, amount, log) for name, amount in enumerate(work)]
    while turns.take_turn(queues) is QueueState.BUSY:
        pass
    assert not any(queue.has_work() for queue in queues)
    return tuple(log)


def test_queues_overtake_each_other_and_none_is_starved():
    orders = [turns_of_queues(seed, 2, 2) for seed in SEEDS]
    assert orders == [turns_of_queues(seed, 2, 2) for seed in SEEDS]
    assert {(0, 0, 1, 1), (1, 1, 0, 0)} < set(orders)
    assert all(turns_of_queues(seed, 3000, 1).index(1) < 2000 for seed in SEEDS)


@pytest.mark.long
def test_either_of_two_streams_may_come_last():
    program = compile_hip(Path(__file__).with_name("two_streams.hip"))
    run = in_container(program, options=["--threads=1"], env={"ROCJITSU_CHAOS": 0})
    assert run.report["chaos"] == 0
    assert min(map(run.stdout.count, "12")) >= 3, run.stdout
