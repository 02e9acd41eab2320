"""The sections that time PyTorch, transformers and vLLM."""

import functools
import json
import re
import sys

from measuring.emulators import Emulator, Figures
from measuring.kernels import slowdowns
from measuring.processes import BENCHMARKS, CHECKOUT, run

_INFER = CHECKOUT / "examples" / "infer.py"
_MODEL = BENCHMARKS / "model.py"


def torch(emulator: Emulator) -> Figures:
    cases = emulator.python(BENCHMARKS / "torch_speed.py", options=("--threads=1",)).cases()
    return slowdowns("`torch_speed.py`", cases)


def model(emulator: Emulator) -> Figures:
    times = json.loads(emulator.python(_MODEL, rocm="auto").output)
    for key, label in {"forward": "f16 forward pass of 128 tokens", "generate": "eight f32 tokens"}.items():
        emulated, native = times[key]
        yield f"SmolLM2, {label}, seconds", emulated
        yield f"SmolLM2, {label}, times the CPU in f32", emulated / native


def billion(emulator: Emulator) -> Figures:
    emulated, native = json.loads(emulator.python(_MODEL, "--billion", rocm="auto").output)
    yield "a billion parameters, eight bf16 tokens, seconds", emulated
    yield "a billion parameters, eight bf16 tokens, times the CPU in bf16", emulated / native


def vllm(emulator: Emulator) -> Figures:
    output = emulator.python(BENCHMARKS / "vllm_tokens.py", rocm="auto").output
    emulated = float(re.findall(r"^seconds: (.*)", output, re.MULTILINE)[-1])
    native = float(run(sys.executable, _MODEL, "--only-cpu").output)
    yield "SmolLM2, eight f16 tokens in vLLM, seconds", emulated
    yield "SmolLM2, eight f16 tokens in vLLM, times transformers on the CPU in f32", emulated / native


@functools.cache
def _download_model() -> None:
    run(sys.executable, _INFER, "--device=cpu")


def example(emulator: Emulator) -> Figures:
    _download_model()
    with emulator.with_empty_cache() as fresh:
        first = fresh.python(_INFER)
        native = run(sys.executable, _INFER, "--device=cpu")
        warm = fresh.python(_INFER)
    for cache, finished in {"warm": warm, "with an empty cache": first}.items():
        yield f"the whole of `infer.py`, {cache}, seconds", finished.seconds
        yield f"the whole of `infer.py`, {cache}, times the CPU", finished.seconds / native.seconds
        yield f"emulator's memory beside VRAM during `infer.py`, {cache}, MB", finished.megabytes
