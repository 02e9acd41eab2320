"""Two GPUs in one process, and two processes on one GPU."""

import copy

import pytest
import torch
from torch import nn
from torch.cuda import comm, nccl

HUNG_AFTER_SECONDS = 300


def test_data_parallel_gives_the_cpus_outputs_and_gradients():
    model, batch = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)), torch.randn(10, 8)
    parallel, devices = nn.DataParallel(copy.deepcopy(model).cuda()), []
    parallel.module.register_forward_hook(lambda module, inputs, out: devices.append(out.device.index))
    expected, actual = model(batch), parallel(batch)
    for out in (expected, actual):
        out.square().mean().backward()
    assert sorted(devices) == [0, 1]
    torch.testing.assert_close(actual.cpu(), expected)
    for ours, theirs in zip(parallel.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad.cpu(), theirs.grad)


def test_collectives_of_one_process():
    parts = comm.scatter(torch.arange(4.0), [0, 1])
    assert [part.device.index for part in parts] == [0, 1]
    assert comm.gather(parts, destination="cpu").tolist() == [0, 1, 2, 3]
    wholes = [part.new_empty(4) for part in parts]
    nccl.all_gather(parts, wholes)
    nccl.reduce_scatter(wholes, parts)
    nccl.all_reduce(parts)
    assert [part.tolist() for part in parts] == [[4, 8], [4, 8]]


def test_mistakes_in_collectives_of_one_process_are_refused():
    with pytest.raises(RuntimeError, match="devices and chunk_sizes to be of same length"):
        comm.scatter(torch.arange(4.0), [0], [2, 2])
    with pytest.raises(RuntimeError, match="to be CUDA tensors"):
        comm.gather([torch.ones(2)])
    with pytest.raises(RuntimeError, match="unique devices"):
        nccl.all_reduce([torch.ones(2, device="cuda") for _ in range(2)])


def double_in_place(requests, answers):
    tensor, event = requests.get()
    answers.put("received")
    requests.get()
    event.wait()
    answers.put(tensor.mul_(2).tolist())
    del tensor
    answers.put("released")


def test_a_shared_tensor_is_the_same_memory_and_outlives_the_senders():
    context = torch.multiprocessing.get_context("spawn")
    requests, answers = context.Queue(), context.Queue()
    child = context.Process(target=double_in_place, args=(requests, answers), daemon=True)
    child.start()
    allocated = torch.cuda.memory_allocated()
    whole, event = torch.arange(6.0, device="cuda"), torch.cuda.Event(interprocess=True)
    requests.put((whole[2:], event))
    assert answers.get(timeout=HUNG_AFTER_SECONDS) == "received"
    whole.add_(1)
    event.record()
    del whole
    others = [torch.zeros(6, device="cuda") for _ in range(3)]
    requests.put("go")
    assert answers.get(timeout=HUNG_AFTER_SECONDS) == [6, 8, 10, 12]
    assert answers.get(timeout=HUNG_AFTER_SECONDS) == "released"
    child.join()
    assert sum(others).tolist() == [0] * 6
    del others
    torch.cuda.ipc_collect()
    assert torch.cuda.memory_allocated() == allocated
