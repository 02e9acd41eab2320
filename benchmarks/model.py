"""Times a warm language model on the GPU and on the CPU of one process, and prints the seconds as JSON.

Run it as: rocjitsu-run python benchmarks/model.py [--only-cpu | --billion]
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUNDS = 3
# With SmolLM2's vocabulary, these make 1.07 billion parameters.
BILLION = {
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 22,
    "num_attention_heads": 32,
    "num_key_value_heads": 4,
    "head_dim": 64,
}


def seconds(work: Callable[[], torch.Tensor]) -> float:
    times = []
    for _ in range(2 + ROUNDS):  # the first two compile and load kernels
        start = time.perf_counter()
        work().cpu()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-ROUNDS:])


def load(device: str, dtype: torch.dtype) -> Any:
    model: Any = AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
    return model.to(device)


@torch.no_grad()
def forward(model: Any) -> float:
    tokens = torch.arange(1000, 1128, device=model.device)[None]
    return seconds(lambda: model(tokens).logits[0, -1])


def generate(model: Any) -> float:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    prompt = tokenizer("The capital of France is", return_tensors="pt").to(model.device)
    return seconds(lambda: model.generate(**prompt, max_new_tokens=8, do_sample=False, pad_token_id=0))


def billion() -> tuple[float, float]:
    """The seconds of eight bf16 tokens of a seeded model, on the GPU and on the CPU."""
    torch.manual_seed(0)
    factory: Any = AutoModelForCausalLM
    model = factory.from_config(AutoConfig.from_pretrained(MODEL, **BILLION), dtype=torch.bfloat16).eval()
    model.generation_config.eos_token_id = None  # a random model could stop early
    native = generate(model)
    return generate(model.to("cuda")), native


def main() -> None:
    if sys.argv[1:] == ["--billion"]:
        print(json.dumps(billion()))
        return
    on_cpu = load("cpu", torch.float32)
    if sys.argv[1:] == ["--only-cpu"]:
        print(generate(on_cpu))
        return
    times = {
        "forward": (forward(load("cuda", torch.float16)), forward(on_cpu)),
        "generate": (generate(load("cuda", torch.float32)), generate(on_cpu)),
    }
    print(json.dumps(times))


if __name__ == "__main__":
    main()
