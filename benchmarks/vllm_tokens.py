"""Times eight tokens of a warm SmolLM2 in vLLM, and prints the seconds."""

import statistics
import time

from vllm import LLM, SamplingParams

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ROUNDS = 3


def main() -> None:
    llm = LLM(MODEL, dtype="float16", enable_prefix_caching=False)
    greedy = SamplingParams(temperature=0, max_tokens=8, ignore_eos=True)
    times = []
    for _ in range(2 + ROUNDS):  # the first two compile and load kernels
        start = time.perf_counter()
        llm.generate("The capital of France is", greedy, use_tqdm=False)
        times.append(time.perf_counter() - start)
    print(f"seconds: {statistics.median(times[-ROUNDS:])}")


if __name__ == "__main__":
    main()
