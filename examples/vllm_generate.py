"""Continue one prompt with vLLM, and then three at once.

This is an ordinary vLLM script. With no GPU, run it as:
containers/run --with vllm rocjitsu-run python examples/vllm_generate.py
"""

import argparse

from vllm import LLM, SamplingParams

PROMPTS = [
    "one, two, three, four, five,",
    "1, 2, 3, 4,",
    "red green blue red green blue red green blue red green blue red green blue red green blue red",
]
NEW_TOKENS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float16", choices=["float32", "float16", "bfloat16"])
    options = parser.parse_args()

    llm = LLM(options.model, dtype=options.dtype)
    greedy = SamplingParams(temperature=0, max_tokens=NEW_TOKENS)
    for batch in (PROMPTS[:1], PROMPTS):
        for request in llm.generate(batch, greedy):
            (completion,) = request.outputs
            print(f"{request.prompt!r} -> {completion.text!r}, tokens {completion.token_ids}")


if __name__ == "__main__":
    main()
