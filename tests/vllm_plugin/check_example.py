"""examples/vllm_generate.py gives transformers' tokens."""

import ast
import re
import sys

from transformers import AutoTokenizer

from support.running import CHECKOUT, on_host
from vllm_plugin.common import HUNG_AFTER_SECONDS, LOOPBACK_ONLY, SMOLLM

EXAMPLE = CHECKOUT / "examples" / "vllm_generate.py"


def test_one_prompt_and_a_batch_of_three(smollm):
    run = on_host(
        sys.executable, EXAMPLE, options=["--strict"], env=LOOPBACK_ONLY, timeout=HUNG_AFTER_SECONDS
    )
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM)
    lines = re.findall(r"^'(.*)' -> .*, tokens (\[.*\])$", run.stdout, re.MULTILINE)
    completions = [(tokenizer.encode(prompt), ast.literal_eval(tokens)) for prompt, tokens in lines]
    assert [len(generated) for _, generated in completions] == [8] * 4
    for prompt, generated in completions:
        smollm.assert_greedy(prompt, generated)
    kernels = {kernel["name"] for kernel in run.report["kernels"]}
    assert {"kernel_unified_attention", "_gumbel_sample_kernel"} <= kernels
    assert run.report["cpu_fallbacks"] == {} and run.report["findings"] == []
