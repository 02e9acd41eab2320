"""N-gram speculation gives the tokens that the model gives without it."""

import json
import re

import pytest
import transformers

from vllm_plugin import seeded

# With so few words, the model repeats itself, though not always.
TERSE = transformers.LlamaConfig(**seeded.SMALL | {"vocab_size": 8})
PROMPTS = [[3, 4, 5, 6, 7, 3, 4], [7, 1, 5]]
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 3}
RUNNERS = [
    pytest.param({}, id="triton"),
    pytest.param({"VLLM_USE_V2_MODEL_RUNNER": "0"}, id="numba"),
]


@pytest.mark.parametrize("variables", RUNNERS)
def test_drafts_are_accepted_and_rejected(variables, tmp_path):
    """vLLM's newer model runner looks for n-grams on the GPU, and its older one on the CPU."""
    model = seeded.save(TERSE, tmp_path)
    run = seeded.generate(model, {"speculative_config": NGRAM}, PROMPTS, tokens=24, env=variables)
    seeded.assert_greedy(run, model, PROMPTS)
    counters = json.loads(re.search("Counters: (.*)", run.stdout)[1])
    accepted, drafted = (counters[f"vllm:spec_decode_num_{kind}_tokens"] for kind in ("accepted", "draft"))
    assert 0 < accepted < drafted
    assert seeded.ran(run.report, "ngram") == (not variables)
