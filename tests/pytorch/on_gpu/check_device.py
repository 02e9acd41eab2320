"""What `torch.cuda` offers besides arithmetic, and how wrong calls fail."""

import copy
import io
import os
import threading

import pytest
import torch
import transformers


def test_it_looks_like_a_rocm_build():
    properties = torch.cuda.get_device_properties(0)
    assert torch.version.hip and torch.version.cuda is None
    assert torch.accelerator.current_accelerator() == torch.device("cuda")
    assert properties.gcnArchName.startswith(os.environ["ROCJITSU_ARCH"])
    assert properties.total_memory == torch.cuda.mem_get_info()[1]


def test_the_allocator_counts_and_reuses():
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    tensor = torch.empty(3 << 20, dtype=torch.uint8, device="cuda")
    address = tensor.data_ptr()
    assert torch.cuda.memory_allocated() == allocated + (3 << 20)
    del tensor
    assert torch.cuda.memory_allocated() == allocated
    assert torch.cuda.max_memory_allocated() == allocated + (3 << 20)
    assert torch.empty(3 << 20, dtype=torch.uint8, device="cuda").data_ptr() == address
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() == reserved
    assert "Allocated memory" in torch.cuda.memory_summary()


def test_a_replay_frees_its_temporaries_as_it_goes():
    matrix, peaks = torch.eye(40, device="cuda"), []
    for _ in range(2):
        torch.cuda.reset_peak_memory_stats()
        torch.linalg.solve_triangular(matrix, matrix, upper=True)
        peaks.append(torch.cuda.max_memory_allocated())
    assert peaks[1] <= peaks[0]


def test_out_of_memory_is_survived():
    with pytest.raises(torch.OutOfMemoryError, match="--vram"):
        torch.empty(2 * torch.cuda.mem_get_info()[1], dtype=torch.uint8, device="cuda")
    assert torch.ones(3, device="cuda").sum().item() == 3


def test_streams_and_events():
    side = torch.cuda.Stream()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        ones = torch.ones(1000, device="cuda")
    torch.cuda.current_stream().wait_stream(side)
    end.record()
    end.synchronize()
    assert end.query() and side.query()
    assert start.elapsed_time(end) >= 0
    assert ones.sum().item() == 1000


def test_pinned_memory():
    pinned = torch.arange(5.0).pin_memory()
    assert pinned.is_pinned() and pinned[1:].is_pinned() and not torch.ones(1).is_pinned()
    back = (pinned.to("cuda", non_blocking=True) * 2).to("cpu", non_blocking=True)
    torch.cuda.synchronize()
    torch.accelerator.empty_host_cache()
    assert back.tolist() == [0, 2, 4, 6, 8]


def test_saving_loading_copying_and_printing():
    tensor = torch.arange(6, device="cuda").view(2, 3).T
    file = io.BytesIO()
    torch.save(tensor, file)
    file.seek(0)
    for twin in (torch.load(file), copy.deepcopy(tensor)):
        assert twin.is_cuda and twin.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert repr(tensor[0]) == "tensor([0, 3], device='cuda:0')"


def test_resizing_keeps_the_elements():
    assert torch.arange(3, device="cuda").resize_(5000)[:3].tolist() == [0, 1, 2]


def test_results_are_laid_out_as_on_the_cpu():
    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    for function in (
        torch.relu,
        lambda x: x.mT + 1,
        lambda x: torch.cat([x, x]),
        lambda x: x[:, :2] * x[:, :1],
    ):
        assert function(image.cuda()).stride() == function(image).stride()


def test_generators_have_their_own_state():
    generator = torch.Generator("cuda").manual_seed(7)
    state, default_state = generator.get_state(), torch.cuda.get_rng_state()
    first = torch.rand(9, device="cuda", generator=generator)
    assert torch.equal(first, torch.rand(9, device="cuda", generator=generator.set_state(state)))
    assert torch.equal(torch.cuda.get_rng_state(), default_state)


def test_modes_see_operations_but_not_their_insides():
    seen = []

    class Watch(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
            seen.append(str(operation))
            return operation(*arguments, **keywords or {})

    tensor = torch.ones(7, 11, device="cuda")
    with Watch():
        tensor.sort()
    assert seen == ["aten.sort.default"]


def test_transformers_generates_for_a_padded_batch():
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=99, num_hidden_layers=1, pad_token_id=0, **sizes)
    model, prompts = transformers.LlamaForCausalLM(config), torch.tensor([[5, 6, 7], [0, 8, 9]])
    expected = model.generate(prompts, attention_mask=prompts != 0, max_new_tokens=4)
    actual = model.cuda().generate(prompts.cuda(), attention_mask=(prompts != 0).cuda(), max_new_tokens=4)
    assert actual.tolist() == expected.tolist()


def test_threads_share_the_device():
    sums = {}

    def work(count):
        sums[count] = sum(torch.ones(count, device="cuda").sum().item() for _ in range(20))

    threads = [threading.Thread(target=work, args=[count]) for count in range(2, 6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sums == {count: 20 * count for count in range(2, 6)}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + torch.ones(2, 3), "same device"),
        (lambda x: x + x.T, "must match the size"),
        (lambda x: x @ x, "cannot be multiplied"),
        (lambda x: x @ x.T.half(), "same dtype"),
        (lambda x: x.sum(2), "Dimension out of range"),
        (lambda x: x.long().add_(0.5), "can't be cast"),
        (lambda x: x.half().fill_(1e9), "without overflow"),
        (lambda x: x[0].expand(2, 3).mul_(2), "single memory location"),
        (lambda x: torch.cat([x, x.T]), "Sizes of tensors must match"),
        (lambda x: x.uniform_(generator=torch.Generator()), "device type for generator"),
    ],
)
def test_mistakes_get_pytorchs_errors(mistake, message):
    with pytest.raises((RuntimeError, IndexError), match=message):
        mistake(torch.ones(2, 3, device="cuda"))
