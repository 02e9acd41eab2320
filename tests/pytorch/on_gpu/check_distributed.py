"""Every rank that torchrun starts runs this file. Each works out on the CPU what it should get."""

import copy
import functools
import os

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
LAST = RANKS - 1


@pytest.fixture(scope="module", autouse=True)
def process_group():
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
    yield
    dist.barrier()
    dist.destroy_process_group()


def same(actual, expected, tolerance=None):
    assert actual.device == torch.device("cuda", RANK)
    torch.testing.assert_close(actual.cpu(), expected, rtol=tolerance, atol=tolerance)


def parts(*shape, dtype=torch.float32):
    """A tensor for each rank."""
    return torch.randint(1, 9, (RANKS, *shape)).to(dtype)


def train(model, inputs, targets):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    for _ in range(3):  # DDP makes new buckets after the first
        optimizer.zero_grad()
        nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()


@pytest.mark.parametrize("wrapper", ["ddp", "fsdp"])
def test_training_matches_the_whole_batch_on_the_cpu(wrapper):
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4))
    inputs, targets = torch.randn(RANKS, 5, 8), torch.randn(RANKS, 5, 4)
    replica = copy.deepcopy(model).cuda()
    if wrapper == "ddp":
        replica[0].bias.data += RANK  # the first rank's weights count
        replica = DistributedDataParallel(replica, device_ids=[RANK])
    else:
        fully_shard(replica)
    train(replica, inputs[RANK].cuda(), targets[RANK].cuda())
    train(model, inputs, targets)
    for ours, expected in zip(replica.parameters(), model.parameters(), strict=True):
        same(ours if wrapper == "ddp" else ours.full_tensor(), expected, tolerance=1e-5)


@pytest.mark.parametrize(
    ("name", "combine", "dtype"),
    [
        ("SUM", lambda values: values.sum(0), torch.bfloat16),
        ("AVG", lambda values: values.mean(0), torch.float32),
        ("PRODUCT", lambda values: values.prod(0), torch.int64),
        ("MAX", lambda values: values.amax(0), torch.float32),
        ("MIN", lambda values: values.amin(0), torch.int16),
        ("BXOR", lambda values: functools.reduce(torch.bitwise_xor, values), torch.int32),
    ],
)
def test_reductions(name, combine, dtype):
    values, reduction = parts(RANKS, 3, dtype=dtype), getattr(dist.ReduceOp, name)
    everywhere, on_last, share = values[RANK].cuda(), values[RANK].cuda(), values[0, 0].cuda()
    dist.reduce_scatter(share, list(everywhere), reduction)
    dist.all_reduce(everywhere, reduction, async_op=True).wait()
    dist.reduce(on_last, LAST, reduction)
    same(share, combine(values)[RANK])
    same(everywhere, combine(values))
    same(on_last, combine(values) if RANK == LAST else values[RANK])


def test_moving_data():
    values = parts(RANKS, 3)
    own, result = values[RANK].cuda(), torch.zeros(RANKS, RANKS, 3, device="cuda")
    dist.all_gather(list(result), own)
    same(result, values)
    dist.gather(-own, list(result) if RANK == 0 else None, dst=0)
    same(result, -values if RANK == 0 else values)
    dist.scatter(own, list(values.cuda() * 2) if RANK == LAST else None, src=LAST)
    same(own, values[RANK] * 2)
    dist.all_to_all_single(result[0], own)
    same(result[0], values[:, RANK] * 2)
    dist.broadcast(own.T, src=LAST)
    same(own, values[LAST] * 2)


def test_uneven_and_empty_parts():
    """Rank r gets r elements from each rank."""
    given = torch.arange(sum(range(RANKS)), device="cuda") + 100 * RANK
    result = given.new_empty(RANKS * RANK)
    dist.all_to_all_single(result, given, [RANK] * RANKS, list(range(RANKS)))
    expected = [100 * rank + sum(range(RANK)) + index for rank in range(RANKS) for index in range(RANK)]
    same(result + 1, torch.tensor(expected, dtype=torch.int64) + 1)
    gathered = [None] * RANKS
    dist.all_gather_object(gathered, "x" * RANK)
    assert gathered == ["x" * rank for rank in range(RANKS)]


def test_a_ring_of_messages():
    values, received = parts(5), torch.zeros(5, device="cuda")
    sending = dist.P2POp(dist.isend, values[RANK].cuda() + 1, (RANK + 1) % RANKS)
    for work in dist.batch_isend_irecv([sending, dist.P2POp(dist.irecv, received, (RANK - 1) % RANKS)]):
        work.wait()
    same(received, values[RANK - 1] + 1)


def test_other_groups():
    values = parts(4)
    alone, gloo = dist.new_group([LAST]), dist.new_group(backend="gloo")
    mesh = init_device_mesh("cuda", (1, RANKS))
    total = values[RANK].cuda()
    if RANK == LAST:
        dist.all_reduce(total, group=alone)
    dist.all_reduce(total, group=gloo)
    same(functional.all_reduce(total, "sum", mesh.get_group(1)).wait(), RANKS * values.sum(0))


@pytest.mark.parametrize("how", ["work", "future", "device"])
def test_an_asynchronous_collective_needs_its_wait(how):
    """The other ranks join only after the first has returned from its call, and has looked."""
    values, signals = parts(4), dist.new_group(backend="gloo")
    total = values[RANK].cuda()
    if RANK == 0:
        work = dist.all_reduce(total, async_op=True)
        assert not work.is_completed()
        same(total, values[0])
    dist.barrier(signals)
    if RANK != 0:
        work = dist.all_reduce(total, async_op=True)
    {"work": work.wait, "future": lambda: work.get_future().wait(), "device": torch.cuda.synchronize}[how]()
    same(total, values.sum(0))


def test_wrong_arguments_of_an_asynchronous_collective_raise_at_once():
    own = torch.ones(2, device="cuda")
    with pytest.raises(ValueError, match="for each of"):
        dist.all_gather([own.clone()], own, async_op=True)
