"""Other kinds of model and other settings, on small models with seeded weights."""

import json
import re
import sys
from pathlib import Path

import pytest
import torch
import transformers

from support.running import on_host
from vllm_plugin.common import HUNG_AFTER_SECONDS, LOOPBACK_ONLY, Reference

GENERATE = Path(__file__).with_name("on_gpu") / "generate.py"
PROMPTS = [list(range(3, 40)), [200, 7, 91]]
TOLERANCE = 0.05  # of a log-probability in float16, against float32
SMALL = {
    "vocab_size": 512,
    "hidden_size": 128,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "initializer_range": 0.1,
}
LLAMA = transformers.LlamaConfig(**SMALL)
MIXTRAL = transformers.MixtralConfig(**SMALL, num_local_experts=4, num_experts_per_tok=2)
SHORT = {"max_num_seqs": 2, "max_num_batched_tokens": 128}  # vLLM's warm-up passes take the largest batch
GRAPHS = {"cudagraph_mode": "FULL_DECODE_ONLY", "cudagraph_capture_sizes": [2]}

# The model, vLLM's settings, and the start of the name of a kernel that has to run.
CASES = {
    "experts": (MIXTRAL, {}, "fused_moe_kernel"),
    "two-gpus": (LLAMA, {"tensor_parallel_size": 2}, "kernel_unified_attention"),
    "pipeline": (LLAMA, {"pipeline_parallel_size": 2}, "kernel_unified_attention"),
    "graphs": (LLAMA, SHORT | {"compilation_config": GRAPHS}, "kernel_unified_attention"),
}


@pytest.mark.parametrize(("config", "settings", "kernel"), CASES.values(), ids=CASES)
def test_logprobs_match_the_cpu(config, settings, kernel, tmp_path):
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).half().save_pretrained(tmp_path)
    settings = {"model": str(tmp_path), "dtype": "float16", **settings}
    run = on_host(
        sys.executable,
        GENERATE,
        json.dumps(settings),
        json.dumps(PROMPTS),
        options=[
            "--strict",
            "--gpus",
            settings.get("tensor_parallel_size", settings.get("pipeline_parallel_size", 1)),
        ],
        env=LOOPBACK_ONLY,
        timeout=HUNG_AFTER_SECONDS,
    )
    reference = Reference(tmp_path)
    for prompt, line in zip(PROMPTS, re.findall("Generated: (.*)", run.stdout), strict=True):
        tokens, logprobs = map(list, zip(*json.loads(line), strict=True))
        expected = reference.logprobs(prompt, tokens)
        assert logprobs == pytest.approx(expected[range(len(tokens)), tokens].tolist(), abs=TOLERANCE)
        assert logprobs == pytest.approx(expected.amax(-1).tolist(), abs=TOLERANCE)
    assert any(each["name"].startswith(kernel) for each in run.report["kernels"])
    assert ("Replayed" in run.stdout) == ("compilation_config" in settings)
