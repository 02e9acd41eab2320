"""Usage: generate.py SETTINGS PROMPTS, both in JSON. Prints tokens and their log-probabilities."""

import json
import sys

import torch
from vllm import LLM, SamplingParams

if __name__ == "__main__":
    settings, prompts = map(json.loads, sys.argv[1:])
    greedy = SamplingParams(temperature=0, max_tokens=4, logprobs=0, ignore_eos=True)
    llm = LLM(**settings, skip_tokenizer_init=True)
    replay = torch.cuda.CUDAGraph.replay
    torch.cuda.CUDAGraph.replay = lambda graph: print("Replayed") or replay(graph)
    for request in llm.generate([{"prompt_token_ids": prompt} for prompt in prompts], greedy):
        (completion,) = request.outputs
        steps = zip(completion.token_ids, completion.logprobs, strict=True)
        print("Generated:", json.dumps([(token, listed[token].logprob) for token, listed in steps]))
