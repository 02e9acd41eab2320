"""With compilation and graphs, vLLM gives the CPU's greedy tokens."""

from vllm_plugin import seeded
from vllm_plugin.seeded import LLAMA, MIXTRAL, NO_WARM_UP

TOKENS = 4
DECODING_STEPS = TOKENS - 1
PIECES = LLAMA.num_hidden_layers + 1  # attention runs between them
FUSED_BY_INDUCTOR = "fused_add_rms_norm"


def test_graphs_of_decoding_without_compilation(tmp_path):
    model = seeded.save(LLAMA, tmp_path)
    run = seeded.generate(model, {"compilation_config": {"cudagraph_mode": "FULL_DECODE_ONLY"}})
    seeded.assert_greedy(run, model)
    assert seeded.replays(run) == DECODING_STEPS and not seeded.ran(run.report, FUSED_BY_INDUCTOR)


def test_piecewise_graphs_of_experts(tmp_path):
    model = seeded.save(MIXTRAL, tmp_path)
    run = seeded.generate(model, NO_WARM_UP | {"optimization_level": 1})
    seeded.assert_greedy(run, model)
    assert seeded.replays(run) == DECODING_STEPS * PIECES and seeded.ran(run.report, FUSED_BY_INDUCTOR)


def test_both_kinds_of_graph_on_two_gpus(tmp_path):
    """The prompts run in piecewise graphs, and each later step in one graph. All hold collectives."""
    model = seeded.save(LLAMA, tmp_path)
    graphs = {"compilation_config": {"cudagraph_capture_sizes": [2, 40]}}
    run = seeded.generate(model, NO_WARM_UP | graphs | {"tensor_parallel_size": 2}, options=["--gpus=2"])
    seeded.assert_greedy(run, model)
    assert seeded.replays(run) == 2 * (PIECES + DECODING_STEPS) and seeded.ran(run.report, FUSED_BY_INDUCTOR)
