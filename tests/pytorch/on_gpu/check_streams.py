"""Streams, events and asynchronous copies: what is ordered, and what is not."""

import contextlib
import ctypes

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def wait_for(flag):
    while tl.atomic_add(flag, 0, scope="sys") == 0:
        pass


@contextlib.contextmanager
def held(stream):
    """The stream does nothing until the block ends, so no test depends on timing."""
    flag = torch.zeros(1, dtype=torch.int32).pin_memory()
    with torch.cuda.stream(stream):
        wait_for[(1,)](flag, num_warps=1)
    try:
        yield
    finally:
        flag.fill_(1)
        stream.synchronize()


@pytest.fixture(scope="module")
def side():
    """HIP lets streams share a queue of the GPU, but only those of one priority."""
    return torch.cuda.Stream(priority=-1)


def test_a_stream_is_one_of_hips(side):
    assert side.cuda_stream not in (0, torch.cuda.Stream().cuda_stream)
    assert (side.priority, torch.cuda.Stream().priority) == (-1, 0)
    assert torch.cuda.default_stream().cuda_stream == 0


def test_a_missing_wait_shows_and_a_wait_orders(side):
    values = torch.zeros(4, device="cuda")
    assert (values + 1).add_(1).tolist() == [2] * 4  # loading a kernel may wait for the GPU
    with held(side):
        with torch.cuda.stream(side):
            values.add_(1)
        done = side.record_event()
        assert (values + 1).tolist() == [1] * 4
        assert not side.query() and not done.query()
        torch.cuda.current_stream().wait_stream(side)
        later = values + 1
    assert later.tolist() == [2] * 4 and done.query()


@pytest.mark.parametrize("is_recorded", [False, True])
def test_record_stream_keeps_a_block_until_the_stream_is_done(side, is_recorded):
    torch.cuda.empty_cache()
    tensor = torch.empty(12345, device="cuda")
    address = tensor.data_ptr()
    with held(side):
        if is_recorded:
            tensor.record_stream(side)
        del tensor
        other = torch.empty(12345, device="cuda")
        assert (other.data_ptr() == address) != is_recorded
    torch.cuda.synchronize()
    assert (torch.empty(12345, device="cuda").data_ptr() == address) == is_recorded


def test_a_block_goes_back_to_its_own_stream(side):
    with torch.cuda.stream(side):
        address = torch.empty(54321, device="cuda").data_ptr()
    assert torch.empty(54321, device="cuda").data_ptr() != address
    with torch.cuda.stream(side):
        assert torch.empty(54321, device="cuda").data_ptr() == address


def test_copies_of_pinned_memory_are_asynchronous(side):
    source, back = torch.ones(99).pin_memory(), torch.zeros(99).pin_memory()
    with held(side), torch.cuda.stream(side):
        back.copy_(source.cuda(non_blocking=True), non_blocking=True)
        address = source.data_ptr()
        del source
        assert torch.zeros(99).pin_memory().data_ptr() != address
        assert back.sum() == 0
    assert back.sum() == 99


def test_an_external_stream():
    handle = ctypes.c_void_p()
    torch.cuda.check_error(torch.cuda.cudart().cudaStreamCreate(ctypes.addressof(handle)))
    stream = torch.cuda.ExternalStream(handle.value)
    with torch.cuda.stream(stream):
        assert torch.cuda.current_stream().cuda_stream == handle.value
        assert torch.cuda.get_stream_from_external(handle.value) == torch.cuda.current_stream()
        assert torch.arange(4.0, device="cuda").sum().item() == 6


def test_backward_follows_the_stream_of_forward(side):
    weights = torch.arange(4.0, device="cuda", requires_grad=True)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        loss = (weights * weights).sum()
    torch.cuda.current_stream().wait_stream(side)
    loss.backward()
    assert weights.grad.tolist() == [0, 2, 4, 6]


def test_events_time_a_sleep():
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with pytest.raises(ValueError, match="must be recorded"):
        start.elapsed_time(end)
    start.record()
    torch.cuda._sleep(20_000 * torch.cuda.clock_rate())
    end.record()
    end.synchronize()
    assert start.elapsed_time(end) >= 19
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(torch.cuda.current_stream().record_event())


def test_waits_are_reported_when_asked_for():
    values = torch.ones(2, device="cuda")
    try:
        torch.cuda.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="synchronizing"):
            values[0].item()
        torch.cuda.set_sync_debug_mode("error")
        (values * 2).to("cpu", non_blocking=True)
        values[torch.zeros(1, dtype=torch.int64, device="cuda")]
        for wait in (values.tolist, values.nonzero, torch.cuda.current_stream().synchronize):
            with pytest.raises(RuntimeError, match="synchronizing"):
                wait()
    finally:
        torch.cuda.set_sync_debug_mode("default")
