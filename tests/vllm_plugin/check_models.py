"""Mixtures of experts, and models that are split over two GPUs."""

import pytest

from vllm_plugin import seeded
from vllm_plugin.seeded import LLAMA, MIXTRAL

# The model, vLLM's settings, the number of GPUs, and a kernel that has to run.
CASES = {
    "experts": (MIXTRAL, {}, 1, "fused_moe_kernel"),
    "two-gpus": (LLAMA, {"tensor_parallel_size": 2}, 2, "kernel_unified_attention"),
    "pipeline": (LLAMA, {"pipeline_parallel_size": 2}, 2, "kernel_unified_attention"),
}


@pytest.mark.parametrize(("config", "settings", "gpus", "kernel"), CASES.values(), ids=CASES)
def test_greedy_tokens(config, settings, gpus, kernel, tmp_path):
    model = seeded.save(config, tmp_path)
    run = seeded.generate(model, settings, options=[f"--gpus={gpus}"])
    seeded.assert_greedy(run, model)
    assert seeded.ran(run.report, kernel) and not seeded.replays(run)
