"""Continue a sentence with a language model on the GPU, and compare its logits with the CPU's.

This is an ordinary transformers script. With no GPU, run it as: rocjitsu-run python examples/infer.py
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = "The capital of France is"
NEW_TOKENS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    prompt = tokenizer(PROMPT, return_tensors="pt").to(options.device)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=getattr(torch, options.dtype))
    generated = model.to(options.device).generate(
        **prompt,
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        pad_token_id=tokenizer.eos_token_id,
        output_logits=True,
        return_dict_in_generate=True,
    )
    tokens = generated.sequences.cpu()
    logits = torch.cat(generated.logits).cpu()
    print(tokenizer.decode(tokens[0]))

    # One pass over the same tokens gives the CPU's logits for every step.
    reference = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    with torch.no_grad():
        expected = reference(tokens[:, :-1]).logits[0, -len(logits) :]
    agreeing = int((expected.argmax(-1) == tokens[0, -len(logits) :]).sum())
    print(f"Tokens that the CPU would choose too: {agreeing} of {len(logits)}")
    print(f"Largest difference from the CPU's float32 logits: {(logits - expected).abs().max():.2e}")


if __name__ == "__main__":
    main()
