"""Small models with seeded weights, and vLLM's output for them against the CPU's."""

import json
import re
import sys
from pathlib import Path

import torch
import transformers

from support.running import on_host
from vllm_plugin.common import HUNG_AFTER_SECONDS, LOOPBACK_ONLY, Reference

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
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
LLAMA = transformers.LlamaConfig(**SMALL)
MIXTRAL = transformers.MixtralConfig(**SMALL, **EXPERTS)

_GENERATE = Path(__file__).with_name("on_gpu") / "generate.py"
# vLLM's warm-up passes take the largest batch.
_DEFAULTS = {"dtype": "float16", "max_num_seqs": 2, "max_num_batched_tokens": 128}
NO_WARM_UP = {"kernel_config": {"enable_jit_warmup": False}}  # it compiles every kernel for sampling


def save(config, folder):
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).half().save_pretrained(folder)
    return folder


def script(model, settings, prompts=PROMPTS, tokens=4):
    """The arguments of a Python that generates with these settings of vLLM."""
    return _GENERATE, json.dumps(_DEFAULTS | {"model": str(model)} | settings), json.dumps(prompts), tokens


def generate(model, settings, prompts=PROMPTS, tokens=4, options=(), env=None):
    return on_host(
        sys.executable,
        *script(model, settings, prompts, tokens),
        options=["--strict", *options],
        env=LOOPBACK_ONLY | {"VLLM_DISABLE_COMPILE_CACHE": "1"} | (env or {}),
        timeout=HUNG_AFTER_SECONDS,
    )


def assert_close(run, model, tolerance, prompts=PROMPTS):
    """The log-probabilities are the CPU's. Returns how far the CPU puts each token below its best."""
    reference, errors, shortfalls = Reference(model), [], []
    for prompt, line in zip(prompts, re.findall("Generated: (.*)", run.stdout), strict=True):
        tokens, logprobs = map(list, zip(*json.loads(line), strict=True))
        rows = reference.logprobs(prompt, tokens)
        expected = rows[range(len(tokens)), tokens]
        errors += (torch.tensor(logprobs) - expected).abs().tolist()
        shortfalls += (rows.amax(-1) - expected).tolist()
    print(f"Largest difference from the CPU's log-probabilities: {max(errors):.3g}")
    assert all(error <= tolerance for error in errors), errors
    return shortfalls


def assert_greedy(run, model, prompts=PROMPTS):
    """Every token is the CPU's choice, with the CPU's log-probability."""
    assert not any(assert_close(run, model, TOLERANCE, prompts))


def ran(report, part):
    """Whether a kernel ran that has this in its name."""
    return any(part in kernel["name"] for kernel in report["kernels"])


def replays(run):
    """How many graphs were replayed for the prompts."""
    return run.stdout.partition("Started")[2].count("Replayed")
