"""Usage: generate.py SETTINGS PROMPTS TOKENS, the first two in JSON.

Prints the greedy tokens with their log-probabilities, vLLM's counters, and a line for each replay of a graph.
"""

import json
import sys

import torch
from vllm import LLM, SamplingParams
from vllm.v1.metrics.reader import Counter

# vLLM's workers import this file too.
replay = torch.cuda.CUDAGraph.replay
torch.cuda.CUDAGraph.replay = lambda graph: print("Replayed", flush=True) or replay(graph)

if __name__ == "__main__":
    settings, prompts, tokens = map(json.loads, sys.argv[1:])
    greedy = SamplingParams(temperature=0, max_tokens=tokens, logprobs=0, ignore_eos=True)
    llm = LLM(**settings, skip_tokenizer_init=True, disable_log_stats=False)
    print("Started", flush=True)
    for request in llm.generate([{"prompt_token_ids": prompt} for prompt in prompts], greedy):
        (completion,) = request.outputs
        steps = zip(completion.token_ids, completion.logprobs, strict=True)
        print("Generated:", json.dumps([(token, listed[token].logprob) for token, listed in steps]))
    counters = {metric.name: metric.value for metric in llm.get_metrics() if isinstance(metric, Counter)}
    print("Counters:", json.dumps(counters))
