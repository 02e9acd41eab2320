"""Graphs, captured by hand and by PyTorch's own tools."""

import copy

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters


@pytest.fixture(autouse=True)
def default_stream_afterwards():
    """As on a card, a capture that fails leaves its stream the current one."""
    yield
    torch.cuda.synchronize()
    torch.cuda.set_stream(torch.cuda.default_stream())


def capture(function, **options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        result = function()
    return graph, result


def test_a_capture_runs_nothing_and_a_replay_reads_new_inputs():
    values, total = torch.ones(3, 5, device="cuda"), torch.zeros(3, 3, device="cuda")
    graph, _ = capture(lambda: total.add_(values.clone() @ values.T))
    assert total.sum().item() == 0
    graph.replay()
    values.fill_(2)
    graph.replay()
    assert total.flatten().tolist() == [25] * 9


def test_a_graph_keeps_its_temporaries_until_it_goes():
    values, stream = torch.ones(7777, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    graph, result = capture(lambda: (values + 1) + 1, stream=stream)
    pool = graph.pool()
    torch.cuda.empty_cache()
    with torch.cuda.stream(stream):
        others = [torch.zeros(7777, device="cuda") for _ in range(3)]
        graph.replay()
        assert result.sum().item() == 3 * 7777 and sum(others).sum().item() == 0
    assert len(torch.cuda.memory_snapshot(pool)) == 2
    del graph, result
    torch.cuda.empty_cache()
    assert torch.cuda.memory_snapshot(pool) == []


def test_a_capture_forks_and_joins_streams_and_copies_pinned_memory():
    given, taken, side = torch.ones(4).pin_memory(), torch.zeros(4).pin_memory(), torch.cuda.Stream()

    def work():
        values = given.cuda(non_blocking=True)
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            assert torch.cuda.is_current_stream_capturing()
            doubled = values * 2
        torch.cuda.current_stream().wait_stream(side)
        taken.copy_(doubled + values, non_blocking=True)

    graph, _ = capture(work)
    given.fill_(5)
    graph.replay()
    torch.cuda.synchronize()
    assert taken.tolist() == [15] * 4


@pytest.mark.parametrize("is_default", [True, False])
def test_replays_draw_the_numbers_that_eager_calls_would(is_default):
    generator = torch.cuda.default_generators[0] if is_default else torch.Generator("cuda")
    weights = torch.full([9], 0.5, device="cuda")

    def draw():
        uniform = torch.rand(9, device="cuda", generator=generator)
        chosen = weights.multinomial(1, generator=generator) + weights.bernoulli(generator=generator)
        return uniform + chosen + torch.normal(weights, weights, generator=generator)

    generator.manual_seed(2**63 + 5)
    expected = [draw().tolist() for _ in range(3)]
    graph, result = capture(draw)
    generator.manual_seed(2**63 + 5)
    for numbers in expected[:2]:
        graph.replay()
        assert result.tolist() == numbers
    assert draw().tolist() == expected[2] != expected[1]


@pytest.mark.parametrize(
    "step",
    [
        lambda values: values[0].item(),
        lambda values: values.nonzero(),
        lambda values: torch.ones(2).cuda(),
        lambda values: torch.ones(2).cuda(non_blocking=True),
        lambda values: torch.cuda.synchronize(),
        lambda values: torch.cuda.current_stream().synchronize(),
        lambda values: torch.cuda.current_stream().record_event().synchronize(),
        lambda values: torch.cuda.current_stream().record_event().query(),
    ],
)
def test_a_step_that_waits_is_refused_in_a_capture(step):
    values = torch.ones(2, device="cuda")
    with pytest.raises(torch.AcceleratorError, match="not permitted when stream is capturing"):
        capture(lambda: step(values + 1))
    assert (values + 1).tolist() == [2, 2]
    assert_a_new_graph_works()


def assert_a_new_graph_works():
    values = torch.ones(2, device="cuda")
    graph, result = capture(lambda: values + 1)
    graph.replay()
    assert result.tolist() == [2, 2]


def test_a_refused_step_fails_its_capture_even_if_the_error_is_caught():
    def read_and_carry_on():
        with pytest.raises(torch.AcceleratorError):
            torch.ones(1, device="cuda").item()

    with pytest.raises(torch.AcceleratorError, match="previous error during capture"):
        capture(read_and_carry_on)


def test_a_capture_that_hip_invalidates_does_not_break_later_ones():
    def wait_from_another_stream():
        with torch.cuda.stream(torch.cuda.default_stream()):
            torch.cuda.synchronize()

    with pytest.raises(torch.AcceleratorError, match="captur"):
        capture(wait_from_another_stream)
    assert not torch.cuda.is_current_stream_capturing()
    assert_a_new_graph_works()


def test_mistakes_with_a_graph_are_named():
    graph = torch.cuda.CUDAGraph()
    with pytest.raises(RuntimeError, match="non-default stream"):
        graph.capture_begin()
    with pytest.raises(RuntimeError, match="without a preceding successful capture"):
        graph.replay()
    with pytest.warns(UserWarning, match="empty"), pytest.raises(RuntimeError, match="seed cannot change"):
        capture(lambda: torch.cuda.manual_seed(12345))


def losses_of(model, batches, forward=None):
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.1), []
    for batch in batches:
        optimizer.zero_grad()
        loss = (forward or model)(batch).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize(
    "tool", ["make_graphed_callables", pytest.param("reduce-overhead", marks=pytest.mark.long)]
)
def test_training_in_graphs_follows_the_cpu(tool):
    model, batches = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)), torch.randn(4, 5, 8)
    replica = copy.deepcopy(model).cuda()
    if tool == "make_graphed_callables":
        forward = torch.cuda.make_graphed_callables(replica, (batches[0].cuda(),))
    else:
        forward = torch.compile(replica, mode=tool)
    assert losses_of(replica, batches.cuda(), forward) == pytest.approx(losses_of(model, batches), rel=1e-5)
    assert not counters["inductor"]["cudagraph_skips"]


def test_reduce_overhead_takes_two_paths_from_one_graph():
    @torch.compile(mode="reduce-overhead")
    def branch(values, is_first):
        values = values * 2
        torch._dynamo.graph_break()
        return values + 1 if is_first() else values * 5

    with torch._inductor.config.patch({"triton.slow_path_cudagraph_asserts": True}):
        for step in range(8):
            torch.compiler.cudagraph_mark_step_begin()
            choice = (lambda: True) if step % 2 else (lambda: False)
            result = branch(torch.full([4], float(step), device="cuda"), choice)
            assert result.tolist() == [2 * step + 1 if step % 2 else 10 * step] * 4
    manager = torch._inductor.cudagraph_trees.get_manager(0)
    assert manager.current_node.graph.raw_cuda_graph_exec()


@pytest.mark.long
def test_an_overwritten_output_cannot_be_read():
    double = torch.compile(lambda values: values * 2, mode="reduce-overhead")
    first = double(torch.ones(4, device="cuda"))
    torch.compiler.cudagraph_mark_step_begin()
    double(torch.ones(4, device="cuda"))
    with pytest.raises(RuntimeError, match="overwritten by a subsequent run"):
        first.tolist()


@pytest.mark.long
def test_transformers_static_cache():
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(vocab_size=99, num_hidden_layers=1, **sizes)
    )
    prompt = torch.tensor([[5, 6, 7]])
    expected = model.generate(prompt, max_new_tokens=6)
    recorded = counters["inductor"]["cudagraph_recorded_non_static_inputs"]
    actual = model.cuda().generate(prompt.cuda(), max_new_tokens=6, cache_implementation="static")
    assert actual.tolist() == expected.tolist()
    assert counters["inductor"]["cudagraph_recorded_non_static_inputs"] > recorded
