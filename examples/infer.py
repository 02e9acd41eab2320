"""Continue a sentence with a language model on the GPU, and compare its logits with the CPU's.

This is an ordinary transformers script. With no GPU, run it as: rocjitsu-run python examples/infer.py
"""

import argparse
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "The capital of France is"
NEW_TOKENS = 8


def continue_greedily(model: Any, prompt: torch.Tensor) -> torch.Tensor:
    """The logits that chose each new token.

    `model.generate` works too, but it asks the GPU when to stop, so under --dry-run it never does.
    """
    tokens, steps = prompt.to(model.device), []
    cache: dict[str, Any] = {}
    for _ in range(NEW_TOKENS):
        output = model(tokens, use_cache=True, logits_to_keep=1, **cache)
        tokens = output.logits.argmax(-1)
        cache = {name: value for name, value in output.items() if name != "logits"}
        steps.append(output.logits[0, 0].cpu())
    return torch.stack(steps)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(PROMPT, return_tensors="pt").input_ids
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=getattr(torch, options.dtype))
    logits = continue_greedily(model.to(options.device), prompt)
    chosen = logits.argmax(-1)
    text = torch.cat([prompt[0], chosen])
    print(tokenizer.decode(text))

    # One pass over the same text gives the CPU's logits for every step.
    reference = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    expected = reference(text[None, :-1]).logits[0, -NEW_TOKENS:]
    print(f"Tokens that the CPU would choose too: {(expected.argmax(-1) == chosen).sum()} of {NEW_TOKENS}")
    print(f"Largest difference from the CPU's float32 logits: {(logits - expected).abs().max():.2e}")


if __name__ == "__main__":
    main()
